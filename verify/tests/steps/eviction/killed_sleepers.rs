//! A client is killed at every step of falling asleep, and of waking another.

use itertools::iproduct;

use super::scene::{
    at_each_step, bytes_of, start, Form, Peer, Scene, FORMS, NAP, PEERS, PEER_INDEX, SHAPE,
};
use crate::dialogue::{collect_now, serve, SMALL};
use crate::host::Interest;
use crate::layout::WorkerIndex;
use crate::ledger::MID;
use crate::{words, Eid, Error, Worker};

fn fall_asleep(worker: &Worker, index: WorkerIndex, interest: Interest) {
    worker.wake_handle().arm();
    worker.watch(interest);
    words::park(index);
}

#[test]
fn a_receiver_that_sleeps() {
    at_each_step("recv", |step| {
        let (scene, victim) = Scene::new(Peer::Enclave);
        let outcome = words::kill_at(step, victim, |victim| {
            assert_eq!(victim.recv_timeout(None, None, NAP).err(), Some(Error::TimedOut));
        });
        scene.evict_and_finish(outcome)
    });
}

/// It may die after it has removed the peer from the set, or just before the system call.
#[test]
fn a_sender_that_wakes_a_receiver() {
    for (peer, form) in iproduct!(PEERS, FORMS) {
        at_each_step((peer, form), |step| {
            let (mut scene, victim) = Scene::new(peer);
            let (to, interest) = (scene.peer.eid(), scene.peer.interest_in_messages());
            fall_asleep(&scene.peer, PEER_INDEX, interest);
            let outcome = words::kill_at(step, victim, |victim| form.send(victim, to));
            assert!(outcome.is_none() || !words::is_parked(PEER_INDEX), "a wake-up was lost");
            scene.evict();
            assert!(!words::is_parked(PEER_INDEX), "a wake-up was lost");
            scene.peer.unwatch(interest);
            assert!(scene.drain().len() as u64 >= outcome.map_or(0, |(sent, _)| sent));
            scene.finish();
            outcome.is_none()
        });
    }
}

/// The peer waits for room in the client's queue, or for one of its buffers.
#[test]
fn a_receiver_that_wakes_a_sender() {
    for (peer, form) in iproduct!(PEERS, [Form::Word, Form::Bytes]) {
        at_each_step((peer, form), |step| {
            let (mut scene, victim) = Scene::new(peer);
            while form.send(&mut scene.peer, scene.client).1.is_ok() {}
            let interest = scene.peer.interest_in_sending(scene.client, form == Form::Bytes);
            fall_asleep(&scene.peer, PEER_INDEX, interest);
            let outcome = words::kill_at(step, victim, |victim| drop(victim.try_recv(None, None)));
            assert!(outcome.is_none() || !words::is_parked(PEER_INDEX), "a wake-up was lost");
            scene.evict();
            assert!(!words::is_parked(PEER_INDEX), "a wake-up was lost");
            scene.peer.unwatch(interest);
            scene.finish();
            outcome.is_none()
        });
    }
}

/// The client and the host wait for room in the peer's queue. The client is woken, and dies with
/// the duty to wake the next.
#[test]
fn a_sender_that_owes_the_next_a_wake_up() {
    for peer in PEERS {
        at_each_step(peer, |step| {
            let (mut scene, victim) = Scene::new(peer);
            let (mut host, to) = (scene.rig.sender(), scene.peer.eid());
            (0..SHAPE.capacity).for_each(|_| host.try_send(to, MID, 0).unwrap());
            let interest = host.interest_in_sending(to, false);
            fall_asleep(&victim, WorkerIndex(0), interest);
            fall_asleep(&host, WorkerIndex(2), interest);
            scene.peer.try_recv(None, None).unwrap().unwrap();
            assert!(!words::is_parked(WorkerIndex(0)) && words::is_parked(WorkerIndex(2)));
            let outcome = words::kill_at(step, victim, |victim| victim.unwatch(interest));
            scene.evict();
            assert!(!words::is_parked(WorkerIndex(2)), "a wake-up was lost");
            host.unwatch(interest);
            host.try_send_bytes(to, MID, 0, &bytes_of(0)).unwrap();
            assert_eq!(scene.drain().len(), SHAPE.capacity);
            drop(host);
            scene.finish();
            outcome.is_none()
        });
    }
}

/// The peer waits only for its call to the host, so an eviction lets it sleep. If the client sets
/// its futex word and dies before the system call, the host's reply makes no system call either.
#[test]
fn a_waker_of_a_caller_that_waits_for_no_client() {
    let mut was_left_asleep = false;
    at_each_step("a late wake-up", |step| {
        let (mut scene, victim) = Scene::new(Peer::Enclave);
        let (mut host, to) = (scene.rig.sender(), scene.peer.eid());
        let (call, interest) =
            (start(&mut scene.peer, Eid::HOST, SMALL), scene.peer.interest_in_messages());
        scene.peer.watch(interest);
        scene.sleep_on(&call);
        let outcome = words::kill_at(step, victim, |victim| Form::Word.send(victim, to));
        scene.evict();
        was_left_asleep |= words::is_parked(PEER_INDEX);
        serve(&mut host);
        assert!(!words::is_parked(PEER_INDEX), "a wake-up was lost");
        assert_eq!(collect_now(&mut scene.peer, call), Ok(SMALL + 1));
        scene.peer.unwatch(interest);
        scene.drain();
        drop(host);
        scene.finish();
        outcome.is_none()
    });
    assert!(was_left_asleep, "an eviction wakes a caller that it does not concern");
}
