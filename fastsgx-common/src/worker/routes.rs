//! A worker's way to each domain.

use alloc::vec::Vec;

use crate::allocator::Stored;
use crate::queue::Producer;
use crate::region::{Region, Seat};
use crate::sleep::{Awaited, SleeperCount};
use crate::{Eid, Error};

#[repr(align(128))]
pub(super) struct Route {
    pub(super) producer: Producer,
    pub(super) sleeping_receivers: SleeperCount,
    /// The buffer that this worker sent there last, and how many messages it had received by then.
    pub(super) last_buffer: Option<Stored>,
    pub(super) received_at_last_buffer: u64,
}

pub(super) struct Routes {
    /// Padded to a power of two. An eid often comes from a message, and so from the host: masking
    /// keeps it inside the table even while the CPU speculates past its check.
    table: Vec<Route>,
    domains: u32,
}

impl Routes {
    pub(super) fn new(region: &Region, seat: Seat) -> Result<Self, Error> {
        let domains = region.layout.domains;
        let route = |base| Route {
            producer: Producer::new(&region.layout, base, seat.0),
            sleeping_receivers: SleeperCount::new(&region.memory, base, Awaited::Message),
            last_buffer: None,
            received_at_last_buffer: 0,
        };
        // The host chooses the number of domains.
        let (mut table, len) = (Vec::new(), domains.count.next_power_of_two());
        table.try_reserve_exact(len as usize).map_err(|_| Error::OutOfMemory)?;
        table.extend((0..len).map(|eid| route(domains.at(eid % domains.count))));
        Ok(Routes { table, domains: domains.count })
    }

    #[inline(always)]
    pub(super) fn has(&self, eid: Eid) -> bool {
        eid.0 < self.domains
    }

    /// The route to a domain that it [`has`](Self::has).
    #[inline(always)]
    pub(super) fn to(&mut self, eid: Eid) -> &mut Route {
        let mask = self.table.len().wrapping_sub(1);
        &mut self.table[eid.0 as usize & mask]
    }

    pub(super) fn all(&mut self) -> impl Iterator<Item = &mut Route> {
        self.table.iter_mut()
    }
}
