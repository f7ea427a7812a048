//! The folders that a compiler may name in its output, and the names that it writes in their place.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::workspace::Workspace;

const WORKSPACE: &str = "FASTSGX_WORKSPACE";
/// The name of any folder of sources other than the current package's.
const DEPENDENCY: &str = "/crate/dependency";

/// Tells the wrappers where the workspace is.
pub fn install(cargo: &mut Command, workspace: &Workspace) {
    cargo.env(WORKSPACE, workspace.root());
}

pub fn workspace() -> Option<PathBuf> {
    env::var_os(WORKSPACE).map(PathBuf::from)
}

/// The name and the version of the package that cargo is building.
pub fn package() -> [String; 2] {
    ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(|name| env::var(name).unwrap_or_default())
}

/// A folder, and the name that stands for it in every build.
pub struct Mapping {
    pub folder: PathBuf,
    pub name: String,
}

/// The current package's build script output and sources.
pub fn of_package() -> Vec<Mapping> {
    let package = package().join("-");
    let mapping = |(variable, kind)| {
        Some(Mapping { folder: env::var_os(variable)?.into(), name: format!("/{kind}/{package}") })
    };
    [("OUT_DIR", "generated"), ("CARGO_MANIFEST_DIR", "crate")]
        .into_iter()
        .filter_map(mapping)
        .collect()
}

/// The folder of another package, if `word` is an absolute path into one. A build script passes
/// such paths on, for its dependencies' headers and generated files.
fn of_dependency(word: &OsStr) -> Option<Mapping> {
    let bytes = word.as_bytes();
    let path = Path::new(OsStr::from_bytes(bytes.strip_prefix(b"-I").unwrap_or(bytes)));
    path.ancestors().filter(|folder| folder.is_absolute()).find_map(|folder| {
        // Cargo gives a build script `build/PACKAGE-HASH/out`, or `build/PACKAGE/HASH/out`.
        let is_output = folder.ends_with("out")
            && folder.ancestors().skip(2).take(2).any(|above| above.ends_with("build"));
        let name = if is_output {
            "/generated/dependency"
        } else {
            folder.join("Cargo.toml").is_file().then_some(DEPENDENCY)?
        };
        Some(Mapping { folder: folder.into(), name: name.into() })
    })
}

/// Returns `FOLDER=NAME` for `extra`, the current package, the workspace and each package that
/// `words` point into. A compiler uses the last one that matches, so inner folders come last.
pub fn all(words: &[OsString], extra: Option<Mapping>) -> Vec<OsString> {
    let workspace = workspace().map(|folder| Mapping { folder, name: DEPENDENCY.into() });
    let mut mappings: Vec<Mapping> = Vec::new();
    let dependencies = words.iter().filter_map(|word| of_dependency(word));
    for Mapping { folder, name } in
        of_package().into_iter().chain(extra).chain(workspace).chain(dependencies)
    {
        // A build script may resolve links.
        for folder in [folder.canonicalize().ok(), Some(folder)].into_iter().flatten() {
            let is_known = mappings.iter().any(|known| known.folder == folder);
            // The root folder would match the system's headers too.
            if !is_known && folder.parent().is_some() {
                mappings.push(Mapping { folder, name: name.clone() });
            }
        }
    }
    mappings.sort_by_key(|mapping| mapping.folder.as_os_str().len());
    let join = |it: &Mapping| [it.folder.as_os_str(), it.name.as_ref()].join(OsStr::new("="));
    mappings.iter().map(join).collect()
}
