//! A tiny runtime: the host's workers send, and one enclave's receive.

use std::sync::Arc;

use crate::domain::Domain;
use crate::layout::{Layout, Limits};
use crate::memory::{Memory, WORD};
use crate::region::{Region, Seat};
use crate::{raw, watch, words, Eid, Worker};

pub(crate) const ENCLAVE: Eid = Eid(1);

/// The limits that a model chooses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) capacity: usize,
    /// Slots in a segment, its link included.
    pub(crate) slots: usize,
    pub(crate) buffers: usize,
}

/// A shape with two buffers.
pub(crate) const fn shape(capacity: usize, slots: usize) -> Shape {
    Shape { capacity, slots, buffers: 2 }
}

pub(crate) struct Rig {
    /// The host's view.
    pub(crate) region: Arc<Region>,
    host: Arc<Domain>,
    enclave: Arc<Domain>,
    seats: u32,
}

impl Rig {
    pub(crate) fn new(shape: Shape) -> Self {
        let limits = Limits {
            enclaves: 1,
            max_workers: 4,
            queue_capacity: shape.capacity,
            segment_slots: shape.slots,
            max_buffer_len: 64,
            buffer_quota: 64 * shape.buffers,
            never_sleep: false,
            pauses_per_micro: 1,
        };
        let layout = Layout::new(limits).unwrap();
        raw::LEN.set(layout.bytes() / WORD);
        words::reset();
        watch::start(&layout, layout.domains.at(ENCLAVE.0));
        let platform = Arc::new(words::Host::default());
        let region = Arc::new(Region::format(Memory, layout, platform.clone()));
        let enclave = Arc::new(Region::attach(Memory, ENCLAVE, platform).unwrap());
        Rig { host: Domain::new(region.clone()).unwrap(), enclave: Domain::new(enclave).unwrap(), region, seats: 0 }
    }

    /// A worker in the next seat, counted from 0.
    fn worker(&mut self, domain: Arc<Domain>) -> Box<Worker> {
        let seat = Seat(self.seats);
        self.seats += 1;
        self.region.prepare_seat(seat);
        Box::new(domain.worker(seat, Box::new(())).unwrap())
    }

    pub(crate) fn sender(&mut self) -> Box<Worker> {
        self.worker(self.host.clone())
    }

    pub(crate) fn receiver(&mut self) -> Box<Worker> {
        self.worker(self.enclave.clone())
    }
}
