//! A live peer freezes at every step of a send, a call or a reply to a client. Meanwhile that client
//! dies and its block goes to the next, who must get nothing of it.

use itertools::iproduct;

use super::scene::{at_each_step, start, warm_up, Scene, FORMS, NAP, PEERS, SHAPE};
use crate::audit::assert_gets_nothing;
use crate::dialogue::{answer, body, collect_now, hand_on, serve, take, LARGE, SMALL};
use crate::layout::Health;
use crate::ledger::MID;
use crate::rig::Rig;
use crate::stalls::each_step;
use crate::{words, Eid, Error, Worker};

/// Returns the result of `act`, unless that ended before `step`. The client dies with `victim`.
///
/// The newcomer has a message and a call of its own under way when the peer resumes.
fn replace_during<T>(
    step: usize,
    scene: Scene,
    victim: impl Sized + 'static,
    act: impl FnOnce(&mut Worker) -> T,
) -> Option<(T, Scene, Eid)> {
    let Scene { mut rig, client, mut peer } = scene;
    let mut result = None;
    let (rig, mut newcomer, mut host, call) = words::during(
        step,
        || result = Some(act(&mut peer)),
        move || {
            words::kill_at(0, victim, |_| ());
            rig.evict(client);
            let next = rig.admit(0);
            let (mut newcomer, mut host) = (rig.worker(next), rig.sender());
            host.try_send_bytes(next, MID, 77, &body(LARGE + 1)).unwrap();
            let call = start(&mut newcomer, Eid::HOST, 3);
            (rig, newcomer, host, call)
        },
    )?;
    let own = newcomer.try_recv(None, None).unwrap().unwrap();
    assert_eq!((own.from, own.value), (Eid::HOST, 77), "a newcomer gets an old message");
    assert_eq!(own.buffer.unwrap().to_vec(), body(LARGE + 1), "a buffer has two owners");
    assert_gets_nothing(&mut newcomer);
    assert!(!call.is_ready(), "a call got another's reply");
    serve(&mut host);
    assert_eq!(collect_now(&mut newcomer, call), Ok(4));
    Some((result.unwrap(), Scene { rig, client, peer }, newcomer.eid()))
}

/// It claims a slot, takes a lease, uses one, links a segment, or waits for room.
#[test]
fn a_sender() {
    let starts = [(0, 0), (1, 0), (2, 0), (3, 0), (4, 0), (6, 0), (0, SHAPE.capacity)];
    for (peer, form, (before, waiting)) in iproduct!(PEERS, FORMS, starts) {
        at_each_step((peer, form, before, waiting), |step| {
            let (mut scene, mut victim) = Scene::new(peer);
            let to = scene.client;
            warm_up(&mut scene.peer, &mut victim, before);
            (0..waiting).for_each(|_| scene.peer.try_send(to, MID, 0).unwrap());
            let Some(((_, result), scene, next)) =
                replace_during(step, scene, victim, |peer| form.send(peer, to))
            else {
                return false;
            };
            let in_time = if waiting == 0 { Ok(()) } else { Err(Error::TimedOut) };
            assert!(result == in_time || result == Err(Error::PeerGone(to)), "{result:?}");
            scene.finish_with(next);
            true
        });
    }
}

/// The newcomer stays silent here, so nothing but the eviction itself has moved the tail.
#[test]
fn a_sender_to_a_queue_that_stays_empty() {
    for (peer, form, before) in iproduct!(PEERS, FORMS, 0..SHAPE.slots) {
        at_each_step((peer, form, before), |step| {
            let (Scene { mut rig, client, mut peer }, mut victim) = Scene::new(peer);
            warm_up(&mut peer, &mut victim, before);
            let Some((mut rig, next)) = words::during(
                step,
                || _ = form.send(&mut peer, client),
                move || {
                    words::kill_at(0, victim, |_| ());
                    rig.evict(client);
                    let next = rig.admit(0);
                    (rig, next)
                },
            ) else {
                return false;
            };
            assert_gets_nothing(&mut rig.worker(next));
            Scene { rig, client, peer }.finish_with(next);
            true
        });
    }
}

#[test]
fn a_caller() {
    for (peer, len, before) in iproduct!(PEERS, [SMALL, LARGE], [0, 2, 3]) {
        at_each_step((peer, len, before), |step| {
            let (mut scene, mut victim) = Scene::new(peer);
            let to = scene.client;
            warm_up(&mut scene.peer, &mut victim, before);
            let call = |peer: &mut Worker| peer.try_start_call(to, MID, &body(len));
            let Some((call, mut scene, next)) = replace_during(step, scene, victim, call) else {
                return false;
            };
            let result = call.and_then(|call| scene.peer.collect_timeout(call, NAP));
            assert_eq!(result.err(), Some(Error::PeerGone(to)));
            scene.finish_with(next);
            true
        });
    }
}

#[test]
fn a_replier() {
    for (peer, len) in iproduct!(PEERS, [SMALL, LARGE]) {
        at_each_step((peer, len), |step| {
            let (mut scene, mut victim) = Scene::new(peer);
            let call = start(&mut victim, scene.peer.eid(), len);
            let request = take(&mut scene.peer);
            let outcome = replace_during(step, scene, (victim, call), |peer| answer(peer, request));
            outcome.map(|(_, scene, next)| scene.finish_with(next)).is_some()
        });
    }
}

/// The peer calls itself, and forwards that request to the client.
#[test]
fn a_relay() {
    for (peer, len) in iproduct!(PEERS, [SMALL, LARGE]) {
        at_each_step((peer, len), |step| {
            let (mut scene, victim) = Scene::new(peer);
            let (own, to) = (scene.peer.eid(), scene.client);
            let (call, request) = (start(&mut scene.peer, own, len), take(&mut scene.peer));
            let forward = |peer: &mut Worker| hand_on(peer, request, to);
            let Some((_, mut scene, next)) = replace_during(step, scene, victim, forward) else {
                return false;
            };
            assert_eq!(collect_now(&mut scene.peer, call), Err(Error::PeerGone(to)));
            scene.finish_with(next);
            true
        });
    }
}

/// The other way round: the eviction freezes at every step, and the peer sends in the meantime.
#[test]
fn an_eviction() {
    for (peer, form, before) in iproduct!(PEERS, FORMS, [2, 3]) {
        at_each_step((peer, form, before), |step| {
            let (Scene { rig, client, mut peer }, mut victim) = Scene::new(peer);
            warm_up(&mut peer, &mut victim, before);
            words::kill_at(0, victim, |_| ());
            let send = move || {
                let (_, result) = form.send(&mut peer, client);
                assert!(result.is_ok() || result == Err(Error::PeerGone(client)), "{result:?}");
                peer
            };
            let peer = words::during(step, || rig.evict(client), send);
            peer.map(|peer| Scene { rig, client, peer }.finish()).is_some()
        });
    }
}

/// The two are in different processes, so no lock keeps them apart.
#[test]
fn a_client_that_fails_keeps_its_hazard_through_a_shutdown() {
    let mut pinned = 0;
    each_step(|step| {
        let mut rig = Rig::new(SHAPE);
        let client = rig.admit(0);
        let (host, view) = (rig.region.clone(), rig.views().last().unwrap());
        let hazards = host.layout.resident.hazards.within(view.base);
        let read = move || {
            Vec::from_iter(
                (0..2 * hazards.count as usize).map(|at| words::peek(hazards.start + at)),
            )
        };
        let fail = || view.set_health(client, Health::Failed).unwrap();
        let seen = words::during(step, fail, move || (read(), host.shut_down(), read()));
        let Some((before, (), after)) = seen else { return false };
        assert_eq!(before, after, "a hazard was lost at step {step}");
        pinned += usize::from(before.iter().any(|&hazard| hazard != 0));
        true
    });
    assert!(pinned > 0);
}
