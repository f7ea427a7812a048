//! A peer freezes at every step of a send, a call or a reply to an enclave. Meanwhile that enclave
//! is restarted, and its new instance must get nothing that was meant for the old one.

use itertools::iproduct;

use crate::audit::{assert_all_is_back, assert_full_quota, assert_gets_nothing, for_clients};
use crate::dialogue::{answer, body, collect_now, serve, take, LARGE, SMALL};
use crate::eviction::scene::{at_each_step, start, warm_up, FORMS, NAP};
use crate::layout::Health;
use crate::ledger::MID;
use crate::rig::{Rig, Shape, ENCLAVE};
use crate::{words, Eid, Error, Worker};

const SHAPE: Shape = for_clients(5, 4, 8);
const GONE: Error = Error::PeerGone(ENCLAVE);

/// The accesses that a send makes before it notes the epoch. One that freezes among them has not
/// begun, and so is rightly meant for the new instance.
const PROLOGUE: usize = 6;

/// A host worker, and a worker of the enclave's first instance.
fn scene() -> (Rig, Box<Worker>, Box<Worker>) {
    let mut rig = Rig::new(SHAPE);
    let (peer, old) = (rig.sender(), rig.receiver());
    (rig, peer, old)
}

/// Freezes `act` at `step` for a restart, and has `check` look at its result. Returns `false` if
/// `act` ended before that step. The old instance goes with `old`.
///
/// The new instance has a buffer and a call of its own under way when the peer resumes.
fn restart_during<T>(
    step: usize,
    (mut rig, mut peer, old): (Rig, Box<Worker>, impl Sized + 'static),
    act: impl FnOnce(&mut Worker) -> T,
    check: impl FnOnce(T, &mut Worker),
) -> bool {
    let mut result = None;
    let restart = move || {
        rig.region.set_health(ENCLAVE, Health::Failed).unwrap();
        drop(old);
        rig.restart(ENCLAVE);
        let (mut new, mut host) = (rig.receiver(), rig.sender());
        host.try_send_bytes(ENCLAVE, MID, 77, &body(LARGE + 1)).unwrap();
        let call = start(&mut new, Eid::HOST, 3);
        (rig, new, host, call)
    };
    let frozen = words::during(step, || result = Some(act(&mut peer)), restart);
    let Some((mut rig, mut new, mut host, call)) = frozen else { return false };

    let own = new.try_recv(None, None).unwrap().unwrap();
    assert_eq!(own.value, 77, "a newcomer gets an old message");
    assert_eq!(own.buffer.unwrap().to_vec(), body(LARGE + 1), "a buffer has two owners");
    assert!(!call.is_ready(), "a call got another's reply");
    serve(&mut host);
    assert_eq!(collect_now(&mut new, call), Ok(4));
    if step >= PROLOGUE {
        assert_gets_nothing(&mut new);
        check(result.take().unwrap(), &mut peer);
    }
    drop(result);
    while new.try_recv(None, None).unwrap().is_some() {}
    while new.try_recv_request(None, None).unwrap().is_some() {}
    drop((peer, new, host));
    assert_all_is_back(&rig);
    let (mut sender, mut receiver) = (rig.sender(), rig.receiver());
    assert_full_quota(&rig, &mut sender, &mut receiver);
    true
}

/// It claims a slot, takes a lease, uses one, links a segment, or waits for room.
#[test]
fn a_sender() {
    let starts = [(0, 0), (1, 0), (2, 0), (3, 0), (4, 0), (6, 0), (0, SHAPE.capacity)];
    for (form, (before, waiting)) in iproduct!(FORMS, starts) {
        at_each_step((form, before, waiting), |step| {
            let (rig, mut peer, mut old) = scene();
            warm_up(&mut peer, &mut old, before);
            (0..waiting).for_each(|_| peer.try_send(ENCLAVE, MID, 0).unwrap());
            let in_time = if waiting == 0 { Ok(()) } else { Err(Error::TimedOut) };
            let check = |(_, result), _: &mut _| assert!(result == in_time || result == Err(GONE));
            restart_during(step, (rig, peer, old), |peer| form.send(peer, ENCLAVE), check)
        });
    }
}

#[test]
fn a_caller() {
    for (len, before) in iproduct!([SMALL, LARGE], [0, 2, 3]) {
        at_each_step((len, before), |step| {
            let (rig, mut peer, mut old) = scene();
            warm_up(&mut peer, &mut old, before);
            let call = |peer: &mut Worker| peer.try_start_call(ENCLAVE, MID, &body(len));
            restart_during(step, (rig, peer, old), call, |call, peer| {
                assert_eq!(call.and_then(|call| peer.collect_timeout(call, NAP)).err(), Some(GONE));
            })
        });
    }
}

/// The old instance never gives its call up, as one that has crashed would not.
#[test]
fn a_replier() {
    for len in [SMALL, LARGE] {
        at_each_step(len, |step| {
            let (rig, mut peer, mut old) = scene();
            std::mem::forget(start(&mut old, Eid::HOST, len));
            let request = take(&mut peer);
            restart_during(step, (rig, peer, old), |peer| answer(peer, request), |_, _| ())
        });
    }
}

/// A sender that has seen the enclave well must not get a lease that outlasts its failure.
#[test]
fn a_send_that_begins_after_a_failure_is_refused() {
    for before in 0..SHAPE.slots {
        at_each_step(before, |step| {
            let (rig, mut peer, mut old) = scene();
            warm_up(&mut peer, &mut old, before);
            let host = rig.region.clone();
            let fail = move || host.set_health(ENCLAVE, Health::Failed).unwrap();
            let has_failed = words::freeze_at(step, || _ = peer.try_send(ENCLAVE, MID, 0), fail);
            assert!(!has_failed || peer.try_send(ENCLAVE, MID, 1) == Err(GONE), "a lease outlasts");
            has_failed
        });
    }
}
