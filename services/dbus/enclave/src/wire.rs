//! What the enclave and `fastsgx-dbus` say to each other. It may change in any release.
//!
//! The host queues a command, visits the enclave, and reads the events. A command's value is the
//! number of its channel, and the events that follow concern that channel.

use alloc::vec::Vec;

use crate::Kind;

/// The version of all that is in this module.
pub const VERSION: u64 = 1;

/// The most bytes of a [`Plaintext`] before its body.
pub const MAX_PREAMBLE: usize = 8 + 2 * 256;

/// The most bytes of an object path. Every other name has at most 255.
pub const MAX_PATH: usize = 1024;

/// The most bytes that a [`Routing`] adds.
pub const MAX_ROUTING: usize = 6 + MAX_PATH + 1 + 4 * 256 + 4;

/// From the host.
pub mod command {
    use fastsgx_trusted::Mid;

    /// Asks for `event::VERSION`.
    pub const HELLO: Mid = Mid(0);
    /// Starts a handshake with this context, under a number above all earlier ones.
    pub const INITIATE: Mid = Mid(1);
    /// The same for the side that answers.
    pub const RESPOND: Mid = Mid(2);
    /// A `Plaintext` to send, with its `Routing` attached.
    pub const SEAL: Mid = Mid(3);
    /// A frame that has arrived, with its `Routing` attached.
    pub const OPEN: Mid = Mid(4);
    /// Starts a new handshake.
    pub const RESET: Mid = Mid(5);
    /// Closes the channel, and wipes its keys.
    pub const CLOSE: Mid = Mid(6);
    /// Only wipes its keys.
    pub const FORGET: Mid = Mid(7);
}

/// From the enclave.
pub mod event {
    use fastsgx_trusted::Mid;

    /// The value is the enclave's `VERSION`.
    pub const VERSION: Mid = Mid(0);
    /// There is no room for another channel. The value is the limit.
    pub const FULL: Mid = Mid(1);
    /// A control frame to send.
    pub const CONTROL: Mid = Mid(2);
    /// A handshake has ended. The bytes are the peer's identity.
    pub const ESTABLISHED: Mid = Mid(3);
    /// A new handshake has begun, and messages on their way are lost.
    pub const RESETTING: Mid = Mid(4);
    /// The frame for the host's message.
    pub const SEALED: Mid = Mid(5);
    /// A `Plaintext` for the host.
    pub const DELIVERED: Mid = Mid(6);
    /// The frame of the enclave's own answer to a call. The value is its `Kind`.
    pub const ANSWERED: Mid = Mid(7);
    /// The gate has stopped the message.
    pub const STOPPED: Mid = Mid(8);
    /// The channel has ended, and is forgotten. The value is the fault's code.
    pub const ENDED: Mid = Mid(9);
    /// The same, because the gate made a message that is too long. The value is its length.
    pub const OVERSIZED: Mid = Mid(10);
    /// The same, because the heap is used up.
    pub const OUT_OF_MEMORY: Mid = Mid(11);
    /// An answer was not sealed, since the host was given no such call to answer.
    pub const NOT_AWAITED: Mid = Mid(12);

    /// Whether no other event can follow, so that the host need not look.
    pub fn is_last(event: Mid) -> bool {
        matches!(event, SEALED | DELIVERED | ANSWERED)
    }
}

/// D-Bus's flag for a message that wants no reply.
pub const NO_REPLY_EXPECTED: u8 = 1;

/// The header fields that a frame's tag covers. A name that the header lacks is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Routing<'a> {
    pub kind: Kind,
    pub flags: u8,
    /// A call's serial, or that of the call that is answered. Zero for a signal.
    pub call_serial: u32,
    pub sender: &'a str,
    pub destination: &'a str,
    pub path: &'a str,
    pub interface: &'a str,
    pub member: &'a str,
}

impl Kind {
    #[doc(hidden)]
    pub fn from_code(code: u64) -> Option<Self> {
        [Kind::Call, Kind::Reply, Kind::Error, Kind::Signal]
            .into_iter()
            .find(|&kind| kind as u64 == code)
    }
}

impl<'a> Routing<'a> {
    /// The routing of an answer from `sender` to the call that `destination` sent.
    pub fn answer(kind: Kind, call_serial: u32, sender: &'a str, destination: &'a str) -> Self {
        let (flags, [path, interface, member]) = (NO_REPLY_EXPECTED, [""; 3]);
        Routing { kind, flags, call_serial, sender, destination, path, interface, member }
    }

    fn names(&self) -> [&'a str; 5] {
        [self.sender, self.destination, self.path, self.interface, self.member]
    }

    /// What [`attach`](Self::attach) adds.
    pub fn attached_len(&self) -> usize {
        6 + self.names().iter().map(|name| name.len() + 1).sum::<usize>() + 4
    }

    /// Appends the associated data.
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&[self.kind as u8, self.flags]);
        bytes.extend_from_slice(&self.call_serial.to_le_bytes());
        for name in self.names() {
            bytes.extend_from_slice(name.as_bytes());
            bytes.push(0);
        }
    }

    /// Appends the associated data to a payload, and then the payload's length.
    pub fn attach(&self, payload: &mut Vec<u8>) {
        let len = payload.len() as u32;
        payload.reserve_exact(self.attached_len());
        self.encode(payload);
        payload.extend_from_slice(&len.to_le_bytes());
    }

    /// Returns the payload and the associated data.
    pub fn detach(routed: &mut [u8]) -> Option<(&mut [u8], &[u8])> {
        let (both, len) = routed.split_at_mut(routed.len().checked_sub(4)?);
        let len = u32::from_le_bytes(take(&mut &*len)?) as usize;
        let (payload, routing) =
            (both.len().checked_sub(len)? <= MAX_ROUTING).then(|| both.split_at_mut(len))?;
        Some((payload, routing))
    }

    pub fn decode(mut bytes: &'a [u8]) -> Option<Self> {
        let [kind, flags, serial @ ..] = take::<6>(&mut bytes)?;
        let mut names = core::str::from_utf8(bytes).ok()?.split('\0');
        let routing = Routing {
            kind: Kind::from_code(kind.into())?,
            flags,
            call_serial: u32::from_le_bytes(serial),
            sender: names.next()?,
            destination: names.next()?,
            path: names.next()?,
            interface: names.next()?,
            member: names.next()?,
        };
        names.eq([""]).then_some(routing)
    }
}

/// What a frame encrypts.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_debug_implementations)]
pub struct Plaintext<'a> {
    pub call: u64,
    pub error_name: &'a str,
    pub signature: &'a str,
    /// It starts at a multiple of 8 bytes.
    pub body: &'a [u8],
}

impl<'a> Plaintext<'a> {
    /// Returns `None` if a name has over 255 bytes, or if the heap is used up.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(MAX_PREAMBLE + self.body.len()).ok()?;
        bytes.extend_from_slice(&self.call.to_le_bytes());
        for name in [self.error_name, self.signature] {
            bytes.push(name.len().try_into().ok()?);
            bytes.extend_from_slice(name.as_bytes());
        }
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        bytes.extend_from_slice(self.body);
        Some(bytes)
    }

    pub fn decode(whole: &'a [u8]) -> Option<Self> {
        let mut bytes = whole;
        let call = u64::from_le_bytes(take(&mut bytes)?);
        let mut name = || {
            let [len] = take(&mut bytes)?;
            let name = bytes.get(..len.into())?;
            bytes = &bytes[name.len()..];
            core::str::from_utf8(name).ok()
        };
        let (error_name, signature) = (name()?, name()?);
        let body = whole.get((whole.len() - bytes.len()).next_multiple_of(8)..)?;
        Some(Plaintext { call, error_name, signature, body })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let first = bytes.get(..N)?.try_into().ok()?;
    *bytes = &bytes[N..];
    Some(first)
}
