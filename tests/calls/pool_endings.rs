//! How a pool starts, replaces workers and ends.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::fixtures::*;

#[track_caller]
fn assert_serves(rig: &mut Rig, eid: Eid) {
    assert_eq!(ValuesClient(eid).add(1, 2).call(&mut rig.host), Ok(3));
}

#[on_every_enclave]
fn a_bad_range_or_eid_is_refused() {
    let rig = launch(config().max_workers(3), [ECHO]);
    let runtime = &rig.runtime;
    for (range, words) in
        [(0..=4, ["minimum", "at least 1"]), (RangeInclusive::new(3, 2), ["maximum", "at least 3"])]
    {
        for refused in
            [runtime.new_pool(E1, range.clone()), runtime.spawn_host_pool(range, |_| Ok(()))]
        {
            assert_matches!(refused, Err(HostError::Limit { .. }));
            assert_mentions(refused.unwrap_err(), &words);
        }
    }
    for eid in [HOST, E2] {
        let error = runtime.new_pool(eid, 1..=1).unwrap_err();
        assert_matches!(error, HostError::Runtime(Error::NoSuchEnclave(it)) if it == eid);
    }
    // A pool that cannot have its minimum gives back the workers that it got.
    assert_matches!(runtime.new_pool(E1, 3..=3), Err(HostError::TooManyWorkers { .. }));
    assert_eq!(runtime.new_pool(E1, 2..=usize::MAX).unwrap().size(), 2);
}

#[on_every_enclave]
fn workers_that_end_are_replaced_and_join_gives_the_first_failure() {
    let lives = [vec![], vec![Op::Fail(7)], vec![Op::Fail(8)], vec![Op::Dispatch]];
    let mut rig = launch(config(), [scripts(lives.clone())]);
    let pool = rig.runtime.new_pool(E1, 1..=1).unwrap();
    // Each worker reports that it has started.
    eventually("the last has started", || rig.counters(HOST).queue_depth == lives.len() as u64);
    assert_serves(&mut rig, E1);
    assert_eq!(pool.size(), 1);
    pool.stop();
    assert_matches!(pool.join(), Err(HostError::Returned { error: Error::App(7), .. }));
}

#[on_every_enclave]
fn a_panic_ends_the_pool() {
    let mut rig = launch(config(), [script([Op::Dispatch])]);
    let pool = rig.runtime.new_pool(E1, 3..=4).unwrap();
    BrokerClient(E1).panic().notify(&mut rig.host).unwrap();
    let error = pool.join().unwrap_err();
    assert_matches!(error, HostError::Panicked { .. });
    assert_mentions(error, &[test_enclave::PANIC_TEXT]);
    assert_matches!(rig.runtime.new_pool(E1, 1..=1), Err(HostError::Runtime(Error::PeerGone(E1))));
}

#[test]
fn a_host_pool_replaces_a_worker_that_panics() {
    static IS_REPLACED: AtomicBool = AtomicBool::new(false);
    let mut rig = Rig::new(config(), []).unwrap();
    let pool = rig.runtime.spawn_host_pool(1..=1, |worker| {
        assert!(IS_REPLACED.swap(true, SeqCst), "the first one panics");
        serve(worker)
    });
    // Until then, calls fail with `PeerGone`.
    eventually("it is replaced", || {
        ValuesClient(HOST).add(1, 2).call(&mut rig.host) != Err(Error::PeerGone(HOST))
    });
    assert_serves(&mut rig, HOST);
    drop(rig);
    assert_mentions(pool.unwrap().join().unwrap_err(), &["the first one panics"]);
}

#[on_every_enclave]
fn stop_ends_it_and_leaves_requests_for_other_workers() {
    let mut rig = launch(config(), [script([Op::Dispatch])]);
    let pool = rig.runtime.new_pool(E1, 2..=4).unwrap();
    assert_serves(&mut rig, E1);
    pool.stop();
    let call = ValuesClient(E1).add(3, 4).start(&mut rig.host).unwrap();
    eventually("its workers have ended", || pool.size() == 0);
    std::thread::sleep(3 * A_WHILE);
    assert!(pool.size() == 0 && !call.is_ready());
    pool.join().unwrap();
    rig.runtime.new_worker(E1).unwrap();
    assert_eq!(call.collect(&mut rig.host), Ok(7));
}

#[on_every_enclave]
fn shutdown_ends_it_after_its_workers_have_drained_the_queue() {
    let mut rig = launch(config(), [script([Op::Dispatch])]);
    let pool = rig.runtime.new_pool(E1, 2..=4).unwrap();
    let joiner = std::thread::spawn(|| pool.join());
    (0..2000).for_each(|_| ValuesClient(E1).nothing().notify(&mut rig.host).unwrap());
    assert!(!joiner.is_finished());
    rig.runtime.shutdown().unwrap();
    joiner.join().unwrap().unwrap();
    assert_eq!(rig.host.counters(E1).unwrap().received, 2000);
}

#[on_every_enclave]
fn a_pool_that_was_dropped_goes_on() {
    let mut rig = launch(config(), [scripts([vec![], vec![Op::Dispatch]])]);
    drop(rig.runtime.new_pool(E1, 1..=2).unwrap());
    assert_serves(&mut rig, E1);
}
