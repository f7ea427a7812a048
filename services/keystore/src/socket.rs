//! Where the server's socket is, and the two files that the server keeps beside it.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use crate::ClientError;

pub const DEFAULT: &str = "/run/fastsgx/keys";
const VARIABLE: &str = "FASTSGX_KEYD_SOCKET";

/// The extension of the file with the key that the enclave signs its openings with.
pub const IDENTITY: &str = "pub";
/// The extension of the file with the owner's secret.
pub const OWNER: &str = "owner";

/// A program that is set-user-ID, or has file capabilities, must not send its PIN where its caller says.
fn ignores_environment() -> bool {
    // SAFETY: this call takes only a number.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

pub fn from_environment() -> Option<PathBuf> {
    path::absolute(std::env::var_os(VARIABLE).filter(|_| !ignores_environment())?).ok()
}

/// Returns what to add to an error about `socket`, if that is the default.
pub fn hint(socket: &Path) -> &'static str {
    match (socket == Path::new(DEFAULT), ignores_environment()) {
        (false, _) => "",
        (true, false) => "; FASTSGX_KEYD_SOCKET can name another socket",
        (true, true) => "; this program is set-user-ID, set-group-ID or has file capabilities, so it ignores FASTSGX_KEYD_SOCKET",
    }
}

/// Reads the file beside `socket` that has this extension.
pub fn read(socket: &Path, extension: &str) -> Result<[u8; 32], ClientError> {
    let (path, mut bytes) = (socket.with_added_extension(extension), [0; 32]);
    let read = File::open(&path).and_then(|mut file| {
        let metadata = file.metadata()?;
        if metadata.uid() != fs::metadata(socket)?.uid() {
            return Err(io::Error::other("its owner is not the socket's"));
        } else if metadata.len() != 32 {
            return Err(io::Error::other("it is not of this release's fastsgx-keyd"));
        }
        file.read_exact(&mut bytes)
    });
    read.map(|()| bytes).map_err(|error| ClientError::File(path, error))
}
