//! Sealed values in a folder of the host.

use alloc::{string::String, vec::Vec};

use super::sealer::join;
use super::{SealError, Sealer};
use crate::abi::storage::*;
use crate::Worker;

/// Sealed values by name, in the folder that the host has given to `Enclave::storage`.
///
/// A name is any text. Any number of workers may use the storage at once. Each call leaves the
/// enclave and blocks until the disk has answered, and none uses a queue.
///
/// The host cannot read or forge a value, or move it to another name. **It can bring back any value
/// that a name once had, hide values, list names that have none, and see all names and sizes.**
///
/// Besides the errors that it names, each call can fail with [`SealError::NoFolder`],
/// [`SealError::NameTooLong`], [`SealError::Io`], [`SealError::OutOfMemory`] and
/// [`SealError::BadAnswer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Storage(Sealer);

impl Storage {
    /// The most bytes in a name.
    pub const MAX_NAME_LEN: usize = MAX_NAME_LEN;
    /// The most bytes in a value, and in the names of one list with two more for each.
    pub const MAX_VALUE_LEN: usize = MAX_VALUE_LEN;

    /// The enclave's storage, with values that `sealer` seals. An enclave has one folder, so all its
    /// storages share their names.
    pub const fn new(mut sealer: Sealer) -> Self {
        sealer.magic = b"FSGXKEYS";
        Storage(sealer)
    }

    /// Returns the value of `name`, or `None` if the host says that there is none.
    ///
    /// # Errors
    ///
    /// Those of [`Sealer::unseal`], and [`SealError::TooLarge`] for a file that is too long to be one.
    pub fn get(&self, worker: &Worker, name: &str) -> Result<Option<Vec<u8>>, SealError> {
        let sealed = ask(worker, GET, name, [&[], &[]])?;
        sealed.map(|sealed| self.0.unseal(worker, name.as_bytes(), &sealed)).transpose()
    }

    /// Sets the value of `name`, and returns once it is synced to the disk. After an error or a crash,
    /// the name has its old value or the new one, whole.
    ///
    /// # Errors
    ///
    /// [`SealError::TooLarge`], and those of [`Sealer::seal`].
    pub fn put(&self, worker: &Worker, name: &str, value: &[u8]) -> Result<(), SealError> {
        if value.len() > MAX_VALUE_LEN {
            return Err(SealError::TooLarge);
        }
        let sealed = self.0.seal(worker, name.as_bytes(), value)?;
        ask(worker, PUT, name, [&sealed, &[]])?.map(drop).ok_or(SealError::BadAnswer)
    }

    /// Removes the value of `name`, syncs that to the disk, and returns whether there was one.
    pub fn delete(&self, worker: &Worker, name: &str) -> Result<bool, SealError> {
        Ok(ask(worker, DELETE, name, [&[], &[]])?.is_some())
    }

    /// Returns the names that start with `prefix`, in order. Only [`get`](Self::get) shows that one is
    /// genuine.
    ///
    /// # Errors
    ///
    /// [`SealError::TooLarge`] if there are too many for one list.
    pub fn list(&self, worker: &Worker, prefix: &str) -> Result<Vec<String>, SealError> {
        let answer = ask(worker, LIST, prefix, [&[], &[]])?.ok_or(SealError::BadAnswer)?;
        let (mut names, mut rest) = (Vec::<String>::new(), &answer[..]);
        while let [low, high, tail @ ..] = rest {
            let len = u16::from_le_bytes([*low, *high]).into();
            let bytes = tail.get(..len).filter(|_| len <= MAX_NAME_LEN);
            let name = String::from_utf8(join(&[bytes.ok_or(SealError::BadAnswer)?])?).ok();
            let is_next = |name: &String| name.starts_with(prefix) && names.last() < Some(name);
            let name = name.filter(is_next).ok_or(SealError::BadAnswer)?;
            names.try_reserve(1).map_err(|_| SealError::OutOfMemory)?;
            names.push(name);
            rest = &tail[len..];
        }
        rest.is_empty().then_some(names).ok_or(SealError::BadAnswer)
    }

    /// Stores the value of `name` again if [`Sealer::reseal`] finds it outdated, and returns whether it
    /// did. It does not undo a put or a delete that another worker makes meanwhile.
    ///
    /// # Errors
    ///
    /// Those of [`get`](Self::get) and [`put`](Self::put).
    pub fn reseal(&self, worker: &Worker, name: &str) -> Result<bool, SealError> {
        let Some(old) = ask(worker, GET, name, [&[], &[]])? else { return Ok(false) };
        let Some(new) = self.0.reseal(worker, name.as_bytes(), &old)? else { return Ok(false) };
        Ok(ask(worker, REPLACE, name, [&old[..HEADER_LEN], &new])?.is_some())
    }
}

/// Sends a request to the host. Returns what it answers, or `None` if it has no such value.
fn ask(
    worker: &Worker,
    operation: u8,
    name: &str,
    [first, second]: [&[u8]; 2],
) -> Result<Option<Vec<u8>>, SealError> {
    if name.len() > MAX_NAME_LEN {
        return Err(SealError::NameTooLong);
    }
    let len = (name.len() as u16).to_le_bytes();
    let request = join(&[&[operation], &len, name.as_bytes(), first, second])?;
    let platform = worker.platform();
    let mut answer = platform.sealing().ok_or(SealError::Unavailable)?.exchange(&request)?;
    match (answer.pop(), &answer[..]) {
        (Some(DONE), _) => Ok(Some(answer)),
        (Some(ABSENT), []) => Ok(None),
        (Some(NO_FOLDER), []) => Err(SealError::NoFolder),
        (Some(TOO_LARGE), []) => Err(SealError::TooLarge),
        (Some(FAILED), &[a, b, c, d]) => Err(SealError::Io(i32::from_le_bytes([a, b, c, d]))),
        _ => Err(SealError::BadAnswer),
    }
}
