//! When a pool grows and shrinks.
//!
//! It grows when work has waited through a whole tick with no worker asleep, and by as many
//! workers as could take that work, up to double. It does not grow for waits that a wake-up would
//! outlast, or for work so short that workers would only fight over the queue. It shrinks when
//! nothing has had to wait for a while, by the workers that slept all that time, or else by one.

use std::time::Duration;

const BUSY_TICK: Duration = Duration::from_millis(1);
/// With no traffic, ticks double up to this.
const QUIET_TICK: Duration = Duration::from_millis(12);
const SHORTEST_WAIT: Duration = Duration::from_micros(20);
const SHORTEST_WORK: Duration = Duration::from_micros(2);

/// What a pool saw at the end of a tick.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) elapsed: Duration,
    /// What the domain received in that time.
    pub(super) taken: u64,
    pub(super) waiting: u64,
    pub(super) workers: usize,
    pub(super) asleep: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Grow(usize),
    Shrink(usize),
}

#[derive(Debug)]
pub(super) struct Governor {
    linger: Duration,
    pub(super) tick: Duration,
    was_behind: bool,
    /// The time since the last change or sign of too few workers, and the fewest asleep in it.
    calm: Duration,
    fewest_asleep: usize,
}

impl Governor {
    pub(super) fn new(linger: Duration) -> Self {
        Governor {
            linger,
            tick: BUSY_TICK,
            was_behind: false,
            calm: Duration::ZERO,
            fewest_asleep: usize::MAX,
        }
    }

    pub(super) fn decide(&mut self, sample: Sample) -> Option<Change> {
        let Sample { elapsed, taken, waiting, workers, asleep } = sample;
        let is_behind = waiting != 0 && asleep == 0;
        self.tick = if is_behind || taken != 0 { BUSY_TICK } else { QUIET_TICK.min(2 * self.tick) };

        // By Little's law, each of `count` things lasts `elapsed * count / taken`.
        let lasts = |count: u64, least: Duration| {
            elapsed.as_nanos() * u128::from(count) >= least.as_nanos() * u128::from(taken)
        };
        let is_short_handed = std::mem::replace(&mut self.was_behind, is_behind)
            && is_behind
            && lasts(waiting, SHORTEST_WAIT)
            && lasts(workers as u64, SHORTEST_WORK);
        self.calm = self.calm.saturating_add(elapsed);
        self.fewest_asleep = self.fewest_asleep.min(asleep);
        let change = if is_short_handed {
            Change::Grow(workers.min(waiting as usize))
        } else if self.calm >= self.linger {
            Change::Shrink(self.fewest_asleep.max(1))
        } else {
            return None;
        };
        (self.calm, self.fewest_asleep) = (Duration::ZERO, usize::MAX);
        Some(change)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINGER: Duration = Duration::from_millis(10);

    /// The changes in ten ticks of a millisecond.
    fn changes(taken: u64, waiting: u64, workers: usize, asleep: usize) -> Vec<Change> {
        let (mut governor, elapsed) = (Governor::new(LINGER), BUSY_TICK);
        let sample = Sample { elapsed, taken, waiting, workers, asleep };
        (0..10).filter_map(|_| governor.decide(sample)).collect()
    }

    #[test]
    fn work_that_waits_makes_it_grow_from_the_second_tick_on() {
        assert_eq!(changes(10, 30, 2, 0), [Change::Grow(2); 9]);
        assert_eq!(changes(10, 1, 4, 0), [Change::Grow(1); 9]);
        assert_eq!(changes(0, 1, 1, 0), [Change::Grow(1); 9]);
    }

    #[test]
    fn short_waits_and_short_work_do_not() {
        assert_eq!(changes(100, 1, 2, 0), [Change::Shrink(1)]);
        assert_eq!(changes(10_000, 60_000, 2, 0), [Change::Shrink(1)]);
    }

    #[test]
    fn it_sheds_the_workers_that_slept_throughout() {
        assert_eq!(changes(0, 0, 8, 8), [Change::Shrink(8)]);
        // What waits beside a sleeper is something that no worker wants.
        assert_eq!(changes(5, 3, 8, 5), [Change::Shrink(5)]);
    }

    #[test]
    fn ticks_lengthen_in_a_pause_and_shorten_at_once() {
        let mut governor = Governor::new(LINGER);
        let quiet = Sample { elapsed: BUSY_TICK, taken: 0, waiting: 0, workers: 1, asleep: 1 };
        (0..5).for_each(|_| _ = governor.decide(quiet));
        assert_eq!(governor.tick, QUIET_TICK);
        governor.decide(Sample { taken: 1, ..quiet });
        assert_eq!(governor.tick, BUSY_TICK);
    }
}
