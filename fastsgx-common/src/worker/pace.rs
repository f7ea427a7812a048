//! How long a worker spins. Times are in microseconds, counted in spin-loop hints.

use crate::layout::Limits;
use crate::platform::Cpu;
use crate::tuning::{MAX_CREDIT, SPIN};

/// Receives in a row, with no send, from which on a worker takes itself to be reading a stream.
const STREAM: u64 = 16;
/// The longest lead that it gives the stream's sender.
const MAX_LEAD: u64 = 2;

/// The most credit of a pool's worker, whose load is expected to pause.
const POOL_CREDIT: u32 = MAX_CREDIT / 32;

/// The fewest requests that are worth waiting for, to take them together.
const SERIES: u32 = 6;

/// What a worker knows of the requests that will come next.
#[derive(Debug, Default)]
pub(super) struct Series {
    /// How many the last caller expected to follow.
    pub(super) followers: u32,
    /// How many are known to be there.
    pub(super) gathered: u32,
}

impl Series {
    #[inline(always)]
    pub(super) fn is_due(&self) -> bool {
        self.followers >= SERIES && self.gathered == 0
    }

    #[inline(always)]
    pub(super) fn take(&mut self, followers: u32) {
        *self = Series { followers, gathered: self.gathered.saturating_sub(1) };
    }
}

/// What one worker has learnt about its traffic.
#[derive(Debug)]
pub(super) struct Pace {
    pauses_per_micro: u32,
    never_sleep: bool,
    spin: u32,
    /// One for each wait that spinning ended, which shows that the peer runs on another core.
    credit: u32,
    /// The worker's tallies when it last began to wait.
    sent: u64,
    received: u64,
    /// What it had received when it last sent or slept.
    received_before_stream: u64,
    /// What it had received when a send last met a sleeper.
    received_at_wake: u64,
    pub(super) series: Series,
}

impl Pace {
    pub(super) fn new(limits: &Limits) -> Self {
        let pauses_per_micro = limits.pauses_per_micro as u32;
        Pace {
            pauses_per_micro,
            never_sleep: limits.never_sleep,
            spin: SPIN,
            credit: 0,
            sent: 0,
            received: 0,
            received_before_stream: 0,
            received_at_wake: 0,
            series: Series::default(),
        }
    }

    /// Spins for about a microsecond or until `done`, and says whether it was done.
    #[inline(always)]
    pub(super) fn spin_until(&self, done: impl Fn() -> bool) -> bool {
        for _ in 0..self.pauses_per_micro {
            if done() {
                return true;
            }
            core::hint::spin_loop();
        }
        false
    }

    /// Like `spin_until`, for half as long.
    #[inline(always)]
    pub(super) fn spin_briefly(&self, done: impl Fn() -> bool) {
        (0..self.pauses_per_micro / 2)
            .take_while(|_| !done())
            .for_each(|_| core::hint::spin_loop());
    }

    /// Whether a wait that has spun for `spun` goes on spinning.
    pub(super) fn may_spin(&mut self, spun: u32, is_pooled: bool) -> bool {
        if self.never_sleep || spun < self.spin {
            return true;
        }
        let left = self.credit.min(if is_pooled { POOL_CREDIT } else { MAX_CREDIT }).checked_sub(1);
        self.credit = left.unwrap_or(0);
        left.is_some()
    }

    #[inline(always)]
    pub(super) fn spinning_paid_off(&mut self) {
        self.credit = (self.credit + 1).min(MAX_CREDIT);
    }

    pub(super) fn slept(&mut self, cpu: Cpu) {
        // On a crowded core, only the microsecond that every receive has remains.
        self.spin = if cpu == Cpu::Crowded { 0 } else { SPIN };
        self.received_before_stream = self.received;
    }

    /// Whether it has received since a send last asked this, as a client or a server does.
    pub(super) fn is_conversing(&mut self, received: u64) -> bool {
        core::mem::replace(&mut self.received_at_wake, received) != received
    }

    /// Begins a wait for a message, and says whether the worker has sent since its last, and so is
    /// likely to answer.
    ///
    /// A receiver that has caught up with a stream would fight the sender for every cache line. So
    /// this lets the sender get ahead first.
    #[inline(always)]
    pub(super) fn begin_wait(&mut self, sent: u64, received: u64) -> bool {
        let has_sent = core::mem::replace(&mut self.sent, sent) != sent;
        self.received = received;
        let stream = received.wrapping_sub(self.received_before_stream).min(MAX_LEAD * 64);
        if has_sent {
            self.received_before_stream = received;
        } else if stream >= STREAM {
            (0..stream as u32 * self.pauses_per_micro / 64).for_each(|_| core::hint::spin_loop());
        }
        has_sent
    }
}
