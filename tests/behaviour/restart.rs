//! A restart gives an eid a fresh instance, which nothing meant for the old one reaches.

use std::sync::{mpsc, Arc, Mutex};
use std::time::Duration;

use futures::executor::block_on;
use futures::FutureExt;
use test_support::*;

fn is_gone(error: HostError) -> bool {
    matches!(error, HostError::Runtime(Error::PeerGone(E1)))
}

#[on_every_enclave]
fn an_enclave_that_has_panicked_runs_again_with_fresh_state() {
    let mut rig = launch(config(), [serving()]);
    for _ in 0..2 * TCS_NUM {
        let worker = rig.start(E1);
        assert_eq!(rig.ask(&worker, &Op::Add(5)), Numbers(vec![5]));
        rig.tell(&worker, &Op::Panic);
        panic_text(worker.handle);
        assert_failed(&mut rig, E1);
        rig.restart(E1);
        assert_eq!(rig.counters(E1), Counters::default());
    }
    rig.runtime.shutdown().unwrap();
}

#[on_every_enclave]
fn what_waited_for_the_old_instance_is_discarded_and_its_quotas_come_back() {
    let mut rig = launch(config().queue_capacity(8).buffer_quota(2 * PAGE), [serving()]);
    for _ in 0..3 {
        let old = rig.start(E1);
        // It keeps one buffer in a request, one in its backlog, and leaves messages in its queue.
        let call = rig.host.start_call(E1, A, &payload(PAGE as u64, PAGE)).unwrap();
        assert_eq!(rig.ask(&old, &TAKE), Asked(HOST, A, PAGE));
        rig.post_bytes(E1, B, 0..1, PAGE);
        rig.tell(&old, &Op::Panic);
        let _ = rig.host.try_send_batch(E1, &batch(B, 0..4));
        rig.restart(E1);
        // Only now does the caller look, when the enclave is well again.
        assert_eq!(rig.host.collect(call).unwrap_err(), Error::PeerGone(E1));
    }
    rig.post_bytes(E1, A, 0..2, PAGE);
    rig.post(E1, A, 2..8);
    assert_eq!(rig.host.try_send(E1, A, 8), Err(Error::Full));
    assert_eq!(rig.counters(E1).queue_depth, 8);
}

#[on_every_enclave]
fn whatever_waits_for_the_old_instance_gives_peer_gone() {
    let mut rig = launch(config().queue_capacity(2).buffer_quota(PAGE), [serving()]);
    rig.post_bytes(E1, A, 0..1, PAGE);
    let call = rig.host.start_call(E1, A, &[]).unwrap();
    let ops = each_send(E1, Forever).into_iter().chain(each_recv(Some(E1), Some(A), Forever));
    let wait = |op: Op| (op.clone(), rig.host_asleep(move |worker| perform(worker, &op)));
    let waits = Vec::from_iter(ops.map(wait));
    let collected = rig.host_asleep(|worker| worker.collect(call).map(drop));
    let tasks = rig.runtime.async_worker().unwrap();
    let (mut sending, mut receiving) =
        (Box::pin(tasks.send(E1, A, 0)), Box::pin(tasks.recv(E1, A)));
    assert!((&mut sending).now_or_never().is_none() && (&mut receiving).now_or_never().is_none());

    rig.restart(E1);
    for (op, outcome) in waits {
        assert_eq!(outcome(), refusal(&op, Fault::PeerGone(E1)), "{op:?}");
    }
    let gone = Err(Error::PeerGone(E1));
    assert_eq!([collected(), block_on(sending), block_on(receiving).map(drop)], [gone; 3]);
    assert_eq!(rig.counters(E1).queue_depth, 0);
}

#[on_every_enclave]
fn no_reply_to_the_old_instance_reaches_the_new_one() {
    let (mut rig, [old]) = serving_enclaves(config().buffer_quota(PAGE));
    for len in [1, 2] {
        assert_eq!(rig.ask(&old, &Op::StartCall(HOST, A, len, Never)), Done);
    }
    let taken = rig.host.recv_request(E1, A).unwrap();
    rig.restart(E1);
    old.handle.join().unwrap();

    let new = rig.start(E1);
    assert_eq!(rig.ask(&new, &Op::StartCall(HOST, A, 3, Never)), Done);
    assert_eq!(rig.host.reply(taken, &[0; PAGE]), Ok(false));
    let request = rig.host.recv_request(E1, A).unwrap();
    assert_eq!(request.payload.len(), 3, "the old instance's request was run");
    assert_eq!(rig.host.reply(request, &payload(PAGE as u64, PAGE)), Ok(true));
    assert_eq!(rig.ask(&new, &Op::Collect(0, Forever)), Answered(PAGE));
}

#[on_every_enclave]
fn the_old_instances_pools_and_visitors_end_with_it() {
    let mut rig = launch(config(), [ECHO]);
    let pool = rig.runtime.new_pool(E1, 2..=2).unwrap();
    let mut visitor = rig.runtime.visitor(E1).unwrap();
    rig.restart(E1);
    pool.join().unwrap();
    assert!(is_gone(visitor.visit().unwrap_err()));
    rig.post(E1, A, 0..1);
    assert_eq!(rig.counters(E1).queue_depth, 1);
    let _pool = rig.runtime.new_pool(E1, 1..=2).unwrap();
    assert_eq!(rig.recv(E1, A).value, 1);
}

#[on_every_enclave]
fn other_enclaves_and_busy_senders_are_not_harmed() {
    let mut rig =
        launch(config().buffer_quota(4 * PAGE), [script([Op::Consume(None, None)]), ECHO]);
    rig.runtime.new_worker(E2).unwrap();
    let sending = |worker: &mut Worker| {
        for value in 0.. {
            match worker.send_bytes(E1, A, value, &payload(value, PAGE)) {
                Ok(()) | Err(Error::PeerGone(E1)) => drop(worker.try_recv(None, B)?),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    };
    let sender = rig.runtime.spawn_host_worker(sending).unwrap();
    for _ in 0..20 {
        rig.runtime.restart(E1).unwrap();
        rig.ping(E2);
    }
    stop_and_join(sender);
    rig.runtime.restart(E1).unwrap();
    rig.post_bytes(E1, A, 0..4, PAGE);
}

#[test]
fn a_restart_that_a_worker_holds_up_can_be_tried_again() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let stubborn = Enclave::native(move |_| Ok(_ = released.lock().unwrap().recv()));
    let config = config().shutdown_timeout(Duration::from_millis(20));
    let mut rig = Rig::new(config, [stubborn]).unwrap();
    let worker = rig.runtime.new_worker(E1).unwrap();
    let error = rig.runtime.restart(E1).unwrap_err();
    assert_matches!(&error, HostError::Stuck { workers, .. } if *workers == [worker.id()]);
    assert_failed(&mut rig, E1);
    drop(release);
    worker.join().unwrap();
    rig.runtime.restart(E1).unwrap();
    rig.runtime.new_worker(E1).unwrap().join().unwrap();
}

#[test]
fn only_an_enclave_can_be_restarted() {
    let rig = Rig::new(config(), []).unwrap();
    for eid in [HOST, E1] {
        let error = rig.runtime.restart(eid).unwrap_err();
        assert_matches!(error, HostError::Runtime(Error::NoSuchEnclave(named)) if named == eid);
    }
}

#[test]
fn a_buffer_that_outlives_a_native_instance_leaves_the_next_alone() {
    let kept = Arc::new(Mutex::new(Vec::new()));
    let shelf = Arc::clone(&kept);
    let keeper = Enclave::native(move |worker| {
        let buffer = worker.recv(None, None)?.buffer;
        shelf.lock().unwrap().extend(buffer);
        Ok(())
    });
    let mut rig = Rig::new(config().buffer_quota(PAGE), [keeper]).unwrap();
    rig.post_bytes(E1, A, 0..1, PAGE);
    rig.runtime.new_worker(E1).unwrap().join().unwrap();
    rig.restart(E1);
    rig.post_bytes(E1, A, 1..2, PAGE);
    let old = kept.lock().unwrap().remove(0);
    assert_eq!((old.copy_to(&mut [0; PAGE]), old.to_vec()), (Err(Error::Stopped), vec![]));
    drop(old);
    assert_eq!(rig.host.try_send_bytes(E1, A, 2, &[0; PAGE]), Err(Error::Full));
}

#[test]
fn a_visitor_of_the_old_instance_does_not_count_as_a_worker_of_the_new_one() {
    let mut rig = Rig::new(config(), [Enclave::native(|_| Err(Error::App(1)))]).unwrap();
    let _old = rig.runtime.visitor(E1).unwrap();
    rig.restart(E1);
    assert_eq!(exit_code(rig.runtime.new_worker(E1).unwrap()), 1);
    assert_eq!(rig.host.recv(E1, None).unwrap_err(), Error::PeerGone(E1));
}
