//! The file of the hints, which also tells the server when a client and all that it has forked are gone.
//!
//! Each client gets the file opened anew, with a lock on the byte of its eid. The kernel holds such a lock
//! for as long as any process maps the file through that opening, and a fork copies the mapping.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use fastsgx_untrusted::Eid;
use rustix::fs::{fcntl_add_seals, memfd_create, MemfdFlags, SealFlags};

use crate::hints::Hints;

#[derive(Debug)]
pub(crate) struct HintsFile {
    file: File,
    pub(crate) hints: Hints,
}

/// Sets or tests the lock on a client's byte. Returns the type that the kernel reports.
fn lock(file: &File, command: libc::c_int, eid: Eid) -> io::Result<libc::c_int> {
    let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
    let mut lock = libc::flock { l_type, l_whence, l_start: eid.0.into(), l_len: 1, l_pid: 0 };
    // SAFETY: both commands read and write one `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
        0 => Ok(lock.l_type.into()),
        _ => Err(io::Error::last_os_error()),
    }
}

impl HintsFile {
    pub(crate) fn new(server_worker: u32) -> io::Result<Self> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(memfd_create("fastsgx-hints", flags)?);
        file.set_len(Hints::LEN as u64)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        let hints = Hints::map(&file)?;
        hints.set_server_worker(server_worker);
        Ok(HintsFile { file, hints })
    }

    pub(crate) fn open_for(&self, eid: Eid) -> io::Result<File> {
        let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let file = File::options().read(true).write(true).open(path)?;
        lock(&file, libc::F_OFD_SETLK, eid).map(|_| file)
    }

    pub(crate) fn is_mapped_for(&self, eid: Eid) -> bool {
        lock(&self.file, libc::F_OFD_GETLK, eid).map_or(true, |found| found != libc::F_UNLCK)
    }
}
