//! Enclaves and traffic that several tests use.

use std::ops::Range;
use std::time::Duration;

use test_support::*;

/// Sends each message back as it came.
pub fn echo(worker: &mut Worker) -> Result<(), Error> {
    loop {
        let Message { from, mid, value, buffer, .. } = worker.recv(None, None)?;
        match buffer {
            Some(buffer) => worker.send_bytes(from, mid, value, &buffer.to_vec())?,
            None => worker.send(from, mid, value)?,
        }
    }
}

/// A runtime with one echoing enclave, which has no worker yet.
pub fn try_echoing(config: Config) -> Result<(Runtime, Worker), HostError> {
    config.initialize([Enclave::native(echo)])
}

/// A runtime whose one enclave has answered.
#[track_caller]
pub fn echoing(config: Config) -> (Runtime, Worker) {
    let (runtime, mut host) = try_echoing(config).unwrap();
    runtime.new_worker(E1).unwrap();
    round_trips(&mut host, A, 0..2);
    (runtime, host)
}

/// Every other message of the tests' traffic has bytes. Those of 1 take a buffer, and some others are inline.
pub fn bytes_of(value: u64) -> Option<Vec<u8>> {
    (value % 2 == 1).then(|| payload(value, (value as usize + 96) % 128))
}

#[track_caller]
pub fn assert_intact(message: Message, value: u64) {
    assert_eq!(message.value, value);
    assert_eq!(message.buffer.map(|buffer| buffer.to_vec()), bytes_of(value));
}

pub fn send_one(worker: &mut Worker, to: Eid, mid: Mid, value: u64) -> Result<(), Error> {
    match bytes_of(value) {
        Some(bytes) => worker.send_bytes(to, mid, value, &bytes),
        None => worker.send(to, mid, value),
    }
}

/// Has the first enclave echo one message after another, and checks them.
#[track_caller]
pub fn round_trips(host: &mut Worker, mid: Mid, values: Range<u64>) {
    for value in values {
        send_one(host, E1, mid, value).unwrap();
        assert_intact(host.recv(E1, mid).unwrap(), value);
    }
}

/// Something that a worker can wait for.
#[derive(Clone, Copy, Debug)]
pub enum Want {
    Message,
    Messages,
    Room,
    RoomForBatch,
    RoomForBytes,
    Buffer,
}

impl Want {
    pub const ALL: [Want; 6] = [
        Want::Message,
        Want::Messages,
        Want::Room,
        Want::RoomForBatch,
        Want::RoomForBytes,
        Want::Buffer,
    ];

    /// A runtime in which a host worker must wait for this.
    pub fn deny(self, config: Config) -> (Runtime, Worker) {
        let capacity = if let Want::Buffer = self { 2 } else { 1 };
        let config = config.queue_capacity(capacity).buffer_quota(0);
        let (runtime, mut host) = try_echoing(config).unwrap();
        match self {
            Want::Message | Want::Messages => {}
            Want::Buffer => host.send_bytes(HOST, A, 0, &[0; 65]).unwrap(),
            _ => host.send(HOST, A, 0).unwrap(),
        }
        (runtime, host)
    }

    /// Waits for it, and uses it up.
    pub fn wait(self, worker: &mut Worker, timeout: Option<Duration>) -> Result<(), Error> {
        let out = &mut Vec::new();
        match (self, timeout) {
            (Want::Message, None) => worker.recv(None, None).map(drop),
            (Want::Message, Some(time)) => worker.recv_timeout(None, None, time).map(drop),
            (Want::Messages, None) => worker.recv_batch(None, None, out, 1).map(drop),
            (Want::Messages, Some(time)) => {
                worker.recv_batch_timeout(None, None, out, 1, time).map(drop)
            }
            (Want::Room, None) => worker.send(HOST, A, 0),
            (Want::Room, Some(time)) => worker.send_timeout(HOST, A, 0, time),
            (Want::RoomForBatch, None) => Ok(worker.send_batch(HOST, &[(A, 0)])?),
            (Want::RoomForBatch, Some(time)) => {
                Ok(worker.send_batch_timeout(HOST, &[(A, 0)], time)?)
            }
            (Want::RoomForBytes | Want::Buffer, None) => worker.send_bytes(HOST, A, 0, &[0; 65]),
            (Want::RoomForBytes | Want::Buffer, Some(time)) => {
                worker.send_bytes_timeout(HOST, A, 0, &[0; 65], time)
            }
        }
    }

    /// Lets one wait end.
    pub fn grant(self, host: &mut Worker) {
        match self {
            Want::Message | Want::Messages => host.send(HOST, A, 0).unwrap(),
            _ => drop(host.recv(None, None).unwrap()),
        }
    }
}
