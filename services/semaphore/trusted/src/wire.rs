//! The requests and replies. They may change in any release.
//!
//! A request is three little-endian words and a tail. A reply is a status word and up to seven more.
//!
//! A process only ever tries for a token, and sleeps in the kernel between its tries.
//!
//! An enclave's wait that finds no token is *queued*. A post then *offers* its token to the oldest, and the
//! waiter *settles* to take it. Until then the token is still the server's, so it goes to the next waiter if
//! this one dies. A waiter that gives up settles too, and learns whether it had won.

use alloc::vec::Vec;

use fastsgx_trusted::{Eid, Mid};

use crate::{Binding, Handle, Refusal, MAX_NAME_LEN};

/// The server's enclave.
pub const SERVER: Eid = Eid(1);

/// The mids hold "SEM" and the version of this format.
const MIDS: u32 = 0x5345_4d20;
/// A request of a process.
pub const PLAIN: Mid = Mid(MIDS);
/// A channel's number and a frame, in both directions. In a request zero asks for a new channel, and in
/// a reply it means that there is no such channel.
pub const SEALED: Mid = Mid(MIDS + 1);
/// A channel's number. It is answered once that channel's wait is offered a token. The answer is only a
/// hint.
pub const AWAIT_OFFER: Mid = Mid(MIDS + 2);
/// From the host: an eid and a [`User`].
pub const ATTACHED: Mid = Mid(MIDS + 3);
/// From the host: an eid.
pub const LEFT: Mid = Mid(MIDS + 4);
/// From the host: the eid of a client that has left, once every process that it has forked has too.
pub const DESCENDANTS_LEFT: Mid = Mid(MIDS + 5);

/// In the number of an [`Op::Init`]: only the client and the processes that it forks can reach the semaphore.
pub const IS_ANONYMOUS: u64 = 1 << 32;

/// What the channels are for.
pub const CONTEXT: &[u8] = b"FastSGX semaphores 2";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Only an enclave can queue.
    Wait,
    /// These three return the value that they leave.
    TryWait,
    Post,
    Value,
    Settle,
    /// Like `Settle`, but a wait that has no offer stays queued.
    Collect,
    /// These three have a value and a mode as their number, and a [`Naming`] as their tail.
    Open,
    Create,
    OpenOrCreate,
    Unlink,
    /// Opens its handle as many times as its number says.
    Inherit,
    Close,
    /// Its number is a value. It first destroys its handle's semaphore, if that is an unnamed one.
    Init,
    Destroy,
    Statistics,
    Disconnect,
}

impl Op {
    #[inline]
    fn from_code(code: u32) -> Option<Self> {
        use Op::*;
        const ALL: [Op; 16] = [
            Wait,
            TryWait,
            Post,
            Value,
            Settle,
            Collect,
            Open,
            Create,
            OpenOrCreate,
            Unlink,
            Inherit,
            Close,
            Init,
            Destroy,
            Statistics,
            Disconnect,
        ];
        ALL.get(code as usize).copied()
    }
}

/// Splits a word off.
#[inline]
pub fn word(bytes: &[u8]) -> Result<(u64, &[u8]), Refusal> {
    let word = bytes.get(..8).and_then(|word| word.try_into().ok()).ok_or(Refusal::Malformed)?;
    Ok((u64::from_le_bytes(word), &bytes[8..]))
}

/// The start of a request.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub op: Op,
    pub handle: Handle,
    pub number: u64,
}

impl Head {
    pub const LEN: usize = 24;

    #[inline]
    pub fn new(op: Op, handle: Handle, number: u64) -> Self {
        Head { op, handle, number }
    }

    /// Creates the head of a request that names its semaphore.
    pub fn named(op: Op, value: u32, mode: u32) -> Self {
        Head::new(op, Handle::NONE, u64::from(mode) << 32 | u64::from(value))
    }

    #[inline]
    pub fn encode(self) -> [u8; Head::LEN] {
        let (index, key) = self.handle.parts();
        let words = [u64::from(index) << 32 | self.op as u64, key, self.number];
        let mut bytes = [0; Head::LEN];
        for (bytes, word) in bytes.chunks_exact_mut(8).zip(words) {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
        bytes
    }

    #[inline]
    pub fn decode(bytes: &[u8]) -> Result<(Self, &[u8]), Refusal> {
        let (first, rest) = word(bytes)?;
        let (key, rest) = word(rest)?;
        let (number, tail) = word(rest)?;
        let op = Op::from_code(first as u32).ok_or(Refusal::Malformed)?;
        Ok((Head::new(op, Handle::from_parts((first >> 32) as u32, key), number), tail))
    }
}

/// A process's effective user, and its groups.
#[derive(Clone, Debug, Default)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl User {
    pub fn encode(&self) -> Vec<u8> {
        [self.uid, self.gid].iter().chain(&self.groups).flat_map(|id| id.to_le_bytes()).collect()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Refusal> {
        let (ids, groups) = word(bytes)?;
        let groups =
            groups.chunks_exact(4).map(|id| u32::from_le_bytes([id[0], id[1], id[2], id[3]]));
        Ok(User { uid: ids as u32, gid: (ids >> 32) as u32, groups: groups.collect() })
    }
}

impl Binding {
    pub(crate) fn encode(self) -> [u8; 3] {
        match self {
            Binding::Enclave => [0; 3],
            Binding::Product { min_version: version } => [1, version as u8, (version >> 8) as u8],
            Binding::Signer => [2, 0, 0],
        }
    }

    #[doc(hidden)]
    pub fn decode(bytes: &[u8]) -> Result<Self, Refusal> {
        match *bytes {
            [0, 0, 0] => Ok(Binding::Enclave),
            [1, low, high] => Ok(Binding::Product { min_version: u16::from_le_bytes([low, high]) }),
            [2, 0, 0] => Ok(Binding::Signer),
            _ => Err(Refusal::Malformed),
        }
    }
}

/// The tail of a request by name: the name's length, the name, and who asks. That is the [`User`]
/// that a process now is, or an enclave's [`Binding`].
#[derive(Debug)]
pub struct Naming<'a> {
    pub name: &'a [u8],
    pub requester: &'a [u8],
}

impl<'a> Naming<'a> {
    /// Checks a name, and drops its leading slashes.
    pub fn new(name: &'a [u8], requester: &'a [u8]) -> Result<Self, Refusal> {
        let name = &name[name.iter().take_while(|&&byte| byte == b'/').count()..];
        if name.is_empty() || name.contains(&b'/') || name.contains(&0) {
            return Err(Refusal::BadName);
        }
        (name.len() <= MAX_NAME_LEN)
            .then_some(Naming { name, requester })
            .ok_or(Refusal::NameTooLong)
    }

    /// The whole request.
    pub fn encode(&self, head: Head) -> Vec<u8> {
        [&head.encode()[..], &[self.name.len() as u8], self.name, self.requester].concat()
    }

    pub fn decode(tail: &'a [u8]) -> Result<Self, Refusal> {
        let (&len, rest) = tail.split_first().ok_or(Refusal::Malformed)?;
        Naming::new(rest.get(..len.into()).ok_or(Refusal::Malformed)?, &rest[len.into()..])
    }
}

/// How an operation went, if it was not refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done,
    /// No token was taken.
    Empty,
    Queued,
}

/// A reply, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Reply {
    bytes: [u8; 64],
    len: usize,
}

impl Reply {
    #[inline]
    fn with_code(code: u64, words: &[u64]) -> Self {
        let mut bytes = [0; 64];
        bytes[..8].copy_from_slice(&code.to_le_bytes());
        for (bytes, word) in bytes[8..].chunks_exact_mut(8).zip(words) {
            bytes.copy_from_slice(&word.to_le_bytes());
        }
        Reply { bytes, len: 8 + 8 * words.len() }
    }

    #[inline]
    pub fn new(status: Status, words: &[u64]) -> Self {
        Reply::with_code(status as u64, words)
    }

    pub fn of_handle(handle: Handle) -> Self {
        let (index, key) = handle.parts();
        Reply::new(Status::Done, &[index.into(), key])
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl From<Status> for Reply {
    #[inline]
    fn from(status: Status) -> Self {
        Reply::new(status, &[])
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        Reply::with_code(refusal.code(), &[])
    }
}

/// Reads a reply's status, and its first `N` words.
#[inline]
pub fn read_reply<const N: usize>(bytes: &[u8]) -> Result<(Status, [u64; N]), Refusal> {
    let (code, rest) = word(bytes)?;
    let statuses = [Status::Done, Status::Empty, Status::Queued];
    let status = statuses.get(code as usize).copied().ok_or_else(|| Refusal::from_code(code))?;
    let read =
        |at: usize| rest.get(8 * at..).and_then(|rest| word(rest).ok()).map_or(0, |(word, _)| word);
    Ok((status, core::array::from_fn(read)))
}

/// The handle in a reply.
pub fn handle_of((_, [index, key]): (Status, [u64; 2])) -> Handle {
    Handle::from_parts(index as u32, key)
}
