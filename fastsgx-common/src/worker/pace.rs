//! How long a worker spins. Times are in microseconds, counted in spin-loop hints.

use crate::layout::Limits;
use crate::platform::Cpu;

/// The spin before a sleep, when no other thread wants the core. It outlasts a wake-up, so two
/// workers that have both slept find back to spinning.
const SPIN: u32 = 60;
/// The spin before a sleep when other threads want the core.
const CROWDED_SPIN: u32 = 1;
/// The most that a busy worker can earn on top. It rides out a peer's interrupt or preemption.
const MAX_CREDIT: u32 = 10_000;
/// Receives in a row, with no send, from which on a worker takes itself to be reading a stream.
const STREAM: u32 = 16;
/// The longest lead that it gives the stream's sender.
const MAX_LEAD: u32 = 2;

/// What one worker has learnt about its traffic.
#[derive(Debug)]
pub(super) struct Pace {
    pauses_per_micro: u32,
    never_sleep: bool,
    spin: u32,
    /// One for each wait that spinning ended, which shows that the peer runs on another core.
    credit: u32,
    /// Messages received since the last send.
    streak: u32,
}

impl Pace {
    pub(super) fn new(limits: &Limits) -> Self {
        let pauses_per_micro = limits.pauses_per_micro as u32;
        Pace { pauses_per_micro, never_sleep: limits.never_sleep, spin: SPIN, credit: 0, streak: 0 }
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

    /// Whether a wait that has spun for `spun` goes on spinning.
    pub(super) fn may_spin(&mut self, spun: u32) -> bool {
        if self.never_sleep || spun < self.spin {
            return true;
        }
        let left = self.credit.checked_sub(1);
        self.credit = left.unwrap_or(0);
        left.is_some()
    }

    #[inline(always)]
    pub(super) fn spinning_paid_off(&mut self) {
        self.credit = (self.credit + 1).min(MAX_CREDIT);
    }

    pub(super) fn slept(&mut self, cpu: Cpu) {
        self.spin = if cpu == Cpu::Crowded { CROWDED_SPIN } else { SPIN };
        self.streak = 0;
    }

    #[inline(always)]
    pub(super) fn received(&mut self, messages: usize) {
        self.streak = self.streak.saturating_add(messages as u32);
    }

    #[inline(always)]
    pub(super) fn sent(&mut self) {
        self.streak = 0;
    }

    /// Whether it has received since it last sent, as a client or a server does.
    #[inline(always)]
    pub(super) fn is_conversing(&self) -> bool {
        self.streak != 0
    }

    /// Whether the next message is likely to be answered at once.
    #[inline(always)]
    pub(super) fn will_answer(&self) -> bool {
        self.streak == 0
    }

    /// A receiver that has caught up with a stream would fight its sender for every cache line.
    /// This lets the sender get ahead first.
    #[inline(always)]
    pub(super) fn give_lead(&self) {
        if self.streak >= STREAM {
            let pauses = (self.streak.min(MAX_LEAD * 64) * self.pauses_per_micro) / 64;
            (0..pauses).for_each(|_| core::hint::spin_loop());
        }
    }
}
