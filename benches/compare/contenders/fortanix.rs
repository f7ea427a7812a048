//! Fortanix's `ipc-queue`, which carries the asynchronous calls of Rust's own SGX target.

use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};

use ipc_queue::{Identified, QueueEvent, Receiver, Sender, SynchronizationError, Synchronizer};

use super::wait::Wait;
use crate::pair::End;
use crate::work::{BatchPort, Packet, Port};

/// An event that stays set until someone has waited for it.
#[derive(Default)]
struct Event {
    is_set: Mutex<bool>,
    changed: Condvar,
}

/// The queue leaves sleeping to its user. Ends that spin have no events, and notify nobody.
#[derive(Clone)]
struct Events(Option<Arc<[Event; 2]>>);

impl Synchronizer for Events {
    fn wait(&self, event: QueueEvent) -> Result<(), SynchronizationError> {
        if let Some(events) = &self.0 {
            let Event { is_set, changed } = &events[event as usize];
            *changed.wait_while(is_set.lock().unwrap(), |set| !*set).unwrap() = false;
        }
        Ok(())
    }

    #[inline(always)]
    fn notify(&self, event: QueueEvent) {
        if let Some(events) = &self.0 {
            let Event { is_set, changed } = &events[event as usize];
            *is_set.lock().unwrap() = true;
            changed.notify_one();
        }
    }
}

/// The header goes in the entry's id, so a slot is two words. An id may not be zero: no mid is.
fn encode(packet: Packet) -> Identified<u64> {
    Identified { id: u64::from(packet.from) << 32 | u64::from(packet.mid), data: packet.value }
}

fn decode(entry: Identified<u64>) -> Packet {
    Packet { from: (entry.id >> 32) as u32, mid: entry.id as u32, value: entry.data }
}

pub struct Fortanix {
    sender: Sender<u64, Events>,
    receiver: Receiver<u64, Events>,
    wait: Wait,
}

impl Fortanix {
    pub fn link(capacity: usize, wait: Wait) -> [Self; 2] {
        let events = || Events((wait == Wait::Block).then(Arc::default));
        let (request_sender, request_receiver) = ipc_queue::bounded(capacity, events());
        // Each queue allocates its offsets as a lone word. The allocator's spare small chunks are
        // used up here, so that the two queues' words do not land in one cache line.
        let spacer = Vec::from_iter((0..64_usize).map(Box::new));
        let (reply_sender, reply_receiver) = ipc_queue::bounded(capacity, events());
        drop(std::hint::black_box(spacer));
        let end = |sender, receiver| Self { sender, receiver, wait };
        [end(request_sender, reply_receiver), end(reply_sender, request_receiver)]
    }
}

impl End for Fortanix {}

impl Port for Fortanix {
    #[inline(always)]
    fn send(&mut self, packet: Packet) {
        let entry = encode(packet);
        match self.wait {
            Wait::Block => self.sender.send(entry).expect("the queue closed"),
            spin => spin.until(|| self.sender.try_send(entry).ok()),
        }
    }

    #[inline(always)]
    fn recv(&mut self) -> Packet {
        decode(match self.wait {
            Wait::Block => self.receiver.recv().expect("the queue closed"),
            spin => spin.until(|| self.receiver.try_recv().ok()),
        })
    }
}

impl BatchPort for Fortanix {
    type Outgoing = Identified<u64>;

    fn send_requests(&mut self, numbers: Range<u64>, scratch: &mut Vec<Self::Outgoing>) {
        scratch.extend(numbers.map(Packet::request).map(encode));
        let mut rest = &scratch[..];
        while !rest.is_empty() {
            rest = &rest[self.wait.until(|| self.sender.try_send_multiple(rest).ok())..];
        }
    }

    fn recv_some(&mut self, max: usize, mut each: impl FnMut(Packet)) {
        each(self.recv());
        self.receiver.try_iter().take(max - 1).map(decode).for_each(each);
    }
}
