//! The one message that a server sends to a process which has connected.
//!
//! It is three little-endian words: the layout version, a verdict and a number. An admitted process
//! also gets descriptors: of the region, of its [liveness file](super::liveness) and of any shared file.
//! It answers with one byte once it has mapped its liveness file.
//!
//! Any later byte on that socket comes with a new socket, over which a forked child attaches.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use fastsgx_common::internal::VERSION;
use rustix::net::RecvFlags;

use super::sys;
use crate::{Eid, SocketFault};

/// How long each side waits for the other while a client attaches.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const LEN: usize = 24;

/// The verdicts. The number that follows is, in this order: an eid with the count of descriptors
/// above it, zero, the limit, an `errno`.
const ADMITTED: u64 = 0;
const NOT_ADMITTED: u64 = 1;
const TOO_MANY: u64 = 2;
const FAILED: u64 = 3;

pub(super) struct Admission {
    pub(super) eid: Eid,
    pub(super) region: File,
    pub(super) liveness: File,
    pub(super) shared: Option<File>,
}

fn encode(verdict: u64, number: u64) -> Vec<u8> {
    [VERSION, verdict, number].into_iter().flat_map(u64::to_le_bytes).collect()
}

/// `own` holds the client's liveness file, and its shared file if there is one.
pub(super) fn admit(to: &UnixStream, eid: Eid, region: &File, own: &[File]) -> io::Result<()> {
    let files = Vec::from_iter([region].into_iter().chain(own).map(AsFd::as_fd));
    sys::send(to, &encode(ADMITTED, u64::from(eid.0) | (files.len() as u64) << 32), &files)
}

pub(super) fn refuse(to: &UnixStream, fault: &SocketFault) {
    let message = match fault {
        SocketFault::TooManyClients { limit } => encode(TOO_MANY, *limit as u64),
        SocketFault::Os(error) => encode(FAILED, error.raw_os_error().unwrap_or(libc::EIO) as u64),
        _ => encode(NOT_ADMITTED, 0),
    };
    // A process that has gone needs no answer.
    let _ = sys::send(to, &message, &[]);
}

pub(super) fn receive(from: &UnixStream) -> Result<Admission, SocketFault> {
    let mut bytes = [0; LEN];
    let (len, files) =
        sys::receive(from, &mut bytes, RecvFlags::empty()).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionReset => SocketFault::NoAnswer,
            _ => error.into(),
        })?;
    let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|byte| bytes[8 * at + byte]));
    let (version, verdict, number) = (word(0), word(1), word(2));
    if version >> 32 == VERSION >> 32 && version != VERSION {
        return Err(SocketFault::Version { server: version as u32, client: VERSION as u32 });
    }
    // The kernel drops the descriptors for which this process has no room.
    let mut files =
        Some(files).filter(|files| files.len() as u64 == number >> 32).into_iter().flatten();
    match (verdict, files.next().zip(files.next())) {
        _ if version != VERSION || len != LEN => Err(SocketFault::NoAnswer),
        (ADMITTED, Some((region, liveness))) => {
            Ok(Admission { eid: Eid(number as u32), region, liveness, shared: files.next() })
        }
        (ADMITTED, None) => Err(io::Error::from_raw_os_error(libc::EMFILE).into()),
        (NOT_ADMITTED, _) => Err(SocketFault::NotAdmitted),
        (TOO_MANY, _) => Err(SocketFault::TooManyClients { limit: number as usize }),
        (FAILED, _) => {
            let cause = io::Error::from_raw_os_error(number as i32);
            Err(io::Error::other(format!("the server lacks a resource: {cause}")).into())
        }
        _ => Err(SocketFault::NoAnswer),
    }
}
