//! Reading keys, PINs and passphrases from files and from the terminal.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;
use fastsgx_keystore_protocol::Secret;

use crate::error::Result;

/// A key with a long chain of certificates has a few dozen KiB.
const MAX_FILE: u64 = 1 << 20;

pub fn read_file(path: &Path) -> Result<Secret> {
    // Room for all, so that no copy is left behind in a buffer that has grown.
    let mut bytes = Secret::new(Vec::with_capacity(MAX_FILE as usize + 1));
    let read = File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read {path:?}: {error}"))? as u64 > MAX_FILE {
        return Err(format!("{path:?} has over 1 MiB, which is too much for a key").into());
    }
    Ok(bytes)
}

/// Returns a file that has a byte order mark in UTF-8, and any other as it is.
pub fn as_text(file: &[u8]) -> Secret {
    Secret::new(match Encoding::for_bom(file) {
        Some((encoding, _)) => encoding.decode(file).0.into_owned().into(),
        None => file.into(),
    })
}

pub fn first_line(path: &Path) -> Result<Secret> {
    let text = as_text(&read_file(path)?);
    Ok(Secret::new(text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default().into()))
}

/// Reads a secret from the terminal, or else says how to give it.
pub fn prompt(what: &str, otherwise: &str) -> Result<Secret> {
    let typed = rpassword::prompt_password(format!("Enter {what}: "));
    Ok(Secret::new(
        typed
            .map_err(|_| {
                format!("there is no terminal to ask for {what}; give it with {otherwise}")
            })?
            .into(),
    ))
}
