//! Messages with bytes.

use test_support::*;

/// Sends `bytes` to the host's own queue, and returns the buffer that arrives.
fn loop_back(rig: &mut Rig, bytes: &[u8]) -> Buffer {
    rig.host.try_send_bytes(HOST, A, 0, bytes).unwrap();
    rig.recv(HOST, A).buffer.unwrap()
}

#[on_every_enclave]
fn every_length_survives_a_round_trip() {
    let mut rig = with_echo(config());
    let class_edges = (8..20).flat_map(|power| (1 << power) - 1..=(1 << power) + 1);
    for len in (0..=130).chain(class_edges) {
        let bytes = payload(len as u64, len);
        rig.host.send_bytes(E1, B, u64::MAX - 1, &bytes).unwrap();
        let reply = rig.recv(None, None);
        assert_eq!((reply.from, reply.mid, reply.value), (E1, B, u64::MAX));
        let buffer = reply.buffer.unwrap();
        assert_eq!((buffer.len(), buffer.is_empty()), (len, len == 0));
        assert!(buffer.to_vec() == bytes, "{len} bytes");
    }
}

#[test]
fn every_alignment_is_copied_exactly() {
    let mut rig = launch(config(), []);
    let source = payload(0, 600);
    for len in (0..=9).chain(63..=98).chain([255, 511, 513]) {
        for from in 0..16 {
            let bytes = &source[from..from + len];
            let buffer = loop_back(&mut rig, bytes);
            for to in 0..16 {
                let (mut out, mut expected) = ([0xee; 600], [0xee; 600]);
                expected[to..to + len].copy_from_slice(bytes);
                assert_eq!(buffer.copy_to(&mut out[to..]), Ok(len));
                assert!(out == expected, "{len} bytes from offset {from} to offset {to}");
            }
        }
    }
}

#[test]
fn copy_to_refuses_a_short_slice() {
    let mut rig = launch(config(), []);
    let buffer = loop_back(&mut rig, &[7; 10]);
    let mut out = [0; 10];
    assert_matches!(buffer.copy_to(&mut out[..9]), Err(Error::TooLarge { len: 10, limit: 9, .. }));
    assert_eq!(out, [0; 10]);
    assert_eq!(buffer.copy_to(&mut out), Ok(10));
    assert_eq!(out, [7; 10]);
}

#[test]
fn held_buffers_are_untouched_by_later_traffic() {
    let mut rig = launch(config().buffer_quota(8 * 128), []);
    let mut held = Vec::new();
    for value in 0..500 {
        held.push((value, loop_back(&mut rig, &payload(value, 128))));
        if held.len() == 8 {
            let (value, buffer) = held.swap_remove(value as usize * 5 % 8);
            assert_eq!(buffer.to_vec(), payload(value, 128));
        }
    }
}

#[test]
fn a_reused_buffer_shows_nothing_of_its_past() {
    let mut rig = launch(config().buffer_quota(128), []);
    drop(loop_back(&mut rig, &[0xff; 128]));
    let mut out = [0; 128];
    assert_eq!(loop_back(&mut rig, &[0; 67]).copy_to(&mut out), Ok(67));
    assert_eq!(out, [0; 128]);
}

#[test]
fn up_to_64_bytes_take_no_buffer_and_keep_their_place_in_the_backlog() {
    let mut rig = launch(config().buffer_quota(0), []);
    for len in 0..=65 {
        rig.host.try_send_bytes(HOST, A, len, &payload(len, len as usize)).unwrap();
    }
    assert_eq!(rig.host.try_send_bytes(HOST, A, 0, &[0; 65]), Err(Error::Full));
    rig.host.try_send(HOST, B, 0).unwrap();
    rig.recv(None, B);
    // Later traffic reuses the slots that these messages came in.
    for _ in 0..5000 {
        rig.host.try_send_bytes(HOST, B, 0, &[0xff; 64]).unwrap();
        rig.recv(None, B);
    }
    for len in 0..=65 {
        let message = rig.recv(None, None);
        assert_eq!(message.value, len);
        assert_eq!(message.buffer.unwrap().to_vec(), payload(len, len as usize));
    }
}
