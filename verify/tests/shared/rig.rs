//! A tiny runtime: the host's workers send, and the first enclave's receive.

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
    /// Buffers of the largest size class.
    pub(crate) buffers: usize,
    /// The bytes of such a buffer.
    pub(crate) longest: usize,
    pub(crate) enclaves: usize,
}

/// A shape with one enclave, and two buffers of one size class.
pub(crate) const fn shape(capacity: usize, slots: usize) -> Shape {
    Shape { capacity, slots, buffers: 2, longest: 64, enclaves: 1 }
}

pub(crate) struct Rig {
    /// The host's view.
    pub(crate) region: Arc<Region>,
    domains: Vec<Arc<Domain>>,
    seats: u32,
}

impl Rig {
    pub(crate) fn new(shape: Shape) -> Self {
        let limits = Limits {
            enclaves: shape.enclaves,
            max_clients: 0,
            max_workers: 4,
            queue_capacity: shape.capacity,
            segment_slots: shape.slots,
            max_buffer_len: shape.longest,
            buffer_quota: shape.longest * shape.buffers,
            never_sleep: false,
            pauses_per_micro: 1,
        };
        let layout = Layout::new(limits).unwrap();
        raw::LEN.set(layout.bytes() / WORD);
        words::reset();
        watch::start(&layout, layout.domains.at(ENCLAVE.0));
        let platform = Arc::new(words::Host::default());
        let region = Arc::new(Region::format(Memory, layout, platform.clone()));
        let attach = |eid| Arc::new(Region::attach(Memory, Eid(eid), platform.clone()).unwrap());
        let views = [region.clone()].into_iter().chain((1..=shape.enclaves as u32).map(attach));
        Rig { domains: views.map(|view| Domain::new(view).unwrap()).collect(), region, seats: 0 }
    }

    /// A worker in the next seat, counted from 0.
    pub(crate) fn worker(&mut self, eid: Eid) -> Box<Worker> {
        let seat = Seat(self.seats);
        self.seats += 1;
        self.region.prepare_seat(seat);
        Box::new(self.domains[eid.0 as usize].worker(seat, Box::new(())).unwrap())
    }

    pub(crate) fn sender(&mut self) -> Box<Worker> {
        self.worker(Eid::HOST)
    }

    pub(crate) fn receiver(&mut self) -> Box<Worker> {
        self.worker(ENCLAVE)
    }
}
