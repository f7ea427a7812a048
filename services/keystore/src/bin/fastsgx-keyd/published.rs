//! The files that the server keeps beside its socket.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::Result;

/// Dropping this removes the file.
pub struct Published(PathBuf);

impl Published {
    pub fn new(socket: &Path, extension: &str, mode: u32, key: [u8; 32]) -> Result<Self> {
        let path = socket.with_added_extension(extension);
        // A socket's name may be that of any file, but this one is replaced only if it can be a key that
        // a killed server has left: of Ed25519, or of P-256.
        if fs::metadata(&path).is_ok_and(|file| ![32, 65].contains(&file.len())) {
            return Err(
                format!("{path:?} is in the way; remove it, or choose another socket").into()
            );
        }
        let unfinished = path.with_added_extension("unfinished");
        let _ = fs::remove_file(&unfinished);
        let write = |mut file: File| {
            file.set_permissions(Permissions::from_mode(mode))?;
            file.write_all(&key)?;
            file.sync_all()?;
            fs::rename(&unfinished, &path)
        };
        let created = File::options().write(true).create_new(true).mode(mode).open(&unfinished);
        created.and_then(write).map_err(|error| {
            format!("cannot write {path:?}, in the socket's folder, which must exist: {error}")
        })?;
        Ok(Published(path))
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
