//! The public files in the store, and the secret's file.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;

pub const CERTIFICATE: &str = "certificate.pem";
pub const REQUEST: &str = "request.pem";

const MAX_CERTIFICATE_LEN: u64 = 100 << 10;
const SECRET_LENS: std::ops::RangeInclusive<usize> = 16..=4096;

/// Reads one byte more than `max_len` at most.
fn read(path: &Path, max_len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(max_len + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns the installed certificate, if there is one.
pub fn read_certificate(store: &Path) -> Result<Option<Vec<u8>>, String> {
    let path = store.join(CERTIFICATE);
    match read(&path, MAX_CERTIFICATE_LEN) {
        Ok(pem) if pem.len() as u64 > MAX_CERTIFICATE_LEN => {
            Err(format!("{path:?} is over 100 KiB"))
        }
        Ok(pem) => Ok(Some(pem)),
        // A link to a file that is missing is a mistake, and not a wish for the attested certificate.
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        Err(error) => Err(format!("cannot read {path:?}: {error}")),
    }
}

/// Returns the file's bytes without the space and the line ends around them.
pub fn read_secret(path: &Path) -> Result<Vec<u8>, String> {
    let bytes = read(path, *SECRET_LENS.end() as u64);
    let bytes = bytes.map_err(|error| format!("cannot read {path:?}: {error}"))?;
    match SECRET_LENS.contains(&bytes.len()) && SECRET_LENS.contains(&bytes.trim_ascii().len()) {
        true => Ok(bytes.trim_ascii().into()),
        false => Err(format!(
            "{path:?} must have 16 to 4,096 bytes; make it with `openssl rand -hex 32`"
        )),
    }
}

/// Replaces a file of the store in one step.
pub fn write(store: &Path, name: &str, bytes: &[u8]) -> Result<(), String> {
    let path = store.join(name);
    let written = NamedTempFile::new_in(store).and_then(|mut file| {
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(file.persist(&path)?)
    });
    written.map(drop).map_err(|error| format!("cannot write {path:?}: {error}"))
}
