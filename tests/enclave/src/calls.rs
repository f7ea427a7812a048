//! Each send and receive, in the form that a [`Wait`] names.

use alloc::vec::Vec;
use core::time::Duration;

use fastsgx_trusted::{BatchError, Eid, Error, Message, Mid, Worker};

use crate::traffic::payload;
use crate::{Seen, Wait};

/// A worker whose calls all wait in one way.
pub(crate) struct Caller<'a>(pub &'a mut Worker, pub Wait);

impl Caller<'_> {
    pub fn send(self, to: Eid, mid: Mid, value: u64) -> Result<(), Error> {
        match self.1 {
            Wait::Forever => self.0.send(to, mid, value),
            Wait::Never => self.0.try_send(to, mid, value),
            Wait::Millis(ms) => self.0.send_timeout(to, mid, value, millis(ms)),
        }
    }

    pub fn send_bytes(self, to: Eid, mid: Mid, value: u64, len: usize) -> Result<(), Error> {
        let bytes = &payload(value, len);
        match self.1 {
            Wait::Forever => self.0.send_bytes(to, mid, value, bytes),
            Wait::Never => self.0.try_send_bytes(to, mid, value, bytes),
            Wait::Millis(ms) => self.0.send_bytes_timeout(to, mid, value, bytes, millis(ms)),
        }
    }

    pub fn send_batch(self, to: Eid, batch: &[(Mid, u64)]) -> Result<(), BatchError> {
        match self.1 {
            Wait::Forever => self.0.send_batch(to, batch),
            Wait::Never => self.0.try_send_batch(to, batch),
            Wait::Millis(ms) => self.0.send_batch_timeout(to, batch, millis(ms)),
        }
    }

    pub fn recv(self, from: Option<Eid>, mid: Option<Mid>) -> Result<Vec<Seen>, Error> {
        let message = match self.1 {
            Wait::Forever => Some(self.0.recv(from, mid)?),
            Wait::Never => self.0.try_recv(from, mid)?,
            Wait::Millis(ms) => Some(self.0.recv_timeout(from, mid, millis(ms))?),
        };
        Ok(message.iter().map(Seen::from).collect())
    }

    pub fn recv_batch(
        self,
        from: Option<Eid>,
        mid: Option<Mid>,
        max: usize,
    ) -> Result<Vec<Seen>, Error> {
        let mut out = Vec::new();
        let count = match self.1 {
            Wait::Forever => self.0.recv_batch(from, mid, &mut out, max),
            Wait::Never => self.0.try_recv_batch(from, mid, &mut out, max),
            Wait::Millis(ms) => self.0.recv_batch_timeout(from, mid, &mut out, max, millis(ms)),
        };
        assert_eq!(out.len(), count.unwrap_or(0), "a batch's count is wrong");
        assert!(count? <= max, "a batch exceeds its maximum");
        Ok(out.iter().map(Seen::from).collect())
    }
}

pub(crate) fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

impl From<&Message> for Seen {
    /// Panics unless the buffer holds the [`payload`] of the message's value.
    fn from(message: &Message) -> Self {
        let len = message.buffer.as_ref().map(|buffer| {
            let intact = buffer.to_vec() == payload(message.value, buffer.len());
            assert!(intact, "wrong bytes in {message:?}");
            buffer.len()
        });
        Self { from: message.from, mid: message.mid, value: message.value, len }
    }
}
