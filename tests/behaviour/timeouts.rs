//! The `_timeout` forms.

use std::time::{Duration, Instant};

use test_support::*;

#[on_every_enclave]
fn a_call_that_cannot_finish_times_out_and_not_early() {
    for (idle, millis) in [(Idle::Sleep, 0), (Idle::Sleep, 10), (Idle::Spin, 10)] {
        let config = config().idle(idle).queue_capacity(4).buffer_quota(PAGE);
        let mut rig = launch(config, [serving(), ECHO, ECHO]);
        rig.post(E2, A, 0..4);
        rig.post_bytes(E3, A, 0..1, PAGE);
        let worker = rig.start(E1);
        let wait = Millis(millis);
        let calls = each_recv(None, None, wait).into_iter().chain(each_send(E2, wait));
        for op in calls.chain([Op::SendBytes(E3, A, 0, PAGE, wait)]) {
            for in_enclave in [false, true] {
                let start = Instant::now();
                let outcome = if in_enclave { rig.ask(&worker, &op) } else { rig.perform(&op) };
                assert_eq!(outcome, refusal(&op, Fault::TimedOut), "{op:?}");
                assert!(start.elapsed() >= Duration::from_millis(millis), "{op:?}");
            }
        }
        assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 5);
    }
}

#[test]
fn a_zero_timeout_still_does_what_needs_no_wait() {
    let mut rig = launch(config(), []);
    for send in each_send(HOST, Millis(0)) {
        for receive in each_recv(None, None, Millis(0)) {
            assert_eq!(rig.perform(&send), Done);
            assert!(matches!(rig.perform(&receive), Got(taken) if taken.len() == 1));
        }
    }
}

#[on_every_enclave]
fn the_longest_timeout_waits() {
    let mut rig = launch(config().queue_capacity(1), [ECHO]);
    rig.post(E1, A, 0..1);
    let sender = rig.host_asleep(|worker| worker.send_timeout(E1, B, 1, Duration::MAX));
    let receiver = rig.host_asleep(|worker| worker.recv_timeout(E1, A, Duration::MAX));
    rig.runtime.new_worker(E1).unwrap();
    assert_eq!(sender(), Ok(()));
    assert_eq!(receiver().unwrap().value, 1);
}

#[test]
fn a_timeout_outlasts_the_bound_on_a_sleep() {
    let mut rig = launch(Config::default(), []);
    let (start, timeout) = (Instant::now(), Duration::from_millis(1200));
    assert_eq!(rig.host.recv_timeout(None, None, timeout).unwrap_err(), Error::TimedOut);
    assert!(start.elapsed() >= timeout);
}

#[on_every_enclave]
fn messages_that_do_not_match_do_not_put_a_timeout_off() {
    let (mut rig, [worker]) =
        running(config().queue_capacity(1 << 20), Op::Recv(None, Some(B), Millis(20)));
    eventually("the receive times out", || {
        rig.post(E1, A, 0..1);
        rig.counters(HOST).queue_depth > 0
    });
    assert_eq!(rig.outcome(&worker), Failed(Fault::TimedOut));
}
