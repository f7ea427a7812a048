//! The counters of a domain.

use test_support::*;

fn traffic(rig: &Rig, eid: Eid) -> [u64; 3] {
    let now = rig.counters(eid);
    [now.sent, now.received, now.queue_depth]
}

#[on_every_enclave]
fn counters_start_at_zero() {
    let rig = launch(config(), [ECHO]);
    for eid in [HOST, E1] {
        let now = rig.counters(eid);
        assert_eq!(traffic(&rig, eid), [0; 3]);
        assert_eq!([now.sleeps, now.wakeups, now.exits], [0; 3]);
    }
}

#[on_every_enclave]
fn each_message_counts_once_and_a_refused_one_not_at_all() {
    let mut rig = launch(config().queue_capacity(6).segment_slots(2), [ECHO]);
    rig.post(E1, A, 0..1);
    rig.post_bytes(E1, A, 1..3, PAGE);
    rig.host.try_send_batch(E1, &batch(A, 3..9)).unwrap_err();
    rig.host.try_send(E1, A, 9).unwrap_err();
    rig.host.try_send(E2, A, 9).unwrap_err();
    assert_eq!([HOST, E1].map(|eid| traffic(&rig, eid)), [[6, 0, 0], [0, 0, 6]]);

    let worker = rig.runtime.new_worker(E1).unwrap();
    let mut out = Vec::new();
    while out.len() < 4 {
        let max = 4 - out.len();
        rig.host.recv_batch(E1, A, &mut out, max).unwrap();
    }
    rig.await_counters(E1, |now| now.received == 6);
    stop_and_join(worker);
    assert_eq!([HOST, E1].map(|eid| traffic(&rig, eid)), [[6, 4, 2], [6, 6, 0]]);
}

#[test]
fn a_passed_over_message_is_queued_and_not_received() {
    let mut rig = launch(config(), []);
    rig.post(HOST, A, 0..3);
    rig.post(HOST, B, 3..4);
    rig.recv(None, B);
    assert_eq!(traffic(&rig, HOST), [4, 1, 3]);
    rig.recv(None, A);
    assert_eq!(traffic(&rig, HOST), [4, 2, 2]);
}

#[on_every_enclave]
fn counts_stay_with_their_domain_when_a_worker_index_is_reused() {
    let mut rig = launch(config().max_workers(2), [script([]), script([])]);
    for round in 1..=3 {
        for eid in [E1, E2] {
            rig.start(eid).handle.join().unwrap();
        }
        rig.runtime.host_worker().unwrap().send(E1, A, 0).unwrap();
        let counts = [HOST, E1, E2].map(|eid| traffic(&rig, eid));
        assert_eq!(counts, [[round, 2 * round, 0], [round, 0, round], [round, 0, 0]]);
    }
}

#[on_every_enclave]
fn sleeps_wake_ups_and_exits_are_counted() {
    let mut rig = with_echo(config());
    rig.await_counters(E1, |now| now.sleeps == 1 && now.exits >= 1);
    assert_eq!(rig.counters(E1).wakeups, 0);
    let receiver = rig.host_asleep(|worker| worker.recv(E1, A));
    rig.post(E1, A, 0..1);
    receiver().unwrap();
    // Waking the host is a third exit only if the host has reached the kernel by then.
    rig.await_counters(E1, |now| {
        (now.sleeps, now.wakeups) == (2, 1) && (2..=3).contains(&now.exits)
    });
    let host = rig.counters(HOST);
    assert_eq!((host.sleeps, host.wakeups, host.exits), (1, 1, 0));
}

#[on_every_enclave]
fn a_worker_reads_the_counters_of_any_domain() {
    let mut rig = launch(config(), [serving(), ECHO]);
    let worker = rig.start(E1);
    rig.post(E2, A, 0..5);
    assert_eq!(rig.ask(&worker, &Op::Counters(E2)), Numbers(vec![0, 0, 5]));
    assert_eq!(rig.ask(&worker, &Op::Counters(E1)), Numbers(vec![2, 2, 0]));
    assert_eq!(rig.perform(&Op::Counters(HOST)), Numbers(vec![7, 3, 0]));
    assert_eq!(rig.ask(&worker, &Op::Counters(E3)), Failed(Fault::NoSuchEnclave(E3)));
    assert_eq!(rig.runtime.counters(E3).unwrap_err(), Error::NoSuchEnclave(E3));
}
