//! Opening a channel.

use std::thread;

use fastsgx_trusted::Objection;

use crate::world::*;

/// Polls until a caller has finished its handshake, or `is_over` says that none will.
fn accept_unless(worker: &mut Worker, is_over: impl Fn() -> bool) -> Option<Channel> {
    let mut accepted = None;
    eventually("a handshake ends", || {
        accepted = poll(worker).ok();
        accepted.is_some() || is_over()
    });
    accepted
}

#[test]
fn a_caller_waits_until_someone_accepts_also_past_plain_receives() {
    for quotas in [config(), config().queue_capacity(2), config().buffer_quota(1024)] {
        let world = World::with(quotas);
        let (mut a, mut b) = (world.worker(E1), world.worker(E2));
        let accept_late = || {
            assert_eq!(empty(&mut a), 0);
            assert!(a.try_recv_request(None, None).unwrap().is_none());
            assert_eq!(world.depth(E1), 1, "the connect request is kept");
            accept(&mut a).unwrap().send(&mut a, b"at last").unwrap();
        };
        let mut opened = world.asleep(E2, || connect(&mut b, E1), accept_late).unwrap();
        assert_eq!(opened.recv(&mut b), Ok(&b"at last"[..]));
    }
}

#[test]
fn polling_finishes_a_handshake_that_another_worker_began() {
    let world = World::new();
    let (mut first, mut second, mut b) = (world.worker(E1), world.worker(E1), world.worker(E2));
    let mut relay = crate::relay::Relay::on_queues(&world);
    let accept_by_turns = || {
        relay.pass(crate::relay::CALLER);
        assert_eq!(poll(&mut first).map(drop), Err(Error::TimedOut));
        relay.pass(crate::relay::ACCEPTOR);
        relay.pass(crate::relay::CALLER);
        let accepted = poll(&mut second);
        relay.pass(crate::relay::ACCEPTOR);
        accepted
    };
    let (accepted, opened) = both(accept_by_turns, || connect(&mut b, HOST));
    assert_eq!((accepted.map(drop), opened.map(drop)), (Ok(()), Ok(())));
}

#[test]
fn several_acceptors_at_one_port_get_one_caller_each() {
    let world = World::new();
    let mut seen = thread::scope(|scope| {
        let acceptors = [E1; 6].map(|eid| world.worker(eid)).map(|mut worker| {
            scope.spawn(move || accept(&mut worker).unwrap().recv(&mut worker).unwrap()[0])
        });
        for (number, eid) in (0..6).zip([E2, E3].into_iter().cycle()) {
            let mut worker = world.worker(eid);
            scope.spawn(move || connect(&mut worker, E1).unwrap().send(&mut worker, &[number]));
        }
        acceptors.map(|acceptor| acceptor.join().unwrap())
    });
    seen.sort();
    assert_eq!(seen, [0, 1, 2, 3, 4, 5]);
}

#[test]
fn the_lowest_and_the_highest_port_are_apart() {
    let world = World::new();
    let (mut a, mut b) = (world.worker(E1), world.worker(E2));
    for (port, other) in [(Port(0), Port(u16::MAX)), (Port(u16::MAX), Port(0))] {
        let accept = || {
            let wrong = Channel::accept_timeout(&mut a, other, &policy(), NOW);
            assert_eq!((wrong.map(drop), world.depth(E1)), (Err(Error::TimedOut), 1));
            Channel::accept(&mut a, port, &policy()).unwrap();
        };
        let opened = world.asleep(E2, || Channel::connect(&mut b, E1, port, &policy()), accept);
        assert_eq!(opened.unwrap().close(&mut b, NOW), Err(Error::TimedOut));
        idle(&mut a);
        idle(&mut b);
        idle(&mut a);
    }
}

#[test]
fn a_domain_connects_to_itself_and_to_the_host() {
    let world = World::new();
    let (mut a, mut same, mut host) = (world.worker(E1), world.worker(E1), world.host());
    for acceptor in [&mut same, &mut host] {
        let (mut accepted, mut opened) = link(acceptor, &mut a);
        opened.send(&mut a, b"there").unwrap();
        assert_eq!(opened.try_recv(&mut a), Ok(None));
        assert_eq!(accepted.try_recv(acceptor), Ok(Some(&b"there"[..])));
    }
}

#[test]
fn a_caller_that_gave_up_is_never_accepted() {
    let world = World::new();
    let (mut a, mut b) = (world.worker(E1), world.worker(E2));
    for timeout in [NOW, std::time::Duration::from_millis(1)] {
        let opened = Channel::connect_timeout(&mut b, E1, PORT, &policy(), timeout);
        assert_eq!(opened.map(drop), Err(Error::TimedOut));
    }
    let (mut accepted, mut opened) = link(&mut a, &mut b);
    opened.send(&mut b, b"the third").unwrap();
    assert_eq!(accepted.try_recv(&mut a), Ok(Some(&b"the third"[..])));
    assert_eq!(poll(&mut a).map(drop), Err(Error::TimedOut));
}

#[test]
fn a_missing_domain_is_named() {
    let opened = connect(&mut World::new().host(), Eid(4));
    assert_eq!(opened.map(drop), Err(Error::NoSuchEnclave(Eid(4))));
}

#[test]
fn a_native_peer_is_refused_unless_both_policies_allow_it() {
    let world = World::new();
    let (mut a, mut b) = (world.worker(E1), world.worker(E2));
    let (strict, why) = (Policy::new().own_signer(0, 0).allow_debug(), Objection::NotAttested);
    let stop = a.stopper();
    let call = || {
        let outcomes = [&strict, &policy()]
            .map(|policy| Channel::connect_timeout(&mut b, E1, PORT, policy, TIMEOUT).map(drop));
        stop();
        outcomes
    };
    let (accepted, opened) = both(|| Channel::accept(&mut a, PORT, &strict).map(drop), call);
    assert_eq!(accepted, Err(Error::Stopped));
    assert_eq!(opened, [failed(Fault::PeerNotAccepted(why)), failed(Fault::RefusedByPeer(why))]);
}

#[test]
fn of_more_callers_than_a_domain_keeps_each_is_accepted_or_told() {
    let world = World::with(config().queue_capacity(16));
    let mut a = world.worker(E1);
    thread::scope(|scope| {
        let callers = [E2; 6].map(|eid| world.worker(eid));
        let callers = callers.map(|mut b| scope.spawn(move || connect(&mut b, E1).map(drop)));
        eventually("all have sent connect requests", || world.depth(E1) == 6);
        assert_eq!(empty(&mut a), 0);
        let mut accepted = Vec::new();
        while let Some(channel) = accept_unless(&mut a, || callers.iter().all(|c| c.is_finished()))
        {
            accepted.push(channel);
        }
        let outcomes = callers.map(|caller| caller.join().unwrap());
        let count = |outcome| outcomes.iter().filter(|&&other| other == outcome).count();
        assert_eq!(count(Ok(())) + count(failed(Fault::Busy)), 6, "{outcomes:?}");
        assert!(count(Ok(())) == accepted.len() && !accepted.is_empty(), "{outcomes:?}");
    });
}

#[test]
fn a_caller_whose_first_frame_is_discarded_pushes_out_no_other() {
    let world = World::with(config().queue_capacity(4));
    let (mut a, mut first, mut second) = (world.worker(E1), world.worker(E2), world.worker(E3));
    thread::scope(|scope| {
        let first = scope.spawn(|| connect(&mut first, E1).map(drop));
        eventually("one has sent a connect request", || {
            world.runtime.counters(E2).unwrap().sent == 1
        });
        let second = scope.spawn(|| connect(&mut second, E1).map(drop));
        // The domain keeps one connect request.
        eventually("one is discarded", || empty(&mut a) == 0 && first.is_finished());
        assert_eq!(first.join().unwrap(), failed(Fault::Busy));
        assert_eq!(empty(&mut a), 0);
        let accepted = accept_unless(&mut a, || second.is_finished());
        assert_eq!((second.join().unwrap(), accepted.is_some()), (Ok(()), true));
    });
}

#[test]
fn a_caller_whose_domain_is_full_for_a_moment_still_connects() {
    let world = World::with(config().queue_capacity(8));
    let (mut a, mut b, mut other) = (world.worker(E1), world.worker(E2), world.worker(E2));
    assert_eq!(fill(&mut world.host(), E2), 8);
    let accept_while_full = || {
        assert_eq!(poll(&mut a).map(drop), Err(Error::TimedOut));
        assert_eq!(empty(&mut other), 8);
        accept(&mut a).unwrap();
    };
    assert_eq!(world.asleep(E2, || connect(&mut b, E1).map(drop), accept_while_full), Ok(()));
}

#[test]
fn buffers_too_short_for_a_handshake_are_named() {
    let world = World::with(config().max_buffer_len(64));
    let (mut a, mut b) = (world.worker(E1), world.worker(E2));
    let stop = a.stopper();
    let (_, (opened, ())) = both(|| accept(&mut a), || (connect(&mut b, E1), stop()));
    assert!(matches!(opened, Err(Error::TooLarge { limit: 64, .. })), "{opened:?}");
}
