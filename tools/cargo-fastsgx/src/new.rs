//! `new`: a workspace with a host and an enclave that run as they are.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::path::{self, Path};

use anyhow::{ensure, Context, Result};
use serde_json::Value;

use crate::cli::New;
use crate::output::{note, status};
use crate::{checkout, files};

const TEMPLATE: [(&str, &str); 4] = [
    (".gitignore", include_str!("../template/gitignore")),
    ("Cargo.toml", include_str!("../template/workspace.toml")),
    ("host/Cargo.toml", include_str!("../template/host.toml")),
    ("host/src/main.rs", include_str!("../template/host.rs")),
];
const WITH_STD: [(&str, &str); 2] = [
    ("enclave/Cargo.toml", include_str!("../template/enclave.toml")),
    ("enclave/src/lib.rs", include_str!("../template/enclave.rs")),
];
const NO_STD: [(&str, &str); 2] = [
    ("enclave/Cargo.toml", include_str!("../template/enclave-no-std.toml")),
    ("enclave/src/lib.rs", include_str!("../template/enclave-no-std.rs")),
];
const CRATES: [&str; 3] = ["fastsgx-std", "fastsgx-trusted", "fastsgx-untrusted"];
/// The longest project name, in letters: file names are made from it.
const LONGEST_NAME: usize = 48;

pub fn command(options: &New) -> Result<()> {
    let folder = path::absolute(&options.folder)?;
    require_vacant(&folder)?;
    let [std, trusted, untrusted] = sources(options)?;
    files::make_folder(&folder)?;
    let name = project_name(&folder.canonicalize()?);
    // The hasher has a random key. Zero is left to the enclaves that state no product.
    let product = (1 + RandomState::new().hash_one(()) % u64::from(u16::MAX)).to_string();
    // One pass over the template, so that a value is never taken for a placeholder.
    let fill = |piece: &'static str| match piece {
        "NAME" => name.as_str(),
        "PRODUCT" => &product,
        "STD" => &std,
        "TRUSTED" => &trusted,
        "UNTRUSTED" => &untrusted,
        text => text,
    };
    for (file, template) in
        TEMPLATE.into_iter().chain(if options.no_std { NO_STD } else { WITH_STD })
    {
        files::write(&folder.join(file), template.split('@').map(fill).collect::<String>())?;
    }
    status("Created", format_args!("{name}-host and {name}-enclave in {}", folder.display()));
    note(
        "\nIn that folder:\n  \
         cargo fastsgx run --native   needs no SGX, protects nothing\n  \
         cargo fastsgx run --sim      needs Intel's SDK, protects nothing\n  \
         cargo fastsgx run            needs the SDK and SGX hardware",
    );
    Ok(())
}

/// Checks that the folder is new or empty, apart from a `.git`.
fn require_vacant(folder: &Path) -> Result<()> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        other => other.with_context(|| format!("cannot use {} as a folder", folder.display()))?,
    };
    for entry in entries {
        ensure!(
            entry?.file_name() == ".git",
            "{} is not empty; name a new or empty folder",
            folder.display()
        );
    }
    Ok(())
}

/// Where each of `CRATES` comes from, as a key and a value of a dependency.
fn sources(options: &New) -> Result<[String; 3]> {
    if let Some(url) = &options.git {
        ensure!(
            url.contains("://"),
            "--git takes a URL that begins with https://, ssh:// or file://, not `{url}`"
        );
        return Ok(CRATES.map(|_| format!("git = {}", quote(url))));
    }
    let checkout =
        checkout::find(options.path.as_deref(), &CRATES, "--path CHECKOUT or --git URL")?;
    if options.path.is_none() {
        status("Using", format_args!("the FastSGX in {checkout}; --path or --git names another"));
    }
    Ok(CRATES.map(|name| format!("path = {}", quote(&format!("{checkout}/{name}")))))
}

/// A TOML string. JSON's escapes are TOML's too, but it leaves DEL as it is.
fn quote(text: &str) -> String {
    Value::from(text).to_string().replace('\x7f', r"\u007f")
}

/// The folder's name, reduced to what cargo takes. The packages add a suffix to it, so none is
/// named as a keyword or as one of cargo's own folders.
fn project_name(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    let mut words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    if !words.first().is_some_and(|word| word.starts_with(char::is_alphabetic)) {
        words.insert(0, "app");
    }
    let mut name = words.join("-");
    name.truncate(LONGEST_NAME);
    name.trim_end_matches('-').into()
}
