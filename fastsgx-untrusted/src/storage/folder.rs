//! A locked folder with one file for each value.

use std::collections::hash_map::DefaultHasher;
use std::fs::{DirBuilder, File};
use std::hash::{Hash, Hasher};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fastsgx_trusted::internal::storage::MAX_NAME_LEN;
use rustix::fs::{flock, openat, renameat, unlinkat, AtFlags, Dir, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use super::names::{file_of, is_hashed, is_plain, read_counted};

/// How the name of a file ends until the file is whole.
const UNFINISHED: &str = ".unfinished";

/// No other enclave can open it while this lives.
#[derive(Debug)]
pub(crate) struct Folder {
    /// Every file is opened through this, so the working directory does not matter.
    handle: File,
    /// The process that took the lock.
    owner: u32,
    /// A name's hash selects its lock, so that different names are mostly synced at the same time.
    locks: [Mutex<()>; 32],
}

impl Folder {
    /// Creates the folder if need be, locks it, and removes what a crash has left unfinished.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let missing = path.ancestors().take_while(|path| !path.exists());
        let missing = Vec::from_iter(missing.filter(|path| path.file_name().is_some()));
        if !missing.is_empty() {
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        }
        missing.iter().try_for_each(|made| File::open(made.join(".."))?.sync_all())?;

        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let handle = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        flock(&handle, FlockOperation::NonBlockingLockExclusive).map_err(|errno| match errno {
            Errno::WOULDBLOCK => io::Error::new(
                ErrorKind::WouldBlock,
                "another enclave has it, in this process or another; stop that, or name another folder",
            ),
            _ => errno.into(),
        })?;
        let folder = Folder { handle, owner: process::id(), locks: Default::default() };
        for file in folder.files()? {
            if file.strip_suffix(UNFINISHED).is_some_and(|stem| is_plain(stem) || is_hashed(stem)) {
                // A read-only folder can still be read.
                let _ = folder.unlink(&file);
            }
        }
        Ok(folder)
    }

    /// Locks the file of `name` against other threads.
    pub(super) fn entry(&self, name: &str) -> Entry<'_> {
        let ((file, prefix), mut hasher) = (file_of(name), DefaultHasher::new());
        name.hash(&mut hasher);
        let lock = &self.locks[hasher.finish() as usize % self.locks.len()];
        let _lock = lock.lock().unwrap_or_else(PoisonError::into_inner);
        Entry { folder: self, file, prefix, _lock }
    }

    /// Returns the names that start with `prefix`, in order. Files of no value are left out.
    pub(super) fn names(&self, prefix: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for file in self.files()? {
            if is_plain(&file) {
                names.push(file);
            } else if is_hashed(&file) {
                let start = self.read(&file, 2 + MAX_NAME_LEN)?.unwrap_or_default();
                let name = read_counted(&start).filter(|name| file_of(name).0 == file);
                names.extend(name.map(String::from));
            }
        }
        names.retain(|name| name.starts_with(prefix));
        names.sort_unstable();
        // A file that is replaced meanwhile may be seen twice.
        names.dedup();
        Ok(names)
    }

    fn files(&self) -> io::Result<Vec<String>> {
        let entries = Dir::read_from(&self.handle)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    /// Returns up to `limit` bytes of a file, if it exists.
    fn read(&self, file: &str, limit: usize) -> io::Result<Option<Vec<u8>>> {
        // Opening a FIFO would otherwise block.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match openat(&self.handle, file, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            opened => File::from(opened?),
        };
        if !file.metadata()?.is_file() {
            return Err(Errno::INVAL.into());
        }
        let mut bytes = Vec::new();
        file.take(limit as u64).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    fn unlink(&self, file: &str) -> Result<(), Errno> {
        unlinkat(&self.handle, file, AtFlags::empty())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // A forked child shares the lock, so closing is not enough, and the child must not unlock.
        if process::id() == self.owner {
            let _ = flock(&self.handle, FlockOperation::Unlock);
        }
    }
}

/// The file of one name, which no other thread changes while this lives.
pub(super) struct Entry<'a> {
    folder: &'a Folder,
    file: String,
    /// What precedes the value in the file.
    prefix: Vec<u8>,
    _lock: MutexGuard<'a, ()>,
}

impl Entry<'_> {
    /// Returns up to `limit` bytes of the value, if there is one.
    pub(super) fn read(&self, limit: usize) -> io::Result<Option<Vec<u8>>> {
        let bytes = self.folder.read(&self.file, self.prefix.len() + limit)?;
        Ok(bytes.map(|mut bytes| bytes.split_off(self.prefix.len().min(bytes.len()))))
    }

    /// Makes or replaces the file, so that it is always whole and outlasts a crash.
    pub(super) fn write(&self, value: &[u8]) -> io::Result<()> {
        let (handle, unfinished) = (&self.folder.handle, self.file.clone() + UNFINISHED);
        let write = || {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(openat(handle, &unfinished, flags, Mode::RUSR | Mode::WUSR)?);
            file.write_all(&self.prefix)?;
            file.write_all(value)?;
            file.sync_all()?;
            renameat(handle, &unfinished, handle, &self.file)?;
            handle.sync_all()
        };
        let written = write();
        if written.is_err() {
            let _ = self.folder.unlink(&unfinished);
        }
        written
    }

    /// Removes the file for good, and returns whether there was one.
    pub(super) fn remove(&self) -> io::Result<bool> {
        match self.folder.unlink(&self.file) {
            Err(errno) if errno != Errno::NOENT => Err(errno.into()),
            // An earlier removal may have failed to sync.
            removed => self.folder.handle.sync_all().map(|()| removed.is_ok()),
        }
    }
}
