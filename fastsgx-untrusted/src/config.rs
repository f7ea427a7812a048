//! A runtime's settings and limits.

use std::time::Duration;

use fastsgx_common::internal::{Layout, Limits, OutOfRange};
use rustix::process::Resource;

use crate::{platform, sys, HostError};

/// What a worker does while it has nothing to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Idle {
    /// Spin briefly, then sleep until there is work. Under steady load a worker never sleeps.
    #[default]
    Sleep,
    /// Like `Sleep`, but a worker whose recent waits have been long sleeps at once. This suits a server
    /// whose requests are sparse, and whose clients need the same cores.
    SleepEarly,
    /// Spin forever, and so never leave the enclave. Each worker needs a core of its own.
    Spin,
}

/// A runtime's settings. Memory is reserved for the limits, but costs nothing until it is used.
///
/// ```
/// use fastsgx_untrusted::{Config, Enclave, Idle};
///
/// let config = Config::default().idle(Idle::Spin).queue_capacity(1024);
/// let (runtime, main) = config.initialize([Enclave::native(|_| Ok(()))])?;
/// # Ok::<(), fastsgx_untrusted::HostError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    max_enclaves: usize,
    limits: Limits,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) pool_linger: Duration,
    pub(crate) longest_sleep: Option<Duration>,
    pub(crate) idle: Idle,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            max_enclaves: 64,
            limits: Limits {
                address_budget: Limits::DEFAULT
                    .address_budget
                    .min(sys::soft_limit(Resource::As) / 4),
                ..Limits::DEFAULT
            },
            shutdown_timeout: Duration::from_secs(5),
            pool_linger: Duration::from_secs(1),
            longest_sleep: Some(platform::LONGEST_SLEEP),
            idle: Idle::default(),
        }
    }
}

impl Config {
    /// What idle workers do. The default is [`Idle::Sleep`].
    pub fn idle(mut self, idle: Idle) -> Self {
        (self.idle, self.limits.never_sleep) = (idle, idle == Idle::Spin);
        self
    }

    /// Sets the maximum number of enclaves: 64 by default, and up to 1,024.
    pub fn max_enclaves(mut self, enclaves: usize) -> Self {
        self.max_enclaves = enclaves;
        self
    }

    /// Sets the maximum number of attached clients: 0 by default, and up to 1,023. Each has an
    /// enclave's quotas, unless [`client_quotas`](Self::client_quotas) lowers them. See
    /// [`Runtime::listen`](crate::Runtime::listen).
    pub fn max_clients(mut self, clients: usize) -> Self {
        self.limits.max_clients = clients;
        self
    }

    /// Sets the maximum number of workers, including those of the host and of all clients: 256 by
    /// default, from 1 to 4,096.
    pub fn max_workers(mut self, workers: usize) -> Self {
        self.limits.max_workers = workers;
        self
    }

    /// Sets how many messages can wait for one domain: 65,536 by default, from 1 to 16,777,216.
    pub fn queue_capacity(mut self, messages: usize) -> Self {
        self.limits.queue_capacity = messages;
        self
    }

    /// Sets the maximum length of a buffer: 1 MiB by default, and up to 1 GiB.
    pub fn max_buffer_len(mut self, bytes: usize) -> Self {
        self.limits.max_buffer_len = bytes;
        self
    }

    /// The bytes of buffers that one domain may hold in each size class: 16 MiB by default, and up
    /// to 4 GiB.
    ///
    /// Up to 64 bytes travel with their message, and take no buffer.
    ///
    /// A buffer's class is its length rounded up to a power of two. Each class has
    /// its own quota and at least one buffer, so large messages and small ones never keep each
    /// other out. The default holds 16,384 buffers of 1 KiB, and 16 of 1 MiB.
    pub fn buffer_quota(mut self, bytes: usize) -> Self {
        self.limits.buffer_quota = bytes;
        self
    }

    /// Gives each client a smaller [`queue_capacity`](Self::queue_capacity) and
    /// [`buffer_quota`](Self::buffer_quota) than the host and the enclaves have, so that many
    /// clients need few addresses.
    ///
    /// Up to `messages` workers can send to one client. With more, a send may find its queue full.
    pub fn client_quotas(mut self, messages: usize, buffer_bytes: usize) -> Self {
        self.limits.client_queue_capacity = messages.max(1);
        self.limits.client_buffer_quota = buffer_bytes;
        self
    }

    /// Sets the address space that the region should fit in: 8 GiB by default, or a quarter of
    /// `ulimit -v` if that is less.
    ///
    /// If the budget cannot hold all the quotas of buffers at once, each domain keeps a part of
    /// every size class to itself, and borrows the rest from a pool that all share. While that pool
    /// is empty, a domain is full before its quota. If even that layout does not fit, the region
    /// exceeds the budget.
    pub fn address_budget(mut self, bytes: usize) -> Self {
        self.limits.address_budget = bytes;
        self
    }

    /// How long a shutdown or a restart waits for the workers to return: 5 seconds by default.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.shutdown_timeout = timeout;
        self
    }

    /// How long a [`WorkerPool`](crate::WorkerPool) keeps workers that it does not need: a second by default.
    pub fn pool_linger(mut self, linger: Duration) -> Self {
        self.pool_linger = linger;
        self
    }

    /// For tests: sleeps never end by themselves, so a lost wake-up hangs.
    #[doc(hidden)]
    pub fn unbounded_sleep(mut self) -> Self {
        self.longest_sleep = None;
        self
    }

    /// For tests: the slots in a segment, a power of two from 2 to 1,024.
    #[doc(hidden)]
    pub fn segment_slots(mut self, slots: usize) -> Self {
        self.limits.segment_slots = slots;
        self
    }

    /// Checks the settings, and returns the region's layout for this many enclaves.
    pub(crate) fn layout(&self, enclaves: usize) -> Result<Layout, HostError> {
        let pauses_per_micro = platform::pauses_per_micro();
        let layout = |enclaves| {
            Layout::new(Limits { enclaves, pauses_per_micro, ..self.limits }).map_err(
                |OutOfRange { name, value, limit }| HostError::Limit { name, value, limit },
            )
        };
        let limit = self.max_enclaves;
        layout(limit)?;
        if enclaves > limit {
            return Err(HostError::Limit { name: "max_enclaves", value: enclaves, limit });
        }
        layout(enclaves)
    }
}
