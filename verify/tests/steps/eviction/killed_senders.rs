//! A client is killed at every step of sending and of receiving messages.

use itertools::iproduct;

use super::scene::{at_each_step, bytes_of, warm_up, Form, Peer, Scene, FORMS, PEERS, SHAPE};
use crate::layout::{Health, WorkerIndex};
use crate::ledger::MID;
use crate::rig::ENCLAVE;
use crate::types::MAX_DOMAINS;
use crate::{words, Counters, Eid, Error, Mid, Worker};

/// What waits for the peer when the send starts.
#[derive(Clone, Copy, Debug)]
enum Crowd {
    None,
    /// All but one message of its quota.
    Nearly,
    Full,
    AllBuffers,
}

impl Crowd {
    /// Returns the number of messages, whose values are zero.
    fn send(self, sender: &mut Worker, to: Eid) -> usize {
        let (words, buffers) = match self {
            Crowd::None => (0, 0),
            Crowd::Nearly => (SHAPE.capacity - 1, 0),
            Crowd::Full => (SHAPE.capacity, 0),
            Crowd::AllBuffers => (0, SHAPE.buffers),
        };
        (0..words).for_each(|_| sender.try_send(to, MID, 0).unwrap());
        (0..buffers).for_each(|_| sender.try_send_bytes(to, MID, 0, &bytes_of(0)).unwrap());
        words + buffers
    }
}

/// The peer may receive before the eviction too, and so meets a buffer that is only half sent.
fn kill_sender(peer: Peer, form: Form, before: usize, crowd: Crowd) {
    for is_eager in [false, true] {
        at_each_step((peer, form, before, crowd, is_eager), |step| {
            let (mut scene, mut victim) = Scene::new(peer);
            let to = scene.peer.eid();
            warm_up(&mut victim, &mut scene.peer, before);
            let earlier = crowd.send(&mut victim, to);
            let outcome = words::kill_at(step, victim, |victim| form.send(victim, to));

            let mut received = if is_eager { scene.drain() } else { Vec::new() };
            scene.evict();
            received.extend(scene.drain());
            let arrived = received.len().saturating_sub(earlier) as u64;
            assert_eq!(received, [vec![0; earlier], (1..=arrived).collect()].concat());
            match outcome {
                Some((sent, _)) => assert_eq!(arrived, sent, "messages were lost or doubled"),
                None => assert!(arrived <= form.len()),
            }
            scene.finish();
            outcome.is_none()
        });
    }
}

/// It claims a slot, takes a lease, uses one, or links a new or a used segment.
#[test]
fn a_sender() {
    for (peer, form, before) in iproduct!(PEERS, FORMS, [0, 1, 2, 3, 4, 6]) {
        kill_sender(peer, form, before, Crowd::None);
    }
}

#[test]
fn a_sender_that_finds_no_room() {
    for (peer, form) in iproduct!(PEERS, FORMS) {
        kill_sender(peer, form, 0, Crowd::Full);
        kill_sender(peer, form, 2, Crowd::Nearly);
    }
    PEERS.into_iter().for_each(|peer| kill_sender(peer, Form::Bytes, 0, Crowd::AllBuffers));
}

/// The peer sends to itself, and the victim must first end that lease.
#[test]
fn a_sender_that_ends_anothers_lease() {
    for (peer, before) in iproduct!(PEERS, [2, 3]) {
        at_each_step((peer, before), |step| {
            let (mut scene, victim) = Scene::new(peer);
            let to = scene.peer.eid();
            (0..before).for_each(|_| scene.peer.try_send(to, MID, 0).unwrap());
            let outcome = words::kill_at(step, victim, |victim| Form::Word.send(victim, to));
            scene.evict();
            let received = scene.drain();
            assert_eq!(received[..before], vec![0; before]);
            assert!(received[before..] == [1] || outcome.is_none() && received.len() == before);
            scene.finish();
            outcome.is_none()
        });
    }
}

/// Meanwhile the peer links the very segment that the victim then takes, and frees it again. That
/// link must not pass for the victim's, whose index is the first.
#[test]
fn a_sender_that_was_overtaken_at_a_link() {
    let trial = |stall, death| {
        let (mut scene, mut victim) = Scene::new(Peer::Enclave);
        warm_up(&mut victim, &mut scene.peer, SHAPE.slots - 1);
        let mut other = scene.rig.sender();
        let (done, overtaken) = std::sync::mpsc::channel();
        let overtake = move || {
            // Into the segment after that, and no further, or that one would be in use again.
            scene.drain();
            warm_up(&mut other, &mut scene.peer, SHAPE.slots + 1);
            drop(other);
            done.send(scene).unwrap();
            words::die_after(death);
        };
        let send = |victim: &mut Box<Worker>| {
            words::freeze_at(stall, || victim.try_send(ENCLAVE, MID, 1).unwrap(), overtake)
        };
        let is_killed = words::kill_at(usize::MAX, victim, send).is_none();
        let Ok(mut scene) = overtaken.try_recv() else { return false };
        scene.evict();
        assert!(scene.drain().len() <= 1);
        scene.finish();
        is_killed
    };
    at_each_step("overtaken", |stall| (0..).take_while(|&death| trial(stall, death)).count() != 0);
}

/// An eviction does not search a block that has never had a client.
#[test]
fn a_sender_to_a_client_that_never_was() {
    at_each_step("made up", |step| {
        let (scene, victim) = Scene::new(Peer::Enclave);
        let to = Eid(MAX_DOMAINS + scene.client.index().0 + 1);
        let send = |victim: &mut Box<Worker>| FORMS.map(|form| form.send(victim, to));
        let outcome = words::kill_at(step, victim, send);
        assert!(outcome.is_none_or(|results| results == [(0, Err(Error::PeerGone(to))); 3]));
        scene.evict_and_finish(outcome)
    });
}

/// The ways to receive. Each drops what it takes.
const RECEIVES: [fn(&mut Worker); 3] = [
    |worker| (0..2).for_each(|_| drop(worker.try_recv(None, None).unwrap().unwrap())),
    |worker| assert_eq!(worker.try_recv_batch(None, None, &mut Vec::new(), 4), Ok(4)),
    // It passes over the others, and then takes one of those.
    |worker| {
        worker.try_recv(None, Mid(0)).unwrap().unwrap();
        worker.try_recv(None, MID).unwrap().unwrap();
    },
];

#[test]
fn a_receiver() {
    for (peer, receive, before) in iproduct!(PEERS, 0..RECEIVES.len(), 0..SHAPE.slots) {
        at_each_step((peer, receive, before), |step| {
            let (mut scene, mut victim) = Scene::new(peer);
            let (to, sender) = (scene.client, &mut *scene.peer);
            warm_up(sender, &mut victim, before);
            sender.try_send_bytes(to, MID, 0, &bytes_of(0)).unwrap();
            sender.try_send_batch(to, &[(MID, 0); 2]).unwrap();
            sender.try_send_bytes(to, Mid(0), 0, &[]).unwrap();
            sender.try_send(to, MID, 0).unwrap();
            let outcome = words::kill_at(step, victim, |victim| RECEIVES[receive](victim));
            scene.evict();
            let next = scene.rig.admit(0);
            assert_eq!(scene.peer.counters(next), Ok(Counters::default()));
            scene.finish_with(next);
            outcome.is_none()
        });
    }
}

/// It claims an index, creates a worker, sends to itself, and releases the index.
#[test]
fn a_worker_that_comes_and_goes() {
    at_each_step("a second worker", |step| {
        let (mut scene, victim) = Scene::new(Peer::Enclave);
        let outcome = words::kill_at(step, (victim, None), |(_, second)| {
            let worker = second.insert(scene.rig.worker(scene.client));
            assert_eq!(Form::Bytes.send(worker, scene.client), (1, Ok(())));
            assert!(worker.try_recv_request(None, None).unwrap().is_none());
            *second = None;
            scene.rig.region.release_worker_index(WorkerIndex(2));
        });
        scene.evict_and_finish(outcome)
    });
}

/// It pins its own queue's tail, to end a lease.
#[test]
fn a_client_that_reports_its_failure() {
    for before in [0, 6] {
        at_each_step(before, |step| {
            let (mut scene, mut victim) = Scene::new(Peer::Enclave);
            warm_up(&mut scene.peer, &mut victim, before);
            let view = scene.rig.views().find(|view| view.eid == scene.client).unwrap();
            let outcome =
                words::kill_at(step, victim, |_| view.set_health(view.eid, Health::Failed));
            scene.evict_and_finish(outcome)
        });
    }
}
