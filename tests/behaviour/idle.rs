//! A worker spins briefly, then sleeps until something that concerns it happens.
//!
//! Sleeps have no bound here unless a test says so, and a lost wake-up hangs. Wake-ups by a stop,
//! a shutdown or a failure are tested with those.

use std::time::Duration;

use test_support::*;

#[on_every_enclave]
fn a_send_wakes_a_sleeper() {
    for receive in WAITING.into_iter().flat_map(|wait| each_recv(None, None, wait)) {
        for send in each_send(E1, Never) {
            let mut rig = launch(config(), [script([receive.clone()])]);
            let sleeper = rig.start_asleep(E1);
            assert_eq!(rig.perform(&send), Done);
            assert!(matches!(rig.outcome(&sleeper), Got(taken) if taken.len() == 1));
        }
    }
}

#[on_every_enclave]
fn an_enclave_wakes_the_host_and_another_enclave() {
    let mut rig = launch(config(), [serving(), script([recv_mid(A)])]);
    let (sender, sleeper) = (rig.start(E1), rig.start_asleep(E2));
    let host_sleeper = rig.host_asleep(|worker| perform(worker, &recv_mid(A)));
    for to in [HOST, E2] {
        assert_eq!(rig.ask(&sender, &Op::Send(to, A, 1, Forever)), Done);
    }
    assert_eq!(rig.outcome(&sleeper), got(E1, A, 1));
    assert_eq!(host_sleeper(), got(E1, A, 1));
}

#[on_every_enclave]
fn a_send_reaches_the_one_sleeper_whose_filter_matches() {
    let filters = [(None, Some(A)), (Some(HOST), Some(B)), (Some(E2), None)];
    let messages = [(HOST, A), (HOST, B), (E2, C)];
    // Each worker stays live after its receive, so that none is woken by another's end.
    let program = scripts(filters.map(|(from, mid)| vec![Op::Recv(from, mid, Forever), Op::Serve]));
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut rig = launch(config(), [program.clone(), serving()]);
        let sender = rig.start(E2);
        let sleepers = [E1; 3].map(|eid| rig.start_asleep(eid));
        for index in order {
            let (from, mid) = messages[index];
            let send = Op::Send(E1, mid, 9, Never);
            let sent = if from == HOST { rig.perform(&send) } else { rig.ask(&sender, &send) };
            assert_eq!(sent, Done);
            assert_eq!(rig.outcome(&sleepers[index]), got(from, mid, 9));
        }
    }
}

#[on_every_enclave]
fn one_batch_wakes_a_sleeper_for_each_message() {
    for mids in [[A, A, A, A], [A, B, C, A]] {
        let mut rig = launch(config(), [scripts(mids.map(|mid| vec![recv_mid(mid), Op::Serve]))]);
        let sleepers = [E1; 4].map(|eid| rig.start_asleep(eid));
        rig.host.send_batch(E1, &mids.map(|mid| (mid, 0))).unwrap();
        for (sleeper, mid) in sleepers.iter().zip(mids) {
            assert_eq!(rig.outcome(sleeper), got(HOST, mid, 0));
        }
    }
}

#[on_every_enclave]
fn a_wake_up_is_not_lost_with_a_sleeper_that_is_stopped() {
    for stopped in (0..2).cycle().take(20) {
        let mut rig = launch(config(), [script([recv_mid(A)])]);
        let sleepers = [E1; 2].map(|eid| rig.start_asleep(eid));
        sleepers[stopped].handle.stop();
        rig.post(E1, A, 0..1);
        assert_eq!(rig.outcome(&sleepers[1 - stopped]), got(HOST, A, 0));
    }
}

/// Four senders wait on a destination that four of `send` have filled. Its worker then runs `free`.
fn blocked_senders_all_finish(config: Config, send: Op, free: Vec<Op>) {
    let mut rig = launch(config, [script([send.clone(), Op::Serve]), script(free)]);
    for _ in 0..4 {
        assert_eq!(rig.perform(&send), Done);
    }
    let on_host = rig.host_asleep(move |worker| perform(worker, &send));
    let senders = [E1; 3].map(|eid| rig.start_asleep(eid));
    rig.start(E2);
    for sender in &senders {
        assert_eq!(rig.outcome(sender), Done);
    }
    assert_eq!(on_host(), Done);
    assert_eq!(rig.counters(E2).queue_depth, 4);
}

/// Ways to take four messages: singly, at once, and after passing them over.
fn ways_to_free() -> [Vec<Op>; 3] {
    let at_once = Op::RecvBatch(None, None, 4, Forever);
    let pass_over = Op::Recv(None, Some(B), Never);
    [vec![recv_mid(A); 4], vec![at_once.clone()], vec![pass_over, at_once]]
}

#[on_every_enclave]
fn freed_slots_wake_every_blocked_sender() {
    for free in ways_to_free() {
        blocked_senders_all_finish(config().queue_capacity(4), Op::Send(E2, A, 0, Forever), free);
    }
}

#[on_every_enclave]
fn freed_buffers_wake_every_blocked_sender() {
    for free in ways_to_free() {
        let send = Op::SendBytes(E2, A, 0, PAGE, Forever);
        blocked_senders_all_finish(config().buffer_quota(4 * PAGE), send, free);
    }
}

#[on_every_enclave]
fn one_freed_slot_of_many_wakes_a_blocked_sender() {
    let programs =
        [script([Op::Send(E2, A, 0, Forever)]), script([recv_mid(A), Op::BusyUntil(E2, 1000)])];
    let mut rig = launch(config().queue_capacity(1000), programs);
    rig.post(E2, A, 0..1000);
    let sender = rig.start_asleep(E1);
    rig.start(E2);
    assert_eq!(rig.outcome(&sender), Done);
}

#[on_every_enclave]
fn a_dropped_buffer_wakes_the_sender_that_waits_for_its_size_class() {
    let lens = [PAGE, 2 * PAGE, 4 * PAGE];
    let program = scripts(lens.map(|len| vec![Op::SendBytes(HOST, A, 1, len, Forever), Op::Serve]));
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        let mut rig = launch(config().buffer_quota(PAGE), [program.clone()]);
        let mut held = lens.map(|len| {
            rig.post_bytes(HOST, B, 0..1, len);
            rig.recv(HOST, B).buffer
        });
        let _senders = [E1; 3].map(|eid| rig.start_asleep(eid));
        for index in order {
            // A thread with no worker drops the buffer, and no receive follows that could wake.
            let (buffer, sent) = (held[index].take(), rig.counters(E1).sent);
            std::thread::spawn(|| drop(buffer)).join().unwrap();
            rig.await_counters(E1, |now| now.sent >= sent + 2);
            assert_eq!(Seen::from(&rig.recv(E1, A)).len, Some(lens[index]));
        }
    }
}

#[on_every_enclave]
fn no_wake_up_is_lost_on_the_way_to_sleep() {
    let mut rig = with_echo(config());
    // The pauses sweep over the moment at which the worker stops spinning.
    for pause in (0..400).map(|step| Duration::from_nanos(step * step * 10)) {
        let start = std::time::Instant::now();
        while start.elapsed() < pause {}
        rig.ping(E1);
    }
}

#[on_every_enclave]
fn sleeps_end_by_themselves_unless_that_is_turned_off() {
    let [bounded, unbounded] = [Config::default(), config()].map(|config| {
        let mut rig = launch(config, [script([recv_mid(A)])]);
        rig.start_asleep(E1);
        rig
    });
    bounded.await_counters(E1, |now| now.sleeps >= 3);
    assert_eq!(bounded.counters(E1).wakeups, 0);
    assert_eq!(unbounded.counters(E1).sleeps, 1);
}

#[on_every_enclave]
fn a_worker_that_always_has_work_never_leaves_its_enclave() {
    let mut rig = launch(config(), [script([Op::Echo(Some(E2))]), ECHO]);
    rig.post(E1, A, 0..20_000);
    rig.runtime.new_worker(E1).unwrap();
    rig.await_counters(E1, |now| now.sleeps > 0);
    let now = rig.counters(E1);
    assert_eq!((now.received, now.sleeps), (20_000, 1));
    assert!(now.exits <= 1, "only the final sleep exits: {now:?}");
}

#[on_every_enclave]
fn a_spinning_worker_never_leaves_its_enclave() {
    let mut rig = with_echo(config().idle(Idle::Spin).queue_capacity(1));
    for _ in 0..3 {
        // The worker waits for a message, then for room for its second reply.
        std::thread::sleep(Duration::from_millis(10));
        rig.host.send_batch(E1, &batch(A, 0..2)).unwrap();
        std::thread::sleep(Duration::from_millis(10));
        assert_eq!([A; 2].map(|mid| rig.recv(E1, mid).value), [1, 2]);
    }
    for now in [HOST, E1].map(|eid| rig.counters(eid)) {
        assert_eq!((now.sleeps, now.wakeups, now.exits), (0, 0, 0));
    }
}

/// A flood of short jobs lets a spare worker stand by. Then each worker gets a job that ends only once
/// all have one.
#[on_native_enclaves("its workers share a barrier")]
fn spare_workers_take_over_when_short_jobs_turn_long() {
    let _ = Kind::current();
    let barrier = std::sync::Barrier::new(4);
    let enclave = Enclave::native(move |worker| loop {
        if worker.recv(None, None)?.mid == B {
            barrier.wait();
            worker.send(HOST, B, 0)?;
        }
    });
    let (runtime, mut host) = config().initialize([enclave]).unwrap();
    (0..4).for_each(|_| drop(runtime.new_worker(E1).unwrap()));
    for _ in 0..20 {
        (0..20_000).for_each(|_| host.send(E1, A, 0).unwrap());
        (0..4).for_each(|_| host.send(E1, B, 0).unwrap());
        (0..4).for_each(|_| drop(host.recv_timeout(E1, B, TIMEOUT).unwrap()));
    }
}
