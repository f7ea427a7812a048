//! Many channels that open or end at once.

use std::thread;

use fastsgx_common::internal::{Endpoint, Envelope};

use crate::heap::refusing_above;
use crate::services::*;
use crate::world::*;

/// Has `callers` workers of enclave 2 send their first frames, runs `accept`, and checks that all connect.
fn connect_at_once<T>(world: &World, callers: usize, accept: impl FnOnce() -> T) {
    let mut workers = Vec::from_iter((0..callers).map(|_| world.worker(E2)));
    thread::scope(|scope| {
        let connects = workers.iter_mut().map(|worker| scope.spawn(|| connect(worker, E1)));
        let connects = Vec::from_iter(connects);
        eventually("all have sent their first frame", || world.depth(E1) == callers as u64);
        let _accepted = accept();
        let outcomes = Vec::from_iter(connects.into_iter().map(|one| one.join().unwrap()));
        let errors = Vec::from_iter(outcomes.iter().filter_map(|one| one.as_ref().err()));
        assert!(errors.is_empty(), "{} failed, the first with {}", errors.len(), errors[0]);
    });
}

#[test]
fn a_server_takes_250_connects_at_once() {
    let world = World::new();
    connect_at_once(&world, 250, || Serving::start(&world));
}

#[test]
fn every_worker_of_a_larger_runtime_connects_although_its_connect_request_was_passed_over() {
    let world = World::with(config().max_workers(300));
    let mut acceptor = world.worker(E1);
    connect_at_once(&world, 290, || {
        assert_eq!(empty(&mut acceptor), 0);
        Vec::from_iter((0..290).map_while(|_| accept(&mut acceptor).ok()))
    });
}

#[test]
fn callers_whose_domain_is_full_for_a_moment_all_connect() {
    let world = World::with(config().queue_capacity(1024));
    let (mut acceptor, mut other) = (world.worker(E1), world.worker(E2));
    // The callers never get `Backlog`, since `other` could still make room.
    assert_eq!(fill(&mut world.host(), E2), 1024);
    connect_at_once(&world, 250, || {
        while world.depth(E1) != 0 {
            assert_eq!(poll(&mut acceptor).map(drop), Err(Error::TimedOut));
        }
        assert_eq!(empty(&mut other), 1024);
        Vec::from_iter((0..250).map_while(|_| accept(&mut acceptor).ok()))
    });
}

#[test]
fn all_of_5000_channels_that_end_at_once_tell_their_peers() {
    let world = World::new();
    let (serving, mut worker) = (Serving::limited(&world, 5000), world.worker(E2));
    let mut open_all = || Vec::from_iter((0..5000).map(|_| connect(&mut worker, E1).unwrap()));
    drop(open_all());
    // The server has every channel slot again.
    let channels = open_all();
    drop(serving);
    for mut channel in channels {
        assert_eq!(channel.try_recv(&mut worker), failed(Fault::Dropped));
    }
}

/// Returns the outcome of a connect that cannot send its first frame.
fn connect_in_vain(worker: &mut Worker) -> Result<(), Error> {
    Channel::connect_timeout(worker, E1, PORT, &policy(), NOW).map(drop)
}

#[test]
fn a_full_domain_gets_no_new_channel_past_4096_frames_and_loses_none_of_an_old_one() {
    let (world, mut a, mut b) = linked(config().queue_capacity(64));
    assert_eq!(fill(&mut world.host(), E1), 64);
    // Each leaves its first frame, and a frame that cancels it.
    (0..2048).for_each(|_| assert_eq!(connect_in_vain(&mut b.worker), Err(Error::TimedOut)));
    assert_eq!(connect_in_vain(&mut b.worker), failed(Fault::Busy));
    let (mut third, mut b_to_third) = (world.worker(E3), world.worker(E2));
    link(&mut third, &mut b_to_third);

    assert_eq!(b.reset(NOW), Err(Error::TimedOut));
    assert_eq!(empty(&mut a.worker), 64);
    assert_eq!(both(|| b.reset(TIMEOUT), || a.wait()), (Ok(()), failed(Fault::Reset)));
    // The reset may have overtaken frames of the other channels, which would fill enclave 1 again.
    eventually("no frame waits", || {
        let is_over = a.worker.deferred_frames_to(E2).0 + b.worker.deferred_frames_to(E1).0 == 0;
        idle(&mut a.worker);
        idle(&mut b.worker);
        is_over && world.depth(E2) == 0
    });
    assert_works(&mut a, &mut b);
}

#[test]
fn a_full_domain_is_refused_a_new_channel_past_4096_frames() {
    let world = World::with(config().queue_capacity(8192));
    let (mut a, mut b, mut other) = (world.worker(E1), world.worker(E2), world.worker(E2));
    assert_eq!(fill(&mut world.host(), E2), 8192);
    let inbox = a.open_inbox(1).unwrap();
    let envelope = Envelope { to: E2, endpoint: Endpoint::Inbox(1), reply_to: 0 };
    (0..4096).for_each(|_| assert!(inbox.defer(envelope, vec![1])));
    let refuse = || {
        assert_eq!((poll(&mut a).map(drop), empty(&mut other)), (Err(Error::TimedOut), 8192));
        idle(&mut a);
    };
    assert_eq!(world.asleep(E2, || connect(&mut b, E1).map(drop), refuse), failed(Fault::Busy));
    link(&mut a, &mut b);
}

#[test]
fn a_frame_that_the_heap_cannot_keep_ends_its_channel() {
    let (world, _a, mut b) = linked(config().queue_capacity(4));
    assert_eq!(fill(&mut world.host(), E1), 4);
    // The list of these 512 channels has no room for another.
    (0..512).for_each(|_| assert_eq!(connect_in_vain(&mut b.worker), Err(Error::TimedOut)));
    assert_eq!(refusing_above(16 << 10, || b.reset(NOW)), Err(Error::TimedOut));
    assert_eq!(b.recv(), failed(Fault::Unsent));
}
