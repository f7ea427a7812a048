//! Batch sends and receives.

use test_support::*;

fn values(messages: &[Message]) -> Vec<u64> {
    messages.iter().map(|message| message.value).collect()
}

#[test]
fn a_batch_of_any_length_arrives_whole() {
    for slots in [2, 8, 256] {
        let mut rig = launch(config().segment_slots(slots), []);
        for len in (0..20).chain([254, 255, 256, 1000]) {
            let words = Vec::from_iter((0..len).map(|index| (Mid(index), u64::from(!index))));
            rig.host.send_batch(HOST, &words).unwrap();
            let mut out = Vec::new();
            while rig.host.try_recv_batch(None, None, &mut out, 300).unwrap() > 0 {}
            assert!(out.iter().map(|message| (message.mid, message.value)).eq(words));
        }
    }
}

#[on_every_enclave]
fn a_batch_longer_than_the_queue_goes_through() {
    let (mut rig, [sender]) =
        running(config().queue_capacity(3), Op::SendBatch(HOST, batch(A, 0..500), Forever));
    for value in 0..500 {
        assert_eq!(rig.recv(E1, A).value, value);
    }
    assert_eq!(rig.outcome(&sender), Done);
}

#[test]
fn a_batch_that_does_not_fit_says_how_much_was_sent() {
    for (wait, fault) in [(Never, Fault::Full), (Millis(2), Fault::TimedOut)] {
        let mut rig = launch(config().queue_capacity(5).segment_slots(4), []);
        rig.post(HOST, A, 0..2);
        assert_eq!(rig.perform(&Op::SendBatch(HOST, batch(A, 2..9), wait)), Partial(3, fault));
        assert_eq!(drain(&mut rig.host, None, None), [0, 1, 2, 3, 4]);
    }
}

#[on_every_enclave]
fn a_stopped_batch_says_how_much_was_sent() {
    let mut rig = launch(
        config().queue_capacity(5),
        [script([Op::SendBatch(E2, batch(A, 0..9), Forever)]), ECHO],
    );
    let sender = rig.start_asleep(E1);
    sender.handle.stop();
    assert_eq!(rig.outcome(&sender), Partial(5, Fault::Stopped));
}

#[test]
fn a_batch_error_converts_to_its_cause() {
    let mut rig = launch(config().queue_capacity(1), []);
    let cut = rig.host.try_send_batch(HOST, &batch(A, 0..2)).unwrap_err();
    assert_eq!(Error::from(cut), Error::Full);
}

#[test]
fn an_empty_batch_needs_no_room() {
    let mut rig = launch(config().queue_capacity(1), []);
    rig.post(HOST, A, 0..1);
    for wait in FORMS {
        assert_eq!(rig.perform(&Op::SendBatch(HOST, vec![], wait)), Done);
    }
    assert_eq!(drain(&mut rig.host, None, None), [0]);
}

#[test]
fn a_batch_receive_appends_at_most_max_and_does_not_wait_for_more() {
    let mut rig = launch(config(), []);
    let mut out = Vec::new();
    assert_eq!(rig.host.try_recv_batch(None, None, &mut out, 4), Ok(0));
    rig.post(HOST, A, 0..10);
    while out.len() < 10 {
        let before = out.len();
        let count = rig.host.recv_batch(None, None, &mut out, 4).unwrap();
        assert!((1..=4).contains(&count));
        assert_eq!(out.len(), before + count);
    }
    assert_eq!(values(&out), Vec::from_iter(0..10));
}

#[test]
fn max_may_be_zero_or_huge() {
    let mut rig = launch(config(), []);
    let mut out = Vec::new();
    rig.post(HOST, A, 0..1);
    assert_eq!(rig.host.try_recv_batch(None, None, &mut out, 0), Ok(0));
    assert_eq!(rig.host.recv_batch(None, None, &mut out, usize::MAX), Ok(1));
    assert_eq!(values(&out), [0]);
}

#[test]
fn a_batch_receive_filters_and_carries_buffers() {
    let mut rig = launch(config().segment_slots(4), []);
    for value in (0..20).step_by(2) {
        rig.post_bytes(HOST, A, value..value + 1, 100);
        rig.post(HOST, B, value + 1..value + 2);
    }
    for (mid, first, len) in [(B, 1, None), (A, 0, Some(100))] {
        let mut out = Vec::new();
        while rig.host.try_recv_batch(HOST, mid, &mut out, 3).unwrap() > 0 {}
        assert_eq!(values(&out), Vec::from_iter((first..20).step_by(2)));
        assert!(out.iter().all(|message| Seen::from(message).len == len));
    }
}
