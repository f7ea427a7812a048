//! Crates that want random bytes, the time, locks or a number of cores. A sample checks what differs
//! from run to run itself.

use std::time::Duration;

use anyhow::{ensure, Result};
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

crate::samples! {
    "getrandom 0.2" => is_random(|bytes| getrandom_02::getrandom(bytes).is_ok())?,
    "getrandom 0.3" => is_random(|bytes| getrandom::fill(bytes).is_ok())?,
    "getrandom 0.4" => is_random(|bytes| getrandom_04::fill(bytes).is_ok())?,
    "rand" => {
        let fill = |bytes: &mut [u8]| {
            rand::rng().fill(bytes);
            true
        };
        (is_random(fill)?, rand::rngs::StdRng::seed_from_u64(1).random::<[u64; 4]>())
    },
    "uuid" => {
        ensure!(uuid::Uuid::new_v4() != uuid::Uuid::new_v4() && uuid::Uuid::now_v7() < uuid::Uuid::now_v7());
        uuid::Uuid::parse_str("67e55044-10b1-426f-9247-bb680e5fe0c8")?.get_version()
    },
    "ahash" => ahash::AHashSet::from_iter(crate::text().split(' ')).len(),
    "chrono" => {
        let start = chrono::DateTime::parse_from_rfc3339("2024-02-29T12:00:00+01:00")?;
        ensure!(chrono::Utc::now() > start && chrono::Local::now() > start);
        (start + chrono::Days::new(365)).format("%A %e %B %Y").to_string()
    },
    "time" => {
        let start = time::UtcDateTime::from_unix_timestamp(1_700_000_000)?;
        ensure!(time::UtcDateTime::now() > start);
        start
    },
    "log" => {
        log::info!("a line from log");
        (log::log_enabled!(log::Level::Info), log::log_enabled!(log::Level::Trace))
    },
    "tracing" => tracing::info_span!("sample").in_scope(|| {
        tracing::info!(answer = 42, "a line from tracing");
        42
    }),
    "num_cpus" => {
        ensure!(num_cpus::get() >= 1 && num_cpus::get_physical() >= 1);
        std::thread::available_parallelism()?
    },
    "rayon" => (0..100_000_u64).into_par_iter().map(|n| n * n).sum::<u64>(),
    "dashmap" => dashmap::DashMap::<_, _>::from_iter((0..1000).map(|n| (n % 7, n))).remove(&3),
    "once_cell" => *once_cell::sync::Lazy::new(|| 7),
    "parking_lot" => {
        let (lock, never) = (parking_lot::Mutex::new(()), parking_lot::Condvar::new());
        let mut guard = lock.lock();
        let is_held = lock.try_lock_for(MOMENT).is_none();
        (is_held, never.wait_for(&mut guard, MOMENT))
    },
    "crossbeam" => {
        let (sender, receiver) = crossbeam::channel::bounded(1);
        crossbeam::epoch::pin().flush();
        (sender.send(1), sender.send_timeout(2, MOMENT), receiver.recv(), receiver.recv_timeout(MOMENT))
    },
    "tokio" => tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        tokio::spawn(async {
            tokio::time::sleep(MOMENT).await;
            sender.send(7)
        });
        receiver.await
    })?,
}

const MOMENT: Duration = Duration::from_millis(5);

/// Fails unless two fillings differ, and each has every value of a byte.
fn is_random(fill: impl Fn(&mut [u8]) -> bool) -> Result<bool> {
    let (mut first, mut second) = ([0; 16_001], [0; 16_001]);
    ensure!(fill(&mut first) && fill(&mut second) && fill(&mut []) && first != second);
    ensure!((0..=255).all(|byte| first.contains(&byte) && second.contains(&byte)));
    Ok(true)
}
