//! `send` waits and `try_send` fails with `Full`. Slots and buffers count against their destination.

use test_support::*;

#[test]
fn the_capacity_is_exact_at_every_position() {
    for (capacity, slots) in [(1, 2), (1, 256), (2, 2), (3, 4), (7, 4), (255, 256), (300, 256)] {
        let mut rig = launch(config().queue_capacity(capacity).segment_slots(slots), []);
        let capacity = capacity as u64;
        rig.post(HOST, A, 0..capacity);
        for value in 0..600 {
            assert_eq!(rig.host.try_send(HOST, A, 0), Err(Error::Full));
            assert_eq!(rig.recv(None, None).value, value);
            rig.host.try_send(HOST, A, capacity + value).unwrap();
        }
    }
}

#[on_every_enclave]
fn all_senders_share_the_capacity() {
    let mut rig = launch(config().queue_capacity(4), [serving(), ECHO]);
    let sender = rig.start(E1);
    rig.post(E2, A, 0..3);
    assert_eq!(rig.ask(&sender, &Op::Send(E2, A, 3, Never)), Done);
    for op in each_send(E2, Never) {
        assert_eq!(rig.ask(&sender, &op), refusal(&op, Fault::Full));
        assert_eq!(rig.perform(&op), refusal(&op, Fault::Full));
    }
    assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 4);
}

#[on_every_enclave]
fn every_send_waits_for_room() {
    for op in WAITING.into_iter().flat_map(|wait| each_send(E2, wait)) {
        let mut rig = launch(config().queue_capacity(4), [script([op]), script([recv_mid(B)])]);
        rig.post(E2, B, 0..4);
        let sender = rig.start_asleep(E1);
        assert_eq!(drain(&mut rig.host, E1, None), [], "the send returned");
        rig.start(E2);
        assert_eq!(rig.outcome(&sender), Done);
        assert_eq!(rig.counters(E2).queue_depth, 4);
    }
}

#[test]
fn a_passed_over_message_keeps_its_slot() {
    let mut rig = launch(config().queue_capacity(3), []);
    rig.post(HOST, A, 0..2);
    assert_eq!(drain(&mut rig.host, None, B), []);
    rig.post(HOST, A, 2..3);
    assert_eq!(rig.host.try_send(HOST, A, 3), Err(Error::Full));
    rig.recv(None, A);
    rig.post(HOST, A, 3..4);
}

#[test]
fn a_buffer_counts_until_it_is_dropped() {
    let mut rig = launch(config().buffer_quota(2 * PAGE), []);
    let one_more = Op::SendBytes(HOST, A, 2, PAGE, Never);
    rig.post_bytes(HOST, A, 0..2, PAGE);
    assert_eq!(rig.perform(&one_more), Failed(Fault::Full));
    let held = rig.recv(None, None);
    assert_eq!(rig.perform(&one_more), Failed(Fault::Full));
    drop(held);
    assert_eq!(rig.perform(&one_more), Done);
    assert_eq!(rig.perform(&one_more), Failed(Fault::Full));
}

#[on_every_enclave]
fn each_size_class_has_its_own_quota() {
    let mut rig = launch(config().buffer_quota(1000), [ECHO]);
    for (shortest, longest, buffers) in
        [(65, 128, 7), (129, 256, 3), (257, 512, 1), (2049, 4096, 1)]
    {
        rig.post_bytes(E1, A, 0..buffers, shortest);
        for len in [shortest, longest] {
            let one_more = Op::SendBytes(E1, A, 0, len, Never);
            assert_eq!(rig.perform(&one_more), Failed(Fault::Full), "{len} bytes");
        }
    }
    rig.post(E1, A, 0..1);
}

#[test]
fn a_refused_send_keeps_neither_a_slot_nor_a_buffer() {
    let mut rig = launch(config().queue_capacity(2).buffer_quota(PAGE), []);
    let refused = Op::SendBytes(HOST, B, 0, PAGE, Never);
    for _ in 0..100 {
        rig.post(HOST, A, 0..2);
        assert_eq!(rig.perform(&refused), Failed(Fault::Full), "no slot");
        assert_eq!(drain(&mut rig.host, None, None), [0, 1]);
        rig.post_bytes(HOST, A, 2..3, PAGE);
        assert_eq!(rig.perform(&refused), Failed(Fault::Full), "no buffer");
        rig.post(HOST, A, 3..4);
        assert_eq!(drain(&mut rig.host, None, None), [2, 3]);
    }
}

#[on_every_enclave]
fn a_flooded_domain_never_blocks_sends_to_another() {
    let config = config().queue_capacity(8).buffer_quota(2 * PAGE).segment_slots(2);
    let blocked = each_send(E2, Forever).map(|op| vec![op]);
    let mut rig = launch(config, [scripts(blocked), ECHO, ECHO]);
    rig.post_bytes(E2, A, 0..2, PAGE);
    rig.post(E2, A, 2..8);
    let _blocked = [E1; 3].map(|eid| rig.start_asleep(eid));
    rig.runtime.new_worker(E3).unwrap();
    for value in 0..100 {
        rig.post_bytes(E3, A, value..value + 1, PAGE);
        assert_eq!(rig.recv(E3, A).buffer.unwrap().to_vec(), payload(value, PAGE));
    }
}

#[on_every_enclave]
fn receiving_cures_two_domains_that_only_send_to_each_other() {
    let flood = [Op::SendBatch(HOST, batch(A, 0..20), Forever), Op::Count];
    let mut rig = launch(config().queue_capacity(4), [script(flood)]);
    rig.post(E1, B, 0..4);
    rig.start_asleep(E1);
    assert_eq!(rig.host.try_send(E1, B, 4), Err(Error::Full));
    for value in 0..20 {
        assert_eq!(rig.recv(E1, A).value, value);
    }
    rig.host.send_timeout(E1, B, 4, TIMEOUT).unwrap();
}
