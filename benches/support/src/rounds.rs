//! Contenders taking turns.

use std::time::Duration;

use super::cpus::load_over;
use super::stats::Distribution;

/// How long to measure.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// How long a contender's turn should last.
    pub turn: Duration,
    /// Rounds that only warm up and find how many operations fill a turn.
    pub warm_up_rounds: usize,
    /// Rounds that count.
    pub rounds: usize,
    /// Rounds of one heat, which is a short comparison of a contender's settings.
    pub heat_rounds: usize,
    /// Rounds in which each operation is timed by itself.
    pub sampled_rounds: usize,
    /// How many copies of a contender share its turns, each at its own addresses.
    pub copies: usize,
}

impl Plan {
    pub const FULL: Self = Self {
        turn: Duration::from_millis(2),
        warm_up_rounds: 2,
        rounds: 120,
        heat_rounds: 8,
        sampled_rounds: 20,
        copies: 4,
    };

    /// Enough to run all the code, and not to measure it.
    pub const QUICK: Self = Self {
        turn: Duration::ZERO,
        warm_up_rounds: 0,
        rounds: 1,
        heat_rounds: 1,
        sampled_rounds: 1,
        copies: 1,
    };

    /// Returns the plan for more threads than CPUs, whose turns must outlast several of the scheduler's
    /// slices. It has ten times the turn, and a third of the rounds.
    pub fn for_many_threads(self) -> Self {
        Self { turn: 10 * self.turn, rounds: self.rounds.div_ceil(3), copies: 1, ..self }
    }

    /// How many operations fill a turn, going by the last few.
    fn count_after(&self, turns: &[Turn]) -> u64 {
        const FEWEST: u64 = 32;
        if turns.is_empty() {
            return FEWEST;
        }
        let recent: Distribution = turns.iter().rev().take(5).map(Turn::nanos).collect();
        FEWEST.max((self.turn.as_nanos() as f64 / recent.median()) as u64)
    }
}

/// How often workers stopped spinning.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IdleCounts {
    pub sleeps: u64,
    pub exits: u64,
}

/// The timed part of one contender's turn.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub count: u64,
    pub elapsed: Duration,
    pub idle: IdleCounts,
}

impl Turn {
    pub fn new(count: u64, elapsed: Duration) -> Self {
        Self { count, elapsed, idle: IdleCounts::default() }
    }

    /// The mean time of an operation.
    pub fn nanos(&self) -> f64 {
        self.elapsed.as_nanos() as f64 / self.count as f64
    }
}

/// Something to time. It checks its own results, and uses no CPU between its turns.
pub trait Contender {
    /// Times about `count` operations together.
    fn turn(&mut self, count: u64) -> Turn;

    /// Times `count` operations one by one.
    fn sample(&mut self, count: u64) -> Vec<Duration> {
        (0..count).map(|_| self.turn(1).elapsed).collect()
    }
}

/// One contender's turns, a round each.
#[derive(Clone, Debug, Default)]
pub struct Series(pub Vec<Turn>);

impl Series {
    /// The median over the rounds of an operation's mean time.
    pub fn nanos(&self) -> f64 {
        Distribution::from_iter(self.0.iter().map(Turn::nanos)).median()
    }

    /// This contender's time divided by the other's, round by round.
    pub fn over(&self, other: &Self) -> Distribution {
        let rounds = self.0.iter().zip(&other.0);
        rounds.map(|(a, b)| a.nanos() / b.nanos()).collect()
    }
}

/// Who plays when: each round starts one contender later than the last.
fn schedule(rounds: usize, contenders: usize) -> impl Iterator<Item = usize> {
    (0..rounds).flat_map(move |round| (round..round + contenders).map(move |i| i % contenders))
}

/// Gives each contender a turn in each round, and returns their series in the same order.
pub fn alternate(plan: &Plan, contenders: &mut [&mut dyn Contender]) -> Vec<Series> {
    let mut all = vec![Series::default(); contenders.len()];
    for i in schedule(plan.warm_up_rounds + plan.rounds, contenders.len()) {
        let count = plan.count_after(&all[i].0);
        all[i].0.push(contenders[i].turn(count));
    }
    for series in &mut all {
        series.0.drain(..plan.warm_up_rounds);
    }
    let load = load_over(plan.turn);
    if !plan.turn.is_zero() && load > 0.5 {
        eprintln!("warning: a contender uses CPU between its turns, which slows the others");
    }
    all
}

/// Alternates again, with the clock read around every operation, and returns the nanoseconds.
/// `earlier` is what [`alternate`] gave for the same contenders.
pub fn sample(
    plan: &Plan,
    contenders: &mut [&mut dyn Contender],
    earlier: &[Series],
) -> Vec<Distribution> {
    let mut all = vec![Vec::new(); contenders.len()];
    for i in schedule(plan.sampled_rounds, contenders.len()) {
        all[i].extend(contenders[i].sample(plan.count_after(&earlier[i].0)));
    }
    let nanos = |times: &Vec<Duration>| times.iter().map(|t| t.as_nanos() as f64).collect();
    all.iter().map(nanos).collect()
}
