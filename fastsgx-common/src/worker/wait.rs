//! The one loop in which every blocking call waits: spin, enrol, look again, sleep.

use core::time::Duration;

use super::{Moment, Worker};
use crate::layout::block;
use crate::queue::{Filter, Look};
use crate::region::Region;
use crate::types::{Error, Offset};
use crate::wake::{Awaited, FutexWord};

/// Microseconds of spinning before a timeout first reads the clock, so that short waits never do.
const FIRST_CLOCK: u32 = 50;
/// The most microseconds of spinning between two readings of the clock.
const CLOCK_EVERY: u32 = 1000;
/// How long a worker sleeps if it could not enrol, and so will not be woken.
const NAP: Duration = Duration::from_micros(200);

/// How long a call may wait.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Timeout {
    /// Not at all: it is a `try_` call.
    NoWait,
    /// For these nanoseconds, counted from the first reading of the clock.
    After(u64),
    /// Until the clock shows these nanoseconds.
    At(u64),
    Never,
}

impl From<Duration> for Timeout {
    #[inline]
    fn from(timeout: Duration) -> Self {
        timeout.as_nanos().try_into().map_or(Timeout::Never, Timeout::After)
    }
}

impl Timeout {
    #[inline(always)]
    pub(crate) fn may_wait(self) -> bool {
        !matches!(self, Timeout::NoWait | Timeout::After(0))
    }

    /// Returns the error of a send that has found no room in this time.
    pub(crate) fn send_error(self) -> Error {
        match self {
            Timeout::NoWait => Error::Full,
            _ => Error::TimedOut,
        }
    }

    /// Reads the clock if there is a deadline, and returns the time left.
    pub(crate) fn time_left(&mut self, region: &Region) -> Option<Duration> {
        let now = || region.exit().now().as_nanos() as u64;
        Some(Duration::from_nanos(match *self {
            Timeout::NoWait | Timeout::After(0) => 0,
            Timeout::After(nanos) => {
                *self = Timeout::At(now().saturating_add(nanos));
                nanos
            }
            Timeout::At(deadline) => deadline.saturating_sub(now()),
            Timeout::Never => return None,
        }))
    }
}

/// What a worker waits for.
pub(crate) trait Goal: Copy {
    /// Returns whether it may have come. A spinning worker repeats this, so it must be cheap.
    fn has_news(self, worker: &Worker) -> bool;
    /// Registers the worker to be woken when it comes. Returns `false` if that is not possible.
    fn enrol(self, worker: &Worker) -> bool;
    /// Returns the set of sleepers that `enrol` joins, if it joins one.
    fn set(self) -> Option<SleeperSet>;
}

/// The goal of a send or a receive: what one set of sleepers in the block at `base` waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SleeperSet {
    pub(crate) base: Offset,
    pub(crate) awaited: Awaited,
    pub(crate) filter: Filter,
}

impl SleeperSet {
    pub(crate) fn new(base: Offset, awaited: Awaited) -> Self {
        SleeperSet { base, awaited, filter: Filter::ANY }
    }
}

impl Goal for SleeperSet {
    #[inline(always)]
    fn has_news(self, worker: &Worker) -> bool {
        self.awaited == Awaited::Message && worker.consumer.has_news(&worker.memory)
    }

    fn enrol(self, worker: &Worker) -> bool {
        worker.region().sleepers(self.base, self.awaited).enrol(worker.index, self.filter);
        true
    }

    #[inline(always)]
    fn set(self) -> Option<SleeperSet> {
        Some(self)
    }
}

fn micros(time: Duration, most: u32) -> u32 {
    time.as_micros().min(most.into()) as u32
}

impl Worker {
    /// Repeats `attempt` until it returns a value or fails. Returns `None` if the timeout passes.
    #[inline]
    pub(crate) fn wait<T>(
        &mut self,
        goal: impl Goal,
        timeout: &mut Timeout,
        mut attempt: impl FnMut(&mut Self, Look) -> Result<Option<T>, Error>,
    ) -> Result<Option<T>, Error> {
        let base = goal.set().map_or(self.base, |set| set.base);
        self.region().check_damage(base)?;
        let is_try = matches!(timeout, Timeout::NoWait);
        let outcome = match attempt(self, if is_try { Look::Exact } else { Look::Quick }) {
            Ok(Some(value)) => return Ok(Some(value)),
            Ok(None) if is_try => self.poll_layers(Moment::NothingToDo).map(|()| None),
            Ok(None) => {
                let mut was_chosen = false;
                let outcome = self.wait_long(goal, timeout, &mut was_chosen, attempt);
                goal.set().filter(|_| was_chosen).into_iter().for_each(|set| self.wake_next(set));
                outcome
            }
            Err(error) => Err(error),
        };
        self.region().note_damage(base, outcome)
    }

    /// Sets `was_chosen` if a waker has removed this worker from its set of sleepers.
    fn wait_long<T>(
        &mut self,
        goal: impl Goal,
        timeout: &mut Timeout,
        was_chosen: &mut bool,
        mut attempt: impl FnMut(&mut Self, Look) -> Result<Option<T>, Error>,
    ) -> Result<Option<T>, Error> {
        let is_receive = goal.set().is_some_and(|set| set.awaited == Awaited::Message);
        let (mut spun, mut has_slept) = (0u32, false);
        let mut until_clock = match *timeout {
            Timeout::After(nanos) => micros(Duration::from_nanos(nanos), FIRST_CLOCK),
            _ => 0,
        };
        loop {
            // A receive's attempt looks for a stop itself.
            if !is_receive && self.is_stopped() {
                return Err(Error::Stopped);
            }
            self.poll_layers(Moment::Spin { micros: spun, is_receive })?;

            // Reading the clock leaves the enclave, so a spinning worker does that only now and then.
            let spins = self.pace.may_spin(spun, is_receive, self.is_pooled());
            let mut time_left = None;
            if until_clock == 0 || !spins {
                time_left = timeout.time_left(self.region());
                if time_left == Some(Duration::ZERO) {
                    return attempt(self, Look::Exact);
                }
                until_clock = time_left.map_or(u32::MAX, |left| micros(left, CLOCK_EVERY) + 1);
            }

            if spins {
                let has_news = self.pace.spin_until(|| goal.has_news(self));
                (spun, until_clock) = (spun.saturating_add(1), until_clock - 1);
                let found = attempt(self, if has_news { Look::Quick } else { Look::Exact })?;
                if found.is_none() {
                    continue;
                } else if !has_slept {
                    self.pace.spinning_paid_off();
                }
                return Ok(found);
            }

            // The sleeper's steps, which the module `wake` explains. Step 1: arm the futex word.
            self.region().arm(self.index);
            self.poll_layers(Moment::Sleep { is_first: !has_slept, is_receive })?;
            // Step 2: enrol.
            let nap = (!goal.enrol(self)).then_some(NAP);
            // Step 3: look once more.
            let outcome = attempt(self, Look::Exact);
            // Step 4: sleep.
            let was_woken = matches!(outcome, Ok(None)) && !self.is_stopped() && {
                goal.set().into_iter().for_each(|set| self.wake_receiver_for(set));
                let asked = self.layers.iter().filter_map(|layer| layer.longest_sleep(self));
                match asked.chain(time_left).chain(nap).min() {
                    None if is_receive && !self.is_pooled() => self.sleep_or_stand_by(was_chosen),
                    longest => self.sleep(longest),
                }
            };
            if let Some(SleeperSet { base, awaited, .. }) = goal.set() {
                *was_chosen |= !self.region().sleepers(base, awaited).remove(self.index);
            }

            if let Some(value) = outcome? {
                return Ok(Some(value));
            } else if let Some(value) = attempt(self, Look::Quick)? {
                return Ok(Some(value));
            }
            // A sleep that merely ran out is no sign of traffic, so no spin follows it.
            (spun, has_slept, until_clock) = (if was_woken { 0 } else { u32::MAX }, true, 0);
        }
    }

    /// Wakes a receiver of the domain that this worker waits to send to, if that is what `set` is for.
    /// Only a receiver can close a stalled sender's slots, or clear what the backlog holds.
    pub(crate) fn wake_receiver_for(&self, set: SleeperSet) {
        if set.awaited != Awaited::Message {
            self.region().sleepers(set.base, Awaited::Message).wake_one();
        }
    }

    /// Gives up the core, and returns whether another thread ended the sleep. The caller has armed
    /// this worker's futex word. A worker that never sleeps spins on that word instead.
    #[cold]
    pub(crate) fn sleep(&mut self, longest: Option<Duration>) -> bool {
        let (region, word) = (&*self.domain.region, FutexWord::new(&self.memory, self.index));
        if region.layout.limits.never_sleep {
            let micros = micros(longest.unwrap_or(Duration::MAX), CLOCK_EVERY);
            return (0..=micros).any(|_| self.pace.spin_until(|| word.is_woken()));
        }
        region.count(block::SLEEPS);
        self.pace.slept(region.exit().sleep(self.index, longest));
        let was_woken = word.is_woken();
        if was_woken {
            region.count(block::WAKEUPS);
        }
        was_woken
    }

    /// Passes a wake-up on. A worker that a waker chose may have left what it was woken for.
    #[cold]
    pub(crate) fn wake_next(&self, SleeperSet { base, awaited, .. }: SleeperSet) {
        let (sleepers, queue) = (self.region().sleepers(base, awaited), self.region().queue(base));
        let is_left = || match awaited {
            // A standby passes the wake-up on itself, once the workers that are awake fall behind.
            Awaited::Message => {
                !queue.is_drained(&self.memory) && self.standby_filter(base).is_none()
            }
            Awaited::Room => !queue.is_full(&self.memory),
            Awaited::Buffer => false, // A freed buffer wakes all sleepers.
        };
        if sleepers.any(|_| true) && is_left() {
            sleepers.wake_one();
        }
    }
}
