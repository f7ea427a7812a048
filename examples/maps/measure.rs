//! The timed loop.

use std::time::{Duration, Instant};

use maps_driver::{Failure, Operation, Store};

/// One operation in this many is timed by itself, so that reading the clock costs a round little.
pub const SAMPLE_EVERY: usize = 8;

/// The figures of one mix.
pub struct Measurement {
    /// Operations a second in the median round, counted until its last put was applied.
    pub throughput: f64,
    /// `None` if the mix has no gets.
    pub get: Option<Latency>,
    /// `None` if the mix has no puts.
    pub put: Option<Latency>,
}

/// How long an operation held its caller, over all rounds.
#[derive(Clone, Copy)]
pub struct Latency {
    pub p50: Duration,
    pub p99: Duration,
}

impl Latency {
    fn of(mut samples: Vec<Duration>) -> Option<Self> {
        samples.sort_unstable();
        let percentile = |percent: usize| samples.get(samples.len() * percent / 100).copied();
        Some(Self { p50: percentile(50)?, p99: percentile(99)? })
    }
}

/// Runs each plan as a round. There must be at least one.
pub fn rounds(
    store: &mut impl Store,
    plans: impl Iterator<Item = Vec<Operation>>,
) -> Result<Measurement, Failure> {
    let (mut rates, mut gets, mut puts) = (Vec::new(), Vec::new(), Vec::new());
    for plan in plans {
        gets.reserve(plan.len().div_ceil(SAMPLE_EVERY));
        puts.reserve(plan.len().div_ceil(SAMPLE_EVERY));
        let start = Instant::now();
        for (index, operation) in plan.iter().enumerate() {
            let sampled = (index % SAMPLE_EVERY == 0).then(Instant::now);
            operation.run(store)?;
            match sampled {
                Some(began) if operation.is_get() => gets.push(began.elapsed()),
                Some(began) => puts.push(began.elapsed()),
                None => {}
            }
        }
        store.settle()?;
        rates.push(plan.len() as f64 / start.elapsed().as_secs_f64());
    }
    rates.sort_by(f64::total_cmp);
    Ok(Measurement {
        throughput: rates[rates.len() / 2],
        get: Latency::of(gets),
        put: Latency::of(puts),
    })
}
