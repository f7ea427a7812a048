//! Senders and receivers that keep accounts, and the audit of those accounts.
//!
//! A message's value is its sender's number times 1,000, plus its position in that sender's order.

use crate::rig::{Rig, ENCLAVE};
use crate::{Error, Message, Mid, Worker};

pub(crate) const MID: Mid = Mid(7);

fn bytes_of(value: u64) -> [u8; 8] {
    (!value).to_le_bytes()
}

pub(crate) struct Sender {
    pub(crate) worker: Box<Worker>,
    first: u64,
    next: u64,
}

impl Sender {
    pub(crate) fn new(rig: &mut Rig, number: u64) -> Self {
        Sender { worker: rig.sender(), first: number * 1000, next: number * 1000 }
    }

    fn count(&mut self, result: Result<(), Error>) -> Result<(), Error> {
        self.next += u64::from(result.is_ok());
        result
    }

    pub(crate) fn word(&mut self) -> Result<(), Error> {
        let result = self.worker.try_send(ENCLAVE, MID, self.next);
        self.count(result)
    }

    pub(crate) fn bytes(&mut self) -> Result<(), Error> {
        let result = self.worker.try_send_bytes(ENCLAVE, MID, self.next, &bytes_of(self.next));
        self.count(result)
    }

    /// Sends bytes that are inline. The models' tuning gives fewer than 32 a buffer.
    pub(crate) fn inline(&mut self) -> Result<(), Error> {
        let bytes = bytes_of(self.next).repeat(4);
        let result = self.worker.try_send_bytes(ENCLAVE, MID, self.next, &bytes);
        self.count(result)
    }

    pub(crate) fn batch(&mut self, len: u64) -> Result<(), Error> {
        let batch = Vec::from_iter((self.next..self.next + len).map(|value| (MID, value)));
        let result = self.worker.try_send_batch(ENCLAVE, &batch);
        self.next += result.map_or_else(|error| error.sent as u64, |()| len);
        Ok(result?)
    }
}

pub(crate) struct Receiver {
    pub(crate) worker: Box<Worker>,
    pub(crate) log: Vec<u64>,
}

/// Checks that a message is whole, and returns its value.
pub(crate) fn inspect(message: &Message) -> u64 {
    assert_eq!((message.from, message.mid), (crate::Eid::HOST, MID), "a message is torn");
    assert!(message.value >= 1000, "a message is torn");
    if let Some(buffer) = &message.buffer {
        let sent = bytes_of(message.value).repeat(if buffer.len() == 8 { 1 } else { 4 });
        assert_eq!(buffer.to_vec(), sent, "a buffer has two owners, or inline bytes are torn");
    }
    message.value
}

impl Receiver {
    pub(crate) fn new(rig: &mut Rig) -> Self {
        Receiver { worker: rig.receiver(), log: Vec::new() }
    }

    pub(crate) fn try_one(&mut self) -> Result<Option<Message>, Error> {
        let message = self.worker.try_recv(None, None)?;
        self.log.extend(message.iter().map(inspect));
        Ok(message)
    }

    /// Returns whether there was a message.
    pub(crate) fn one(&mut self) -> bool {
        self.try_one().unwrap().is_some()
    }

    pub(crate) fn batch(&mut self, max: usize) {
        let mut messages = Vec::new();
        self.worker.try_recv_batch(None, None, &mut messages, max).unwrap();
        self.log.extend(messages.iter().map(inspect));
    }

    pub(crate) fn drain(&mut self) {
        while self.one() {}
    }
}

/// Checks that each message that was sent was received once, and each receiver's in order.
pub(crate) fn audit(senders: &[&Sender], receivers: &[&Receiver]) {
    for Receiver { log, .. } in receivers {
        for sender in senders {
            let own = log.iter().filter(|&value| value / 1000 == sender.first / 1000);
            assert!(own.is_sorted(), "messages were reordered: {log:?}");
        }
    }
    let mut received = Vec::from_iter(receivers.iter().flat_map(|receiver| receiver.log.clone()));
    received.sort_unstable();
    let sent = Vec::from_iter(senders.iter().flat_map(|sender| sender.first..sender.next));
    assert_eq!(received, sent, "messages were lost or doubled");
    assert_eq!(senders[0].worker.counters(ENCLAVE).unwrap().queue_depth, 0, "the quota leaks");
}
