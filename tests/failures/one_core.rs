//! A process that may use only one core, where a worker that spins keeps out the one it waits for.

use std::thread;

use bench_support::cpus::{affinity, Pinned};
use test_support::*;

use crate::fixtures::{echoing, round_trips};
use crate::flood;

/// Keeps this thread, and those that it starts, on one core.
fn keep_to_one_core() -> Pinned {
    let pinned = Pinned::to(&affinity()[..1]);
    assert_eq!(thread::available_parallelism().unwrap().get(), 1);
    pinned
}

#[in_own_process]
fn clients_with_filters_and_several_servers_all_finish() {
    let _pinned = keep_to_one_core();
    let (runtime, _host) = echoing(config());
    runtime.new_worker(E1).unwrap();
    thread::scope(|scope| {
        for mid in [A, B, C] {
            let mut client = runtime.host_worker().unwrap();
            scope.spawn(move || round_trips(&mut client, mid, 0..300));
        }
    });
    assert_eq!(runtime.shutdown().unwrap().unreceived, 0);
}

#[in_own_process]
fn a_flood_in_both_directions_gets_through() {
    let _pinned = keep_to_one_core();
    flood::with_blocking_calls();
}

#[in_own_process]
fn workers_that_never_sleep_still_finish() {
    let _pinned = keep_to_one_core();
    let (runtime, mut host) = echoing(config().idle(Idle::Spin));
    round_trips(&mut host, A, 0..10);
    assert_eq!(runtime.shutdown().unwrap().unreceived, 0);
}
