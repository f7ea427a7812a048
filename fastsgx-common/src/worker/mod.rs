//! A thread's handle for sending and receiving, and the hooks through which it reaches the layers.

mod batch;
mod deadlock;
mod recv;
mod routes;
mod send;
mod standby;
mod wait;

use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::any::Any;
use core::fmt;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::time::Duration;

pub(crate) use recv::Item;
use routes::Routes;
pub(crate) use send::Recipient;
pub(crate) use wait::{Goal, SleeperSet, Timeout};

use crate::domain::{Domain, Round, WorkerState};
use crate::layout::{block, header, Health, WorkerIndex};
use crate::memory::{Memory, Word};
use crate::platform::Platform;
use crate::queue::{Consumer, Filter, Slot};
use crate::region::{Counters, Region, Tally};
use crate::types::{Eid, Error, Offset};
use crate::wake::{Awaited, Pace, SleeperCount};

/// How long a domain's last worker stays at its end while a layer can deliver nothing more.
pub(crate) const LINGER: Duration = Duration::from_secs(1);

/// One thread's handle for sending to any domain, and for receiving its own domain's messages.
///
/// An enclave's start routine is lent one; the host gets them from `initialize` and
/// `Runtime::host_worker`. Each message goes to one worker of its domain, and the messages of one
/// sending worker are received in order.
///
/// ```
/// # use fastsgx_common::{Error, Mid, Worker};
/// const DOUBLED: Mid = Mid(1);
///
/// fn start_routine(worker: &mut Worker) -> Result<(), Error> {
///     loop {
///         let request = worker.recv(None, None)?;
///         worker.send(request.from, DOUBLED, request.value.wrapping_mul(2))?;
///     }
/// }
/// ```
#[repr(align(128))]
pub struct Worker {
    // The first three fields copy what the fast paths need from `domain`.
    pub(crate) memory: Memory,
    pub(crate) eid: Eid,
    pub(crate) base: Offset,
    pub(crate) index: WorkerIndex,
    pub(crate) consumer: Consumer,
    pub(crate) routes: Routes,
    alive: Word,
    state: Word,
    blocked_senders: SleeperCount,
    /// Where its last message went, and so where the next most likely will.
    pub(crate) last_to: Eid,
    pub(crate) sent: Tally,
    pub(crate) received: Tally,
    pub(crate) pace: Pace,
    /// The round in which the deadlock detector has counted the current receive as stuck.
    counted: Option<Round>,
    /// The error that ended a batch which had messages to return. The next receive fails with it.
    unreported: Option<Error>,
    /// Whether it has asked for a plain message, and so may again.
    reads: bool,
    /// Whether the last message had its bytes inline, as the next then probably has.
    expects_inline: bool,
    /// An empty vector, which the next inline bytes go into.
    spare: Vec<u8>,
    pub(crate) layer_state: WorkerState,
    layers: &'static [&'static dyn Layer],
    pub(crate) domain: Arc<Domain>,
    _guard: Box<dyn Any + Send + Sync>,
}

impl Worker {
    pub(crate) fn new(
        domain: Arc<Domain>,
        index: WorkerIndex,
        (layers, layer_state): (&'static [&'static dyn Layer], WorkerState),
        guard: Box<dyn Any + Send + Sync>,
    ) -> Result<Self, Error> {
        let region @ Region { memory, layout, .. } = &*domain.region;
        let routes = Routes::new(region, index)?;
        layers.iter().for_each(|layer| layer.worker_starts(region));
        // A new worker cures the error of an enclave's last one. Looking first spares the cache
        // line, which every send reads, a write.
        let (health, errored) = (region.base + block::HEALTH, Health::Errored as u64);
        if region.is_enclave && memory.load(health, Relaxed) == errored {
            let _ = memory.cas(health, errored, Health::Running as u64);
        }
        let [sent, received] = Tally::resume(region, index);
        domain.workers.fetch_add(1, SeqCst);
        memory.fetch_add(region.base + block::LIVE_WORKERS, 1);
        // SeqCst: pairs with the threads that look for this worker, after which they wake it.
        memory.store(index.entered(), u64::from(region.eid.0) + 1, SeqCst);
        Ok(Worker {
            memory: memory.clone(),
            eid: region.eid,
            base: region.base,
            index,
            consumer: Consumer::new(memory, layout, region.base, index),
            routes,
            alive: memory.keep(header::ALIVE),
            state: memory.keep(index.state()),
            blocked_senders: SleeperCount::new(memory, region.base, Awaited::Room),
            last_to: region.eid,
            sent,
            received,
            pace: Pace::new(&layout.limits),
            counted: None,
            unreported: None,
            reads: false,
            expects_inline: false,
            spare: Vec::new(),
            layer_state,
            layers,
            domain,
            _guard: guard,
        })
    }

    /// Returns the domain that this worker belongs to.
    #[inline]
    pub fn eid(&self) -> Eid {
        self.eid
    }

    /// Returns the bytes that the host gave to `Enclave::startup_bytes`. The host itself has none.
    ///
    /// They were copied into the enclave once, so all its workers see the same. They come from
    /// the host, which can choose them freely.
    pub fn startup_bytes(&self) -> &[u8] {
        &self.domain.startup_bytes
    }

    /// Returns this domain's one value of type `T`, which the first caller makes with `init`.
    ///
    /// The value outlives the workers, and lasts as long as the domain. Unlike a `static`, it is
    /// not shared between two native instances of one enclave. Other callers wait while `init`
    /// runs, so `init` must not ask for a `T` itself. A host worker inherited over `fork` shares nothing.
    ///
    /// ```
    /// # use fastsgx_common::Worker;
    /// use core::sync::atomic::{AtomicU64, Ordering};
    ///
    /// struct Tickets(AtomicU64);
    ///
    /// fn next_ticket(worker: &Worker) -> u64 {
    ///     let tickets = worker.shared(|| Tickets(AtomicU64::new(0)));
    ///     tickets.0.fetch_add(1, Ordering::Relaxed)
    /// }
    /// ```
    pub fn shared<T: Send + Sync + 'static>(&self, init: impl FnOnce() -> T) -> Arc<T> {
        if self.domain.region.is_forked_host() {
            // One of the parent's threads may have held the lock.
            return Arc::new(init());
        }
        self.domain.shared(init)
    }

    /// Returns the counters of any domain.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchEnclave`]; [`Error::PeerGone`] for a client that has left; and
    /// [`Error::Forked`] in a forked child.
    pub fn counters(&self, eid: Eid) -> Result<Counters, Error> {
        self.domain.region.counters(eid)
    }

    /// Gives up the core for `time` at most. It returns earlier if anything wakes this worker, so
    /// call it in a loop that looks at what it waits for.
    pub fn pause(&mut self, time: Duration) {
        if self.region().is_alive() {
            self.region().arm(self.index);
            // A pause has no way to report an error.
            let _ = self.poll_layers(Moment::Sleep { is_first: true, is_receive: true });
            self.region().count(block::SLEEPS);
            self.region().exit().sleep(self.index, Some(time));
        }
    }

    /// Returns this domain's platform.
    #[doc(hidden)]
    pub fn platform(&self) -> Arc<dyn Platform> {
        Arc::clone(&self.region().platform)
    }

    /// Reads the host's clock.
    #[doc(hidden)]
    pub fn now(&self) -> Duration {
        self.region().exit().now()
    }

    #[inline(always)]
    pub(crate) fn region(&self) -> &Region {
        &self.domain.region
    }

    pub(crate) fn poll_layers(&mut self, moment: Moment) -> Result<(), Error> {
        self.layers.iter().try_for_each(|layer| layer.poll(self, moment))
    }

    /// Adds one to [`Counters::discarded`].
    pub(crate) fn count_discarded(&self) {
        self.region().count(block::DISCARDED);
    }

    /// Returns whether this worker was told to stop, or is in a forked child.
    #[inline(always)]
    pub(crate) fn is_stopped(&self) -> bool {
        // SeqCst: pairs with the host's store, which comes before it wakes this worker.
        self.state.load(SeqCst) == header::STOPPED
    }

    fn is_pooled(&self) -> bool {
        self.state.load(Relaxed) >= header::POOLED
    }

    pub(crate) fn is_retiring(&self) -> bool {
        // SeqCst: as in `is_stopped`.
        self.state.load(SeqCst) == header::RETIRING
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if !self.region().is_alive() {
            return;
        }
        self.stop_reading();
        let is_last = self.domain.workers.fetch_sub(1, SeqCst) == 1;
        self.layers.iter().rev().for_each(|layer| layer.worker_ends(self, is_last));
        self.consumer.release(&self.memory);
        self.routes.release(&self.memory);
        self.memory.fetch_add(self.base + block::LIVE_WORKERS, u64::MAX);
        // The workers that remain may all be stuck behind the backlog now.
        if self.domain.has_backlog() {
            self.region().sleepers(self.base, Awaited::Message).wake_all();
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("eid", &self.eid).finish_non_exhaustive()
    }
}

/// A moment at which a worker has time for a layer's deferred work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    /// A receive leaves the fast path.
    Receive,
    /// A `try_` call has found nothing to do.
    NothingToDo,
    /// A wait has spun for `micros`.
    Spin { micros: u32, is_receive: bool },
    /// A wait has armed the worker's futex word, and is about to sleep.
    Sleep { is_first: bool, is_receive: bool },
}

/// A layer above the core. It has no state of its own, but keeps that in the domain and the worker.
/// No fast path calls it.
#[allow(unused_variables)]
pub(crate) trait Layer: Sync {
    /// Runs before the host can see that a new worker exists.
    fn worker_starts(&self, region: &Region) {}

    /// Calls [`Worker::move_to_backlog`] for the slot at the head, if that is of this layer's kind.
    fn pass_over(&self, worker: &mut Worker, slot: Slot) -> Option<Result<bool, Error>> {
        None
    }

    /// Does deferred work. An error ends the wait.
    fn poll(&self, worker: &mut Worker, moment: Moment) -> Result<(), Error>;

    /// Returns the longest that the worker should sleep before it polls again.
    fn longest_sleep(&self, worker: &Worker) -> Option<Duration> {
        None
    }

    /// Discards up to `most` of its entries in the backlog, if no worker receives their kind.
    /// Returns the filter of that kind if so.
    fn discard_unwanted(&self, worker: &mut Worker, most: usize) -> Option<Filter> {
        None
    }

    /// Returns whether the worker has work in progress, and so must not retire.
    fn is_busy(&self, worker: &Worker) -> bool {
        false
    }

    /// Runs when a worker is dropped. `is_last` says whether its domain has no other.
    fn worker_ends(&self, worker: &mut Worker, is_last: bool) {}
}
