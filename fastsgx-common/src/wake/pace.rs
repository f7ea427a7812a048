//! How long a worker spins. Times are in microseconds, counted in spin-loop hints.

use core::time::Duration;

use crate::layout::Limits;
use crate::platform::Cpu;
use crate::tuning::{MAX_CREDIT, SPIN, STANDBY_AFTER};

/// After this many receives with no send, a worker takes itself to be reading a stream.
const STREAM: u64 = 16;
/// The longest lead that such a worker gives the stream's sender.
const MAX_LEAD: u64 = 2;

/// The most credit of a pool's worker, whose load is expected to pause.
const POOL_CREDIT: u32 = MAX_CREDIT / 32;

/// What one worker has learnt about its traffic.
#[derive(Debug, Default)]
pub(crate) struct Pace {
    pub(crate) pauses_per_micro: u32,
    never_sleep: bool,
    /// How long every wait spins.
    spin: u32,
    /// How much longer a wait may spin. Each wait that spinning ended adds one, since it shows that
    /// the peer runs on another core.
    credit: u32,
    /// The worker's counts of messages when it last began to wait.
    sent: u64,
    received: u64,
    /// What the worker had received when it last sent or slept.
    received_before_stream: u64,
    /// What the worker had received when one of its sends last met a sleeper.
    received_at_wake: u64,
    /// What the other workers had taken when this one last stood by.
    taken_at_standby: u32,
    /// How many times in a row that was in vain, up to three.
    vain_standbys: u32,
}

impl Pace {
    pub(crate) fn new(limits: &Limits) -> Self {
        let (pauses_per_micro, never_sleep) = (limits.pauses_per_micro as u32, limits.never_sleep);
        Pace { pauses_per_micro, never_sleep, spin: SPIN, ..Pace::default() }
    }

    /// Spins for about a microsecond or until `done`, and returns whether it was done.
    #[inline(always)]
    pub(crate) fn spin_until(&self, done: impl Fn() -> bool) -> bool {
        for _ in 0..self.pauses_per_micro {
            if done() {
                return true;
            }
            core::hint::spin_loop();
        }
        false
    }

    /// Returns whether a wait that has spun for `spun` microseconds goes on spinning. Even a worker
    /// that never sleeps stops if it waits for another domain, and enrols so that this one sees it.
    pub(crate) fn may_spin(&mut self, spun: u32, is_receive: bool, is_pooled: bool) -> bool {
        if self.never_sleep || spun < self.spin {
            return spun < self.spin || is_receive;
        }
        let left = self.credit.min(if is_pooled { POOL_CREDIT } else { MAX_CREDIT }).checked_sub(1);
        self.credit = left.unwrap_or(0);
        left.is_some()
    }

    #[inline(always)]
    pub(crate) fn spinning_paid_off(&mut self) {
        self.credit = (self.credit + 1).min(MAX_CREDIT);
    }

    pub(crate) fn slept(&mut self, cpu: Cpu) {
        // On a crowded core, later waits spin only for the microsecond of the fast path.
        self.spin = if cpu == Cpu::Crowded { 0 } else { SPIN };
        self.received_before_stream = self.received;
    }

    /// Returns whether the other workers have taken enough messages for this one to stand by. A domain
    /// with long jobs loses a nap to each try, so each try that was in vain doubles that number.
    pub(crate) fn may_stand_by(&self, taken: u32) -> bool {
        taken.wrapping_sub(self.taken_at_standby) >= STANDBY_AFTER << self.vain_standbys
    }

    pub(crate) fn stood_by(&mut self, taken: u32, has_paid_off: bool) {
        self.taken_at_standby = taken;
        self.vain_standbys = if has_paid_off { 0 } else { 3.min(self.vain_standbys + 1) };
    }

    /// Returns whether other workers that took this many messages in `time` are faster without this
    /// one. With a core to spare, that is so only for the very shortest jobs.
    pub(crate) fn keeps_up(&self, taken: u32, time: Duration) -> bool {
        let nanos_each = if self.spin < SPIN { 5000 } else { 400 };
        time < Duration::from_nanos(nanos_each * u64::from(taken))
    }

    /// Returns whether the worker has received since a send last asked, as a client or a server has.
    pub(crate) fn is_conversing(&mut self, received: u64) -> bool {
        core::mem::replace(&mut self.received_at_wake, received) != received
    }

    /// Begins a wait for a message. Returns whether the worker has sent since its last wait, and so
    /// is likely to answer this message too.
    ///
    /// A receiver that has caught up with a stream would fight the sender for every cache line. So
    /// this lets the sender get ahead first.
    #[inline(always)]
    pub(crate) fn begin_wait(&mut self, sent: u64, received: u64) -> bool {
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
