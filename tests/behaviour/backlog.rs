//! `Backlog`: passed-over messages exhaust the quota, and every live worker's receive matches none.

use test_support::*;

fn small() -> Config {
    config().queue_capacity(8).buffer_quota(2 * PAGE)
}

#[test]
fn nothing_is_dropped_and_a_wider_receive_recovers() {
    let mut rig = launch(small(), []);
    rig.post(HOST, A, 0..8);
    assert_recvs_fail(None, Some(B), Fault::Backlog, |op| rig.perform(op));
    assert_matches!(rig.host.recv(None, B), Err(Error::Backlog { passed_over: 8, .. }));
    assert_eq!(rig.recv(None, None).value, 0);
    rig.post(HOST, B, 8..9);
    assert_eq!(drain(&mut rig.host, None, B), [8]);
    assert_eq!(drain(&mut rig.host, None, None), Vec::from_iter(1..8));
}

#[test]
fn no_backlog_while_a_match_can_still_arrive() {
    let mut rig = launch(small(), []);
    rig.post(HOST, A, 0..7);
    assert_eq!(rig.perform(&Op::Recv(None, Some(B), Millis(2))), Failed(Fault::TimedOut));
    rig.post(HOST, B, 7..8);
    assert_eq!(drain(&mut rig.host, None, B), [7]);
}

#[test]
fn no_backlog_while_another_worker_is_outside_a_receive() {
    let mut rig = launch(small(), []);
    let other = rig.runtime.host_worker().unwrap();
    rig.post(HOST, A, 0..8);
    assert_eq!(rig.perform(&Op::Recv(None, Some(B), Never)), Got(vec![]));
    assert_eq!(rig.perform(&Op::Recv(None, Some(B), Millis(2))), Failed(Fault::TimedOut));
    drop(other);
    assert_eq!(rig.perform(&recv_mid(B)), Failed(Fault::Backlog));
}

#[on_every_enclave]
fn no_backlog_while_another_worker_matches() {
    let program = scripts([vec![recv_mid(B)], vec![Op::Consume(None, Some(Mid(0)))]]);
    let mut rig = launch(config().queue_capacity(1), [program]);
    let [narrow, _consumer] = [E1; 2].map(|eid| rig.start_asleep(eid));
    let words = (0..).filter(|&value| {
        use test_enclave::traffic::{len_of, mid_of};
        mid_of(value) == Mid(0) && len_of(value).is_none()
    });
    for value in words.take(500) {
        rig.host.send_timeout(E1, Mid(0), value, TIMEOUT).unwrap();
    }
    rig.host.send_timeout(E1, B, 1, TIMEOUT).unwrap();
    assert_eq!(rig.outcome(&narrow), got(HOST, B, 1));
}

#[on_every_enclave]
fn the_send_that_exhausts_the_quota_tells_every_sleeping_receiver() {
    for (count, len) in [(8, 8), (2, PAGE)] {
        // Each worker stays live after its receive, so that none is told by another's end.
        let stay = Op::Send(E2, A, 0, Forever);
        let receives = [recv_mid(B), recv_mid(C), Op::RecvBatch(Some(E2), None, 4, Forever)];
        let program = scripts(receives.map(|recv| vec![recv, stay.clone()]));
        let mut rig = launch(small(), [program, ECHO]);
        rig.post(E2, A, 0..8);
        let workers = [E1; 3].map(|eid| rig.start_asleep(eid));
        rig.post_bytes(E1, A, 0..count, len);
        if len == PAGE {
            // A size class counts as used up once it has kept a sender out.
            assert_eq!(rig.host.try_send_bytes(E1, A, 0, &[0; PAGE]), Err(Error::Full));
        }
        for worker in &workers {
            assert_eq!(rig.outcome(worker), Failed(Fault::Backlog));
        }
        assert_eq!(rig.counters(E1).queue_depth, count);
    }
}

#[test]
fn the_last_worker_to_enter_a_receive_completes_the_backlog() {
    let mut rig = launch(small(), []);
    rig.post(HOST, A, 0..8);
    let sleeper = rig.host_asleep(|worker| perform(worker, &recv_mid(B)));
    assert_eq!(rig.perform(&recv_mid(C)), Failed(Fault::Backlog));
    assert_eq!(sleeper(), Failed(Fault::Backlog));
}

#[on_every_enclave]
fn the_end_of_the_only_busy_worker_completes_the_backlog() {
    let wide = Op::RecvBatch(None, None, 1, Forever);
    let program = scripts([vec![Op::BusyUntil(E2, 1)], vec![recv_mid(B), wide]]);
    let mut rig = launch(small(), [program, ECHO]);
    rig.post(E1, A, 0..8);
    rig.start(E1);
    let sleeper = rig.start_asleep(E1);
    assert_eq!(drain(&mut rig.host, E1, None), [], "the receive returned");
    rig.post(E2, A, 0..1);
    assert_eq!(rig.outcome(&sleeper), Failed(Fault::Backlog));
    assert_eq!(rig.outcome(&sleeper), got(HOST, A, 0));
}

#[test]
fn passed_over_and_held_buffers_exhaust_a_size_class() {
    let mut rig = launch(small(), []);
    rig.post_bytes(HOST, A, 0..2, PAGE);
    assert_eq!(drain(&mut rig.host, None, B), [], "no sender has been kept out yet");
    assert_eq!(rig.host.try_send_bytes(HOST, A, 0, &[0; PAGE]), Err(Error::Full));
    assert_recvs_fail(None, Some(B), Fault::Backlog, |op| rig.perform(op));
    let held = rig.recv(None, A);
    assert_recvs_fail(None, Some(B), Fault::Backlog, |op| rig.perform(op));
    drop(held);
    assert_eq!(drain(&mut rig.host, None, B), []);
    assert_eq!(Seen::from(&rig.recv(None, A)).len, Some(PAGE));
}

#[test]
fn held_buffers_alone_are_no_backlog() {
    let mut rig = launch(small(), []);
    rig.post_bytes(HOST, A, 0..2, PAGE);
    let _held = [A; 2].map(|mid| rig.recv(None, mid));
    assert_eq!(drain(&mut rig.host, None, B), []);
}
