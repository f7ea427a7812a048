//! A client is killed at every step of making, answering and forwarding a call.

use itertools::iproduct;

use super::scene::{at_each_step, start, warm_up, Scene, NAP, PEERS, PEER_INDEX};
use crate::dialogue::{answer, body, collect_now, hand_on, number, take, LARGE, SMALL};
use crate::ledger::MID;
use crate::{words, Eid, Error, Request, Worker};

const LENS: [u8; 2] = [SMALL, LARGE];

fn requests(server: &mut Worker) -> Vec<Request> {
    std::iter::from_fn(|| server.try_recv_request(None, None).unwrap()).collect()
}

/// It sends a request, sleeps, and gives the call up. The peer takes the request before or after
/// the eviction, and answers when the next client has a call in the same reply slot.
#[test]
fn a_caller_that_gets_no_reply() {
    for (peer, len, before, is_eager) in iproduct!(PEERS, LENS, [0, 2, 3], [false, true]) {
        at_each_step((peer, len, before, is_eager), |step| {
            let (mut scene, mut victim) = Scene::new(peer);
            let (to, mut is_started) = (scene.peer.eid(), false);
            warm_up(&mut victim, &mut scene.peer, before);
            let outcome = words::kill_at(step, victim, |victim| {
                let call = start(victim, to, len);
                is_started = true;
                assert_eq!(victim.collect_timeout(call, NAP).err(), Some(Error::TimedOut));
            });
            let mut late = if is_eager { requests(&mut scene.peer) } else { Vec::new() };
            scene.evict();
            late.extend(requests(&mut scene.peer));
            let arrived = late.len() + scene.peer.counters(to).unwrap().discarded as usize;
            assert!((usize::from(is_started)..=1).contains(&arrived), "requests: {late:?}");

            let next = scene.rig.admit(0);
            let mut newcomer = scene.rig.worker(next);
            let call = start(&mut newcomer, to, 3);
            if let Some(mut request) = late.pop() {
                assert_eq!((request.from, number(&request.payload)), (scene.client, len));
                assert!(!request.is_awaited());
                // As a dispatcher answers, which does not ask whether the caller is there.
                assert_eq!(scene.peer.answer(&mut request.reply_to, &body(len), false), Ok(false));
            }
            assert!(!call.is_ready(), "a call got another's reply");
            let request = take(&mut scene.peer);
            assert!(answer(&mut scene.peer, request));
            assert_eq!(collect_now(&mut newcomer, call), Ok(4));
            drop(newcomer);
            scene.finish_with(next);
            outcome.is_none()
        });
    }
}

/// It collects its reply or drops the call, and so frees the reply's buffer.
#[test]
fn a_caller_that_has_its_reply() {
    for (peer, len, collects) in iproduct!(PEERS, LENS, [false, true]) {
        at_each_step((peer, len, collects), |step| {
            let (mut scene, mut victim) = Scene::new(peer);
            let call = start(&mut victim, scene.peer.eid(), len);
            let request = take(&mut scene.peer);
            assert!(answer(&mut scene.peer, request));
            let outcome = words::kill_at(step, (victim, Some(call)), |(victim, call)| {
                victim.wake_only_for(call.as_ref());
                if let Some(call) = call.take().filter(|_| collects) {
                    assert_eq!(
                        victim.collect(call).map(|reply| reply.len()),
                        Ok(usize::from(len) + 1)
                    );
                }
            });
            scene.evict_and_finish(outcome)
        });
    }
}

/// When the caller looks.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Look {
    BeforeTheEviction,
    /// It sleeps until it is woken, by which time the block has its next client.
    WhenWoken,
}

/// It takes a request, and replies or drops it.
#[test]
fn a_callee() {
    let looks = [Look::BeforeTheEviction, Look::WhenWoken];
    for (peer, len, replies, look) in iproduct!(PEERS, LENS, [true, false], looks) {
        at_each_step((peer, len, replies, look), |step| {
            let (mut scene, victim) = Scene::new(peer);
            let mut call = Some(start(&mut scene.peer, scene.client, len));
            scene.sleep_on(call.as_ref().unwrap());
            let outcome = words::kill_at(step, victim, |victim| {
                let request = take(victim);
                assert!(!replies || answer(victim, request));
            });
            let early = call.take_if(|_| look == Look::BeforeTheEviction);
            let early = early.map(|call| collect_now(&mut scene.peer, call));
            scene.evict();
            let next = scene.rig.admit(0);
            assert!(early.is_some() || !words::is_parked(PEER_INDEX), "a wake-up was lost");

            let result = early.unwrap_or_else(|| collect_now(&mut scene.peer, call.unwrap()));
            let served = if replies { Ok(len + 1) } else { Err(Error::Unanswered) };
            let lost = if look == Look::WhenWoken {
                Error::PeerGone(scene.client)
            } else {
                Error::TimedOut
            };
            assert!(result == served || outcome.is_none() && result == Err(lost), "{result:?}");
            scene.finish_with(next);
            outcome.is_none()
        });
    }
}

/// The host calls the client, which forwards the request to the peer.
#[test]
fn a_relay() {
    for (peer, len, is_eager) in iproduct!(PEERS, LENS, [false, true]) {
        at_each_step((peer, len, is_eager), |step| {
            let (mut scene, mut victim) = Scene::new(peer);
            let (mut caller, to) = (scene.rig.sender(), scene.peer.eid());
            let (call, request) = (start(&mut caller, scene.client, len), take(&mut victim));
            let outcome = words::kill_at(step, (victim, Some(request)), |(victim, request)| {
                victim.forward(request.take().unwrap(), to, MID, &body(len)).unwrap();
            });
            let mut handed = if is_eager { requests(&mut scene.peer) } else { Vec::new() };
            scene.evict();
            let next = scene.rig.admit(0);
            handed.extend(requests(&mut scene.peer));
            assert!((usize::from(outcome.is_some())..=1).contains(&handed.len()), "{handed:?}");
            assert!(outcome.is_none() || !call.is_ready(), "a call depends on its relay");

            let result = match handed.pop() {
                Some(request) => {
                    assert_eq!(request.from, Eid::HOST);
                    assert!(answer(&mut scene.peer, request));
                    Ok(len + 1)
                }
                None => Err(Error::PeerGone(scene.client)),
            };
            assert_eq!(collect_now(&mut caller, call), result);
            drop(caller);
            scene.finish_with(next);
            outcome.is_none()
        });
    }
}

/// The peer forwards a request whose caller gives it up at any step of that, and uses the slot to
/// call the client. That call must still know whom it waits for when the block has changed hands.
#[test]
fn a_callee_whose_reply_slot_a_late_relay_has_met() {
    for peer in PEERS {
        at_each_step(peer, |step| {
            let (mut scene, victim) = Scene::new(peer);
            let (mut caller, client) = (scene.rig.sender(), scene.client);
            let first = start(&mut caller, scene.peer.eid(), SMALL);
            let request = take(&mut scene.peer);
            let forward = || hand_on(&mut scene.peer, request, client).unwrap();
            let Some((mut caller, second)) = words::during(step, forward, move || {
                drop(first);
                let second = start(&mut caller, client, SMALL);
                (caller, second)
            }) else {
                return false;
            };
            words::kill_at(0, victim, |_| ());
            scene.evict();
            let next = scene.rig.admit(0);
            assert_eq!(collect_now(&mut caller, second), Err(Error::PeerGone(client)));
            drop(caller);
            scene.finish_with(next);
            true
        });
    }
}
