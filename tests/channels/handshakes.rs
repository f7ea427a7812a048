//! What a relay does to a handshake is noticed.

use std::thread;

use fastsgx_common::internal::{Endpoint, Envelope};

use crate::relay::*;
use crate::world::*;

/// Runs a handshake in which the relay flips a bit in one byte of all that it carries.
/// Returns what the caller gets, whether the acceptor gets a channel, and the frame that was changed.
fn flip(carrier: fn(&World) -> Relay, at: usize) -> (Result<(), Error>, bool, usize) {
    let world = World::new();
    let (mut relay, mut a, mut b) = (carrier(&world), world.worker(E1), world.worker(E2));
    let (accept, connect, stop) = (relay.opener(ACCEPTOR), relay.opener(CALLER), a.stopper());
    thread::scope(|scope| {
        let (accepted, opened) = (scope.spawn(|| accept(&mut a)), scope.spawn(|| connect(&mut b)));
        let (mut carried, mut whole_frames) = (0, 0);
        eventually("the caller has an answer", || {
            let is_over = opened.is_finished();
            for from in [CALLER, ACCEPTOR] {
                let Some(mut frame) = relay.take_within(from, NOW) else { continue };
                if let Some(byte) = at.checked_sub(carried).and_then(|at| frame.get_mut(at)) {
                    *byte ^= 1;
                }
                carried += frame.len();
                whole_frames += usize::from(carried <= at);
                relay.give(from.other(), &frame);
            }
            is_over
        });
        // On the queues an acceptor gives no error for a failed handshake, and goes on waiting.
        stop();
        (opened.join().unwrap().map(drop), accepted.join().unwrap().is_ok(), whole_frames)
    })
}

#[test]
fn a_change_of_any_byte_of_a_handshake_gives_the_caller_a_fault() {
    for carrier in CARRIERS {
        for at in 0.. {
            let (opened, is_accepted, frame) = flip(carrier, at);
            if frame >= HANDSHAKE.len() {
                assert!(opened.is_ok() && is_accepted && at > 100, "past the end, at byte {at}");
                break;
            }
            assert!(matches!(opened, Err(Error::Channel { .. })), "byte {at}: {opened:?}");
            // The acceptor has verified the caller before it sends the last frame.
            assert_eq!(is_accepted, frame == HANDSHAKE.len() - 1, "byte {at}");
        }
    }
}

#[test]
fn a_handshake_that_is_led_to_another_port_fails() {
    let world = World::new();
    let (mut relay, mut a, mut b) = (Relay::on_queues(&world), world.worker(E1), world.worker(E2));
    let (mut host, other) = (world.host(), Port(PORT.0 + 0x100));
    let mislead = || {
        let hello = host.recv_at_port(other.0, None, TIMEOUT).unwrap();
        relay.give(ACCEPTOR, &bytes_of(&hello));
        assert_eq!(poll(&mut a).map(drop), Err(Error::TimedOut));
        let back = Envelope { to: E2, endpoint: Endpoint::Inbox(hello.reply_to), reply_to: 0 };
        host.send_frame(back, &relay.take(ACCEPTOR), NOW).unwrap();
    };
    let call = || Channel::connect_timeout(&mut b, HOST, other, &policy(), TIMEOUT).map(drop);
    assert_eq!(both(call, mislead).0, failed(Fault::Forged));
}
