//! Finding FastSGX's sources, which are on no registry.

use std::path::Path;

use anyhow::{anyhow, ensure, Context, Result};

/// The checkout at `given`, or else the one that this tool was built from. It has a crate in each
/// of `folders`. `options` are those that name another.
pub fn find(given: Option<&Path>, folders: &[&str], options: &str) -> Result<String> {
    if let Some(path) = given {
        return at(path, folders).context("--path");
    }
    at(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), folders).map_err(|_| {
        anyhow!(
            "FastSGX is on no registry, and the checkout that this tool was built from is gone; \
             pass {options}"
        )
    })
}

fn at(path: &Path, folders: &[&str]) -> Result<String> {
    for name in folders {
        ensure!(
            path.join(name).join("Cargo.toml").is_file(),
            "{} is not a checkout of FastSGX; name the folder that holds {name}",
            path.display()
        );
    }
    let path = path.canonicalize()?;
    Ok(path.to_str().context("cargo needs a path that is valid UTF-8")?.into())
}
