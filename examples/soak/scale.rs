//! The runtime's limits, and the load that goes with them.

use fastsgx_untrusted::{Config, Eid};

use crate::run::LONGEST_RUN;

/// The default limits times a factor.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub factor: usize,
    pub enclaves: usize,
    pub workers: usize,
    pub queue_capacity: usize,
    pub buffer_len: usize,
}

impl Scale {
    /// The runtime allows no more enclaves or workers than this gives.
    pub const LARGEST: u64 = 16;

    pub fn new(factor: usize) -> Self {
        Scale {
            factor,
            enclaves: 64 * factor,
            workers: 256 * factor,
            queue_capacity: 65_536 * factor,
            buffer_len: (1 << 20) * factor,
        }
    }

    /// Sleeps have no bound, so that a lost wake-up can show as a hang.
    pub fn config(&self) -> Config {
        Config::default()
            .max_enclaves(self.enclaves)
            .max_workers(self.workers)
            .queue_capacity(self.queue_capacity)
            .max_buffer_len(self.buffer_len)
            .buffer_quota(16 * self.buffer_len)
            .unbounded_sleep()
    }

    pub fn domains(&self) -> usize {
        self.enclaves + 1
    }

    pub fn eids(&self) -> impl Iterator<Item = Eid> {
        (0..self.domains() as u32).map(Eid)
    }

    /// The runs that circulate. Together they fill half a queue at most, so only a flooded domain
    /// makes a sender wait, and no two can wait for each other.
    pub fn circulating_runs(&self) -> usize {
        self.queue_capacity / 2 / LONGEST_RUN
    }

    /// The runs of a flood that can be under way: more than a queue holds.
    pub fn flood_runs(&self) -> usize {
        2 * self.queue_capacity / LONGEST_RUN
    }

    /// Enough to reach every limit.
    pub fn fewest_messages(&self) -> u64 {
        4 * self.queue_capacity as u64
    }

    /// The messages from one flood to the next.
    pub fn flood_interval(&self) -> u64 {
        64 * self.queue_capacity as u64
    }
}
