//! A linked image, in which the SDK's own code does not count.

use std::collections::HashSet;
use std::fs;

use anyhow::{ensure, Error, Result};
use fastsgx_trusted::internal::cpuid::CONSTRUCTOR_SYMBOL;
use fastsgx_untrusted::internal::Sdk;
use object::{Object, ObjectSymbol};

use super::archive::Archive;
use super::scan::{self, Findings};
use crate::files;

fn is_rust(symbol: &str) -> bool {
    rustc_demangle::try_demangle(symbol).is_ok()
}

pub fn examine(bytes: &[u8]) -> Result<Findings> {
    let elf = scan::parse(bytes)?;
    ensure!(
        elf.section_by_name(".note.sgxmeta").is_some(),
        "it is not linked as an enclave; pass a file that `cargo fastsgx build` prints"
    );
    let defines = |is_wanted: fn(&str) -> bool| {
        elf.symbols().any(|symbol| symbol.is_definition() && symbol.name().is_ok_and(is_wanted))
    };
    ensure!(defines(is_rust), "it has no Rust symbols to judge by; check it before it is stripped");
    let has_handler = defines(|name| name == CONSTRUCTOR_SYMBOL);
    let mut findings = Findings { has_handler, ..Findings::default() };
    findings.scan(&elf, |_| true)?;

    // A plain name may be the SDK's, or a `#[no_mangle]` function's. Only the SDK can tell.
    if findings.illegal.iter().any(|finding| !is_rust(&finding.symbol)) {
        match sdk_names() {
            Ok(names) => findings.illegal.retain(|finding| !names.contains(&finding.symbol)),
            Err(error) => {
                findings.doubt = Some(format!(
                    "A plain name may be the SDK's own, which would not count, but {error:#}."
                ));
            }
        }
    }
    Ok(findings)
}

/// The names that the installed SDK's trusted libraries define.
fn sdk_names() -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    for entry in fs::read_dir(Sdk::find().map_err(Error::msg)?.root.join("lib64"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "a") {
            // A library that cannot be parsed excuses nothing.
            if let Ok(archive) = Archive::parse(&files::read(&path)?) {
                names.extend(archive.names().map(String::from));
            }
        }
    }
    Ok(names)
}
