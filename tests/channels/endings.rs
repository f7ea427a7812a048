//! Closing and dropping a channel.

use crate::world::*;

#[test]
fn close_is_confirmed_once_the_peer_has_every_message() {
    let (world, accepted, opened) = linked(config());
    for (mut a, mut b) in [world.pair(), (opened, accepted)] {
        a.send(b"last").unwrap();
        b.send(b"discarded").unwrap();
        let (closed, received) = both(|| a.close(TIMEOUT), || [b.wait(), b.wait()]);
        assert_eq!((closed, received), (Ok(()), [Ok(b"last".into()), failed(Fault::Closed)]));
        assert_eq!(b.recv(), failed(Fault::Closed));
        assert_eq!([b.send(b""), b.reset(NOW)], [failed(Fault::Closed); 2]);
    }
}

#[test]
fn after_a_close_that_timed_out_the_peer_still_gets_everything() {
    let (_world, mut a, mut b) = linked(config());
    a.send(b"last").unwrap();
    assert_eq!(a.channel.close(&mut a.worker, NOW), Err(Error::TimedOut));
    b.send(b"too late").unwrap();
    idle(&mut a.worker);
    idle(&mut a.worker);
    assert_eq!([b.recv(), b.recv()], [Ok(b"last".into()), failed(Fault::Closed)]);
}

#[test]
fn closing_at_once_succeeds_for_the_side_whose_messages_all_arrived() {
    let (world, a, b) = linked(config());
    assert_eq!(both(|| a.close(TIMEOUT), || b.close(TIMEOUT)), (Ok(()), Ok(())));
    let (mut a, b) = world.pair();
    a.send(b"unread").unwrap();
    let outcomes = both(|| a.close(TIMEOUT), || b.close(TIMEOUT));
    assert_eq!(outcomes, (failed(Fault::Undelivered), Ok(())));
}

#[test]
fn close_after_the_peers_says_whether_all_was_received() {
    let world = World::new();
    for (is_read, outcome) in [(true, Ok(())), (false, failed(Fault::Undelivered))] {
        let (mut a, mut b) = world.pair();
        a.send(b"message").unwrap();
        assert!(!is_read || b.recv().is_ok());
        assert_eq!(b.close(NOW), Err(Error::TimedOut));
        assert_eq!(a.recv(), failed(Fault::Closed));
        assert_eq!(a.close(NOW), outcome);
    }
}

#[test]
fn a_message_that_the_peer_only_came_across_while_sending_is_undelivered() {
    let (_world, mut a, mut b) = linked(config());
    a.send(b"unread").unwrap();
    (0..2).for_each(|_| b.send(b"").unwrap());
    assert_eq!(b.close(NOW), Err(Error::TimedOut));
    assert_eq!(a.close(NOW), failed(Fault::Undelivered));
}

#[test]
fn close_during_a_reset_confirms_nothing() {
    let (_world, mut a, _b) = linked(config());
    a.send(b"unread").unwrap();
    assert_eq!(a.reset(NOW), Err(Error::TimedOut));
    assert_ne!(a.close(NOW), Ok(()));
}

#[test]
fn a_side_that_only_sends_learns_of_a_close() {
    let (_world, mut a, b) = linked(config());
    a.send(b"unread").unwrap();
    assert_eq!(b.close(NOW), Err(Error::TimedOut));
    assert_eq!(a.send(b""), failed(Fault::Closed));
}

#[test]
fn the_peer_learns_of_a_drop_when_a_worker_waits_or_ends() {
    let world = World::new();
    for waits in [true, false] {
        let (mut a, mut b) = world.pair();
        a.send(b"last").unwrap();
        drop(a.channel);
        match waits {
            true => idle(&mut a.worker),
            false => drop(a.worker),
        }
        assert_eq!([b.recv(), b.recv()], [Ok(b"last".into()), failed(Fault::Dropped)]);
        assert_eq!([b.send(b""), b.reset(NOW)], [failed(Fault::Dropped); 2]);
        assert_eq!(b.close(NOW), failed(Fault::Dropped));
    }
}

#[test]
fn the_last_frame_reaches_a_peer_that_was_full_while_its_sender_sleeps() {
    for fault in [Fault::Closed, Fault::Dropped] {
        let (world, mut a, mut b) = linked(config().queue_capacity(4));
        assert_eq!(fill(&mut a.worker, E2), 4);
        match fault {
            Fault::Closed => assert_eq!(a.channel.close(&mut a.worker, NOW), Err(Error::TimedOut)),
            _ => drop(a.channel),
        }
        let (stop, mut learnt) = (a.worker.stopper(), None);
        let make_room = || {
            learnt = Some((empty(&mut b.worker), b.wait()));
            stop();
        };
        world.asleep(E1, || a.worker.recv(None, None).unwrap_err(), make_room);
        assert_eq!(learnt, Some((4, failed(fault))));
    }
}

#[test]
fn frames_for_a_dropped_channel_use_no_quota() {
    let (world, mut a, mut b) = linked(config().queue_capacity(8).buffer_quota(8 * 512));
    // Half are passed over before the drop, and half are still in the queue.
    (0..4).for_each(|_| b.send(&[0; 400]).unwrap());
    assert_eq!(empty(&mut a.worker), 0);
    (0..4).for_each(|_| b.send(&[0; 400]).unwrap());
    assert_eq!(world.depth(E1), 8);
    drop(a.channel);
    assert_eq!((empty(&mut a.worker), world.depth(E1)), (0, 0));
    (0..8).for_each(|_| b.worker.try_send_bytes(E1, A, 0, &[0; 424]).unwrap());
    assert_eq!(empty(&mut a.worker), 8);
}

#[test]
fn channels_that_come_and_go_leave_nothing_behind() {
    let world = World::with(config().queue_capacity(16));
    let (mut a, mut b) = (world.worker(E1), world.worker(E2));
    for _ in 0..50 {
        let (mut accepted, mut opened) = link(&mut a, &mut b);
        accepted.send(&mut a, b"unread").unwrap();
        opened.send(&mut b, b"unread").unwrap();
    }
    for _ in 0..3 {
        idle(&mut a);
        idle(&mut b);
    }
    assert_eq!([E1, E2].map(|eid| world.depth(eid)), [0, 0]);
}

#[test]
fn a_channel_may_outlive_its_runtime() {
    let (mut channel, _) = {
        let (_world, a, b) = linked(config());
        (a.channel, b.channel)
    };
    let world = World::new();
    assert_eq!(channel.try_recv(&mut world.worker(E1)), Err(Error::OtherDomain));
}

#[test]
fn a_close_that_found_no_room_is_not_overtaken_by_a_bounce() {
    let (_world, mut a, mut b) = linked(config().queue_capacity(4));
    assert_eq!(fill(&mut a.worker, E2), 4);
    assert_eq!(a.channel.close(&mut a.worker, NOW), Err(Error::TimedOut));
    assert_eq!(empty(&mut b.worker), 4);
    b.send(b"for an inbox that is gone").unwrap();
    assert_eq!(empty(&mut a.worker), 0);
    assert_eq!(b.wait(), failed(Fault::Closed));
    assert!(!b.channel.is_open());
}

#[test]
fn a_channel_ends_with_its_peers_instance() {
    let world = World::new();
    let (mut old, End { mut channel, mut worker }) = world.pair();
    old.channel.send(&mut old.worker, b"last words").unwrap();
    std::mem::forget(old.channel);
    drop(old.worker);
    world.runtime.restart(E1).unwrap();
    assert_eq!(channel.recv(&mut worker), Ok(&b"last words"[..]));
    assert_eq!(channel.recv(&mut worker), Err(Error::PeerGone(E1)));
    assert_eq!(channel.send(&mut worker, b"too late"), Err(Error::PeerGone(E1)));
    assert_eq!(world.depth(E1), 0);
}
