//! The socket's file: creating it, taking it over from a dead server, and connecting to it.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io, thread};

use rustix::fs::{flock, FlockOperation};
use rustix::process::geteuid;

use super::sys;
use crate::SocketFault;

/// The time that a server needs between creating its file and listening with the right mode.
const START_UP: Duration = Duration::from_millis(20);

/// A listening socket. Dropping it removes the file that it has made.
pub(super) struct Socket {
    pub(super) listener: UnixListener,
    /// The inode of the file that this process has made, and its path. That is absolute, since the
    /// process may change its working directory.
    file: Option<(u64, PathBuf)>,
}

impl Socket {
    pub(super) fn adopt(listener: UnixListener) -> Result<Self, SocketFault> {
        listener.set_nonblocking(true)?;
        Ok(Socket { listener, file: None })
    }

    pub(super) fn bind(path: &Path, mode: u32) -> Result<Self, SocketFault> {
        let absolute =
            if path.is_absolute() { path.into() } else { env::current_dir()?.join(path) };
        // The lock keeps two servers that start together from taking each other's file as stale.
        let _turn = absolute.parent().and_then(lock_folder);
        let listener = match UnixListener::bind(path) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => match connect_once(path) {
                Ok(_) => return Err(SocketFault::InUse),
                Err(SocketFault::NotAdmitted) => {
                    return Err(advice(
                        ErrorKind::PermissionDenied,
                        "that file is another user's; choose another path",
                    ))
                }
                Err(SocketFault::Stale) => {
                    fs::remove_file(path).and_then(|()| UnixListener::bind(path))?
                }
                Err(SocketFault::Missing) => return Err(SocketFault::NotASocket),
                Err(fault) => return Err(fault),
            },
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(advice(error.kind(), "its folder does not exist; make that first"))
            }
            bound => bound.map_err(explain)?,
        };
        let socket = Socket { listener, file: Some((fs::metadata(path)?.ino(), absolute)) };
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        socket.listener.set_nonblocking(true)?;
        Ok(socket)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let Some((inode, path)) = &self.file else { return };
        if fs::metadata(path).is_ok_and(|file| file.ino() == *inode) {
            // A file that stays is stale, and the next server replaces it.
            let _ = fs::remove_file(path);
        }
    }
}

/// Locks a folder. Any reader of the folder can hold the lock forever, so this gives up soon.
fn lock_folder(path: &Path) -> Option<File> {
    let folder = File::open(path).ok()?;
    for _ in 0..10 {
        if flock(&folder, FlockOperation::NonBlockingLockExclusive).is_ok() {
            return Some(folder);
        }
        thread::sleep(START_UP);
    }
    None
}

fn advice(kind: ErrorKind, text: &str) -> SocketFault {
    io::Error::new(kind, text).into()
}

fn explain(error: io::Error) -> SocketFault {
    match error.kind() {
        ErrorKind::InvalidInput => {
            advice(error.kind(), "a socket's path may have 107 bytes at most, and no zero byte")
        }
        _ => error.into(),
    }
}

fn connect_once(path: &Path) -> Result<UnixStream, SocketFault> {
    let is_socket = || fs::metadata(path).is_ok_and(|file| file.file_type().is_socket());
    UnixStream::connect(path).map_err(|error: io::Error| match error.kind() {
        ErrorKind::NotFound => SocketFault::Missing,
        ErrorKind::PermissionDenied => SocketFault::NotAdmitted,
        ErrorKind::ConnectionRefused if is_socket() => SocketFault::Stale,
        ErrorKind::ConnectionRefused => SocketFault::NotASocket,
        _ => explain(error),
    })
}

pub(super) fn connect(path: &Path) -> Result<UnixStream, SocketFault> {
    let socket = connect_once(path).or_else(|fault| match fault {
        SocketFault::Stale | SocketFault::NotAdmitted => {
            thread::sleep(START_UP);
            connect_once(path)
        }
        other => Err(other),
    })?;
    // In a folder such as /tmp, any user can impersonate a server that has stopped.
    let uid = sys::credentials(&socket)?.uid;
    let folder = path.parent().filter(|folder| folder != &Path::new("")).unwrap_or(Path::new("."));
    if uid != 0 && uid != geteuid().as_raw() && fs::metadata(folder)?.uid() != uid {
        return Err(SocketFault::Untrusted { uid });
    }
    // A clone is never descriptor 0, 1 or 2, which a program may write to even after closing it.
    Ok(socket.try_clone()?)
}

/// A client's socket, which stays open while the client is attached.
///
/// The program may have closed the descriptor meanwhile and opened another file under its number.
/// Dropping this leaves such a file alone.
#[derive(Debug)]
pub(super) struct HeldSocket {
    file: Option<File>,
    identity: (u64, u64),
}

fn identity_of(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl HeldSocket {
    pub(super) fn new(socket: UnixStream) -> io::Result<Self> {
        let file = File::from(OwnedFd::from(socket));
        Ok(HeldSocket { identity: identity_of(&file)?, file: Some(file) })
    }

    /// Makes a new connection to the server, by sending it one end of a pair.
    pub(super) fn connect_through(&self) -> Result<UnixStream, SocketFault> {
        let own = self.file.as_ref().filter(|file| identity_of(file).ok() == Some(self.identity));
        let (own, (ours, theirs)) = (own.ok_or(SocketFault::Missing)?, UnixStream::pair()?);
        sys::send(own, &[1], &[theirs.as_fd()]).map_err(|_| SocketFault::Stale)?;
        drop(theirs);
        // As in `connect`.
        Ok(ours.try_clone()?)
    }
}

impl Drop for HeldSocket {
    fn drop(&mut self) {
        let is_another = |file: &File| identity_of(file).ok() != Some(self.identity);
        std::mem::forget(self.file.take().filter(is_another));
    }
}
