//! Messages over a channel that nobody disturbs.

use std::time::Duration;

use crate::world::*;

#[test]
fn every_length_up_to_the_limit_passes_and_one_more_is_refused() {
    let (_world, mut a, mut b) = linked(config().max_buffer_len(5000));
    assert_eq!((a.channel.max_message_len(), b.channel.max_message_len()), (4976, 4976));
    assert_eq!([a.channel.peer(), b.channel.peer()], [&Identity::InsecureNative; 2]);
    for len in (0..=130).chain([4095, 4976, 0]) {
        a.send(&payload(1, len)).unwrap();
        assert_eq!(b.recv(), Ok(payload(1, len)));
    }
    assert_matches!(a.send(&[0; 4977]), Err(Error::TooLarge { len: 4977, limit: 4976, .. }));
    assert_works(&mut a, &mut b);
}

#[test]
fn messages_keep_their_order_across_a_change_of_keys() {
    let (_world, mut a, mut b) = linked(config());
    for batch in (0..66_000u32).step_by(1000).map(|first| first..first + 1000) {
        batch.clone().for_each(|number| a.send(&number.to_le_bytes()).unwrap());
        batch.for_each(|number| assert_eq!(b.recv().unwrap(), number.to_le_bytes()));
    }
    assert_works(&mut a, &mut b);
}

#[test]
fn one_worker_keeps_many_channels_apart() {
    let world = World::new();
    let (mut a, mut b) = (world.worker(E1), world.worker(E2));
    let mut links = Vec::from_iter((0..40).map(|number| (number, link(&mut a, &mut b))));
    for round in 0..3 {
        for (number, (_, opened)) in &mut links {
            opened.send(&mut b, &[*number, round]).unwrap();
        }
    }
    for (number, (accepted, _)) in links.iter_mut().rev() {
        for round in 0..3 {
            assert_eq!(accepted.try_recv(&mut a), Ok(Some(&[*number, round][..])));
        }
        assert_eq!(accepted.try_recv(&mut a), Ok(None));
    }
    assert_eq!(world.depth(E1), 0);
}

#[test]
fn the_workers_of_an_enclave_use_their_channels_at_once() {
    let world = World::new();
    let pairs = [0, 1, 2, 3].map(|number| (number, world.pair()));
    std::thread::scope(|scope| {
        for (number, (mut a, mut b)) in pairs {
            scope.spawn(move || {
                for _ in 0..200 {
                    let message = a.wait().unwrap();
                    a.send(&message).unwrap();
                }
            });
            scope.spawn(move || {
                for round in 0..200 {
                    b.send(&[number, round]).unwrap();
                    assert_eq!(b.wait().unwrap(), [number, round]);
                }
            });
        }
    });
}

#[test]
fn a_channel_moves_between_workers_with_its_messages() {
    let (world, mut a, mut b) = linked(config());
    (0..4).for_each(|number| b.send(&[number]).unwrap());
    for number in 0..4 {
        assert_eq!(a.recv(), Ok(vec![number]));
        assert_eq!(empty(&mut a.worker), 0);
        a.worker = world.worker(E1);
        a.send(&[number]).unwrap();
        assert_eq!(b.recv(), Ok(vec![number]));
    }
}

#[test]
fn frames_messages_and_requests_never_pass_for_each_other() {
    let (_world, mut a, mut b) = linked(config());
    b.send(b"sealed").unwrap();
    assert!(a.worker.try_recv(None, None).unwrap().is_none());
    assert!(a.worker.try_recv_request(None, None).unwrap().is_none());
    assert_eq!(a.recv(), Ok(b"sealed".into()));

    let at_port = fastsgx_trusted::Mid(PORT.0.into());
    b.worker.send_bytes(E1, at_port, 1, b"plain").unwrap();
    b.worker.notify(E1, at_port, b"request").unwrap();
    assert_eq!(a.recv(), Err(Error::TimedOut));
    assert_eq!(poll(&mut a.worker).map(drop), Err(Error::TimedOut));
    assert!(a.worker.try_recv_request(None, None).unwrap().is_some());
    assert_eq!(empty(&mut a.worker), 1);

    b.send(b"sealed").unwrap();
    b.worker.send(E1, A, 5).unwrap();
    let mut batch = Vec::new();
    a.worker.recv_batch(None, None, &mut batch, 10).unwrap();
    assert_eq!(Vec::from_iter(batch.iter().map(|message| message.value)), [5]);
    assert_eq!(a.recv(), Ok(b"sealed".into()));
}

#[test]
fn a_receive_that_times_out_leaves_the_channel_working() {
    let (world, mut a, mut b) = linked(config());
    for timeout in [NOW, Duration::from_nanos(1), Duration::from_millis(2)] {
        assert_eq!(a.channel.recv_timeout(&mut a.worker, timeout), Err(Error::TimedOut));
    }
    for timeout in [Duration::MAX, Duration::MAX - Duration::from_nanos(1)] {
        let receive = || a.channel.recv_timeout(&mut a.worker, timeout).map(Vec::from);
        let send = || b.channel.send_timeout(&mut b.worker, b"late", timeout).unwrap();
        assert_eq!(world.asleep(E1, receive, send), Ok(b"late".into()));
    }
}

#[test]
fn a_stopped_worker_leaves_the_channel_to_another() {
    let (world, mut a, mut b) = linked(config());
    let stop = a.worker.stopper();
    assert_eq!(world.asleep(E1, || a.wait(), stop), Err(Error::Stopped));
    assert_eq!(accept(&mut a.worker).map(drop), Err(Error::Stopped));
    a.worker = world.worker(E1);
    assert_works(&mut a, &mut b);
}

#[test]
fn shutdown_ends_a_receive_after_the_messages_that_were_sent() {
    let (world, mut a, mut b) = linked(config());
    b.send(b"last").unwrap();
    let ends = move || {
        assert_eq!(b.wait(), Err(Error::Stopped));
        assert_eq!([a.wait(), a.wait()], [Ok(b"last".into()), Err(Error::Stopped)]);
        assert_eq!(a.send(b""), Err(Error::Stopped));
    };
    both(ends, || world.runtime.shutdown().unwrap());
}

#[test]
fn a_peer_that_fails_is_gone_after_its_messages() {
    let (world, mut a, mut b) = linked(config());
    b.send(b"last").unwrap();
    let receive = || [a.wait(), a.wait()];
    let outcomes = world.asleep(E1, receive, || b.worker.crash());
    assert_eq!(outcomes, [Ok(b"last".into()), Err(Error::PeerGone(E2))]);
    assert_eq!([a.send(b""), a.send(b"")], [Err(Error::PeerGone(E2)), failed(Fault::Unsent)]);
    assert_eq!(connect(&mut a.worker, E2).map(drop), Err(Error::PeerGone(E2)));
}

#[test]
fn a_worker_of_another_domain_is_refused_and_does_no_harm() {
    let (world, other_world) = (World::new(), World::new());
    let (mut a, mut b) = world.pair();
    for mut foreign in [world.worker(E3), other_world.worker(E1)] {
        assert_eq!(a.channel.try_recv(&mut foreign), Err(Error::OtherDomain));
        assert_eq!(a.channel.send(&mut foreign, b"lost"), Err(Error::OtherDomain));
        assert_works(&mut a, &mut b);
    }
}

#[test]
fn the_smallest_quotas_only_slow_it_down() {
    let (_world, mut a, mut b) =
        linked(config().queue_capacity(1).buffer_quota(1).max_buffer_len(512));
    let messages = || (0..300).map(|len| payload(2, len));
    both(
        || messages().for_each(|message| a.send(&message).unwrap()),
        || messages().for_each(|message| assert_eq!(b.wait(), Ok(message))),
    );
    assert_eq!(both(|| a.close(TIMEOUT), || b.wait()), (Ok(()), failed(Fault::Closed)));
}

#[test]
fn unread_messages_that_fill_the_quota_are_reported_and_kept() {
    let (_world, mut a, mut b) = linked(config().queue_capacity(8));
    let (mut other, _opened) = link(&mut a.worker, &mut b.worker);
    (0..8).for_each(|number| b.send(&[number]).unwrap());
    let outcome = other.recv_timeout(&mut a.worker, TIMEOUT);
    assert_matches!(outcome, Err(Error::Backlog { passed_over: 8, .. }));
    (0..8).for_each(|number| assert_eq!(a.recv(), Ok(vec![number])));
    assert_eq!(other.try_recv(&mut a.worker), Ok(None));
}
