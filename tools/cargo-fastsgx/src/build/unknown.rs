//! Refusing the symbols that an enclave does not have, and naming the crates that want them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{bail, ensure, Context, Result};
use cargo_metadata::{Message, Package};
use object::read::archive::ArchiveFile;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};

use super::compile::Compiled;
use crate::check::{Archive, Place, Roots};
use crate::files;
use crate::output::status;
use crate::process::{self, INSTALL_CC};
use crate::workspace::uses_std;

/// The names that both the system's C library and the SDK's define.
const SDK_SYMBOLS: &str = include_str!("sdk-symbols.txt");
/// The parts of the system's C library. Since glibc 2.34, the first two hold everything.
const SYSTEM_LIBRARIES: [&str; 5] =
    ["libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1"];
/// Crates that come with Rust. What they need is put down to the crate that calls them.
const SYSROOT: [&str; 5] = ["core", "alloc", "std", "std_detect", "__rustc"];

/// Fails if the linker's complaint is about symbols that `library` needs.
pub fn require_none_in_image(
    package: &Package,
    compiled: Compiled,
    library: &[u8],
    complaint: &str,
) -> Result<()> {
    let lines = complaint.lines().filter_map(|line| line.split_once("undefined "));
    let words: HashSet<_> = lines.flat_map(|(_, rest)| rest.split(is_no_name)).collect();
    let mut unknown = Archive::parse(library)?.undefined(Roots::Image)?;
    unknown.retain(|symbol| words.contains(symbol));
    refuse(package, wants(package, compiled.command, Roots::Image, &unknown)?)
}

/// Fails if `library` needs a part of the system's C library that the SDK lacks. Any other name
/// may be a function of the C enclave or one of its OCALLs, so that is left to its link.
pub fn require_none_in_library(
    package: &Package,
    compiled: Compiled,
    library: &[u8],
) -> Result<()> {
    let system = system_symbols()?;
    let mut unknown = Archive::parse(library)?.undefined(Roots::Exports)?;
    unknown.retain(|name| {
        system.contains(*name) && !SDK_SYMBOLS.split_whitespace().any(|s| s == *name)
    });
    let mut wants = wants(package, compiled.command, Roots::Exports, &unknown)?;
    // Many C enclaves have a `printf` of their own, say, which a `no_std` enclave crate may call.
    if !uses_std(package) {
        wants.retain(|(_, wanting), _| *wanting != crate_name(package));
    }
    refuse(package, wants)
}

fn is_no_name(character: char) -> bool {
    !character.is_alphanumeric() && !"_$.".contains(character)
}

fn system_symbols() -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    for library in SYSTEM_LIBRARIES {
        let mut cc = process::cc();
        let path = process::output(cc.arg(format!("-print-file-name={library}")), INSTALL_CC)?;
        let bytes = files::read(Path::new(OsStr::from_bytes(path.trim_ascii_end())))
            .with_context(|| format!("cannot find the system's C library; {INSTALL_CC}"))?;
        let elf = ElfFile64::<LittleEndian>::parse(bytes.as_slice()).context(library)?;
        let defined = elf.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        names.extend(defined.filter_map(|symbol| symbol.name().ok().map(String::from)));
    }
    Ok(names)
}

/// For a symbol and a crate that wants it, one function in which it does.
type Wants = BTreeMap<(String, String), String>;

fn refuse(package: &Package, wants: Wants) -> Result<()> {
    let lines = wants.iter().map(|((symbol, wanting), function)| {
        format!("\n  {symbol}, wanted by the crate `{wanting}`{function}")
    });
    ensure!(
        wants.is_empty(),
        "`{}` needs symbols that an enclave does not have:{}\nAn enclave has only the SDK's C \
         library and, with std, what fastsgx-std adds. Turn off the feature or drop the code that \
         needs these, or ask a host worker to do that work.",
        package.name,
        String::from_iter(lines)
    );
    Ok(())
}

fn crate_name(package: &Package) -> String {
    let library = package.targets.iter().find(|target| target.is_lib() || target.is_rlib());
    library.map_or(package.name.as_str(), |target| &target.name).replace('-', "_")
}

fn wants(
    package: &Package,
    cargo: Command,
    roots: Roots,
    unknown: &BTreeSet<&str>,
) -> Result<Wants> {
    let mut wants = Wants::new();
    if unknown.is_empty() {
        return Ok(wants);
    }
    let list = Vec::from_iter(unknown.iter().copied()).join(", ");
    status("Tracing", format_args!("which crates want {list}"));
    let (library, owners) = compile_without_inlining(package, cargo)?;
    let own = crate_name(package);
    for (symbol, way) in Archive::parse(&library)?.uses(roots, unknown)? {
        let found = way.iter().find_map(|place| Some((crate_of(place, &owners, &own)?, place)));
        let (wanting, function) = found.map_or((own.clone(), String::new()), |(name, place)| {
            (name, format!(" in {:#}", rustc_demangle::demangle(place.symbol)))
        });
        wants.entry((symbol.into(), wanting)).or_insert(function);
    }
    // The optimizer itself may have brought in a call.
    for &symbol in unknown {
        if !wants.keys().any(|(traced, _)| traced == symbol) {
            wants.insert((symbol.into(), own.clone()), " or a dependency".into());
        }
    }
    Ok(wants)
}

/// Link-time optimization mixes the crates' functions, so this compiles the last crate again
/// without it. Returns that library, and which dependency defines each global symbol.
fn compile_without_inlining(
    package: &Package,
    mut cargo: Command,
) -> Result<(Vec<u8>, HashMap<String, String>)> {
    cargo.args(["-Copt-level=0", "-Cdebug-assertions=off"]).stderr(Stdio::piped());
    let messages = process::output(&mut cargo, "install Rust")?;
    let (mut library, mut owners) = (None, HashMap::new());
    for message in Message::parse_stream(messages.as_slice()) {
        let Message::CompilerArtifact(made) = message? else { continue };
        for file in made.filenames {
            match file.extension() {
                Some("a") if made.package_id == package.id => library = Some(file),
                Some("rlib") => {
                    let bytes = files::read(file.as_std_path())?;
                    for symbol in ArchiveFile::parse(&*bytes)?.symbols()?.into_iter().flatten() {
                        let name = String::from_utf8_lossy(symbol?.name()).into_owned();
                        owners.insert(name, made.target.name.clone());
                    }
                }
                _ => {}
            }
        }
    }
    let Some(library) = library else { bail!("cargo made no library of `{}`", package.name) };
    Ok((files::read(library.as_std_path())?, owners))
}

/// The crate that holds a function, unless that comes with Rust.
fn crate_of(place: &Place, owners: &HashMap<String, String>, own: &str) -> Option<String> {
    let (None, Ok(path)) = (place.c_object, rustc_demangle::try_demangle(place.symbol)) else {
        let owner = owners.get(place.c_object.unwrap_or(place.symbol));
        return Some(owner.map_or(own, String::as_str).into());
    };
    // A method's name holds several paths, as in `<alloc::string::String as log::Log>::flush`.
    let path = format!("{path:#}");
    let paths = path.split(|character| is_no_name(character) && character != ':');
    let mut crates = paths.filter_map(|path| Some(path.split_once("::")?.0));
    crates.find(|name| !name.is_empty() && !SYSROOT.contains(name)).map(String::from)
}
