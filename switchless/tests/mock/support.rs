//! Settings, and a log of their callbacks.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::Mutex;

use fastsgx_uswitchless::{Event, Kind, RawConfig};
use switchless_common::Counts;

pub const NEVER: u64 = u64::MAX;
pub const KINDS: [Kind; 2] = [Kind::Untrusted, Kind::Trusted];

/// Each callback with the processed and missed counts that it saw, by the address of the counts.
/// A callback gets nothing else that tells whose it is.
type Log = BTreeMap<usize, Vec<(Kind, Event, [u64; 2])>>;
static LOG: Mutex<Log> = Mutex::new(BTreeMap::new());

thread_local!(static IS_WORKER: Cell<bool> = const { Cell::new(false) });

pub fn is_worker() -> bool {
    IS_WORKER.get()
}

extern "C" fn on_event(kind: Kind, event: Event, counts: &Counts) {
    IS_WORKER.set(is_worker() || event == Event::Start);
    let entry = (kind, event, [&counts.processed, &counts.missed].map(|count| count.load(SeqCst)));
    LOG.lock().unwrap().entry(ptr::from_ref(counts) as usize).or_default().push(entry);
}

/// What the callbacks that were shown `counts` saw in them.
pub fn events(counts: &Counts, kind: Kind, event: Event) -> Vec<[u64; 2]> {
    let log = LOG.lock().unwrap();
    let all = log.get(&(ptr::from_ref(counts) as usize)).into_iter().flatten();
    all.filter(|entry| (entry.0, entry.1) == (kind, event)).map(|entry| entry.2).collect()
}

/// Untrusted and trusted workers, and retries before a fall-back and before a sleep.
pub fn config([untrusted, trusted]: [u64; 2], [fallback, sleep]: [u64; 2]) -> RawConfig<u64> {
    RawConfig { callbacks: [Some(on_event); 4], ..raw([0, untrusted, trusted, fallback, sleep]) }
}

pub fn raw<N: Copy>([pool, untrusted, trusted, fallback, sleep]: [N; 5]) -> RawConfig<N> {
    RawConfig {
        pool_qwords: pool,
        untrusted_workers: untrusted,
        trusted_workers: trusted,
        retries_before_fallback: fallback,
        retries_before_sleep: sleep,
        callbacks: [None; 4],
    }
}

/// So many workers of one kind, and none of the other.
pub fn only(kind: Kind, workers: u64) -> [u64; 2] {
    KINDS.map(|each| if each == kind { workers } else { 0 })
}

#[track_caller]
pub fn wait_until(done: impl Fn() -> bool) {
    test_support::eventually("the condition holds", done);
}
