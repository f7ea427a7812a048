//! Calls over the memory that lies, with the same promises as for messages.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::dialogue::{for_calls, SECOND};
use crate::hostile::{bounded, for_seeds, is_known, liar, Dice};
use crate::layout::WorkerIndex;
use crate::rig::{Rig, ENCLAVE};
use crate::tuning::RETRY_BUDGET;
use crate::{watch, words, Call, Eid, Error, Mid, Payload, Request, Worker};

const LONGEST: usize = for_calls(0, 0).longest;
const TIMEOUT: Duration = Duration::from_millis(1);

/// A worker, and the calls and requests that it has open.
pub(crate) struct Party {
    pub(crate) worker: Box<Worker>,
    index: WorkerIndex,
    calls: Vec<Call>,
    requests: Vec<Request>,
}

fn check(payload: Payload) {
    assert!(payload.len() <= LONGEST);
    assert!(payload.copy_to(&mut [0; LONGEST]).map_or(true, |len| len == payload.len()));
}

impl Party {
    pub(crate) fn new(worker: Box<Worker>, index: WorkerIndex) -> Self {
        Party { worker, index, calls: vec![], requests: vec![] }
    }

    pub(crate) fn leave(self) {
        self.calls.into_iter().for_each(|call| bounded(|| drop(call)));
        self.requests.into_iter().for_each(|request| bounded(|| drop(request)));
        bounded(|| drop(self.worker));
    }

    /// One use of any part of the calls' API that has an end.
    pub(crate) fn act(&mut self, dice: &mut Dice, eids: &[Eid], rig: &Rig) -> Result<(), Error> {
        let Party { worker, index, calls, requests } = self;
        let (to, tag) = (eids[dice.below(eids.len() as u64) as usize], Mid(dice.below(3) as u32));
        let (from, mid) = ((dice.below(6) == 0).then_some(to), (dice.below(4) == 0).then_some(tag));
        let bytes = &[1; LONGEST + 1][..dice.below(LONGEST as u64 + 2) as usize];
        let before = requests.len();
        match dice.below(20) {
            0..=3 => calls.push(worker.try_start_call(to, tag, bytes)?),
            4 => worker.try_notify(to, tag, bytes)?,
            5 => check(worker.call_timeout(to, tag, bytes, TIMEOUT)?),
            6..=8 => requests.extend(worker.try_recv_request(from, mid)?),
            9 => requests.push(worker.recv_request_timeout(from, mid, TIMEOUT)?),
            10 => _ = worker.try_recv(from, mid)?,
            11..=12 => {
                _ = requests.pop().map(|request| worker.reply(request, bytes)).transpose()?
            }
            13 => {
                let Some(request) = requests.pop() else { return Ok(()) };
                // A forward may wait for ever, so the host ends the lies and stops a long one.
                let (region, index, mut sent) = (rig.region.clone(), *index, Ok(()));
                let stop = move || {
                    words::set_liar(None);
                    region.stop(index);
                };
                if words::freeze_at(
                    RETRY_BUDGET,
                    || sent = worker.forward(request, to, tag, bytes),
                    stop,
                ) {
                    rig.region.release_worker_index(index);
                    rig.region.claim_worker_index(index);
                    words::set_liar(Some(liar(Dice::new(dice.word()))));
                }
                sent?
            }
            14..=15 if !calls.is_empty() => {
                check(worker.collect_timeout(calls.remove(0), TIMEOUT)?)
            }
            16 => {
                worker.wake_only_for(calls.last());
                _ = calls.pop().map(|call| call.is_ready() || worker.watch_call(&call));
            }
            17 => {
                _ = requests.pop().filter(Request::is_awaited).map(|request| check(request.payload))
            }
            18 => {
                let interests =
                    [worker.interest_in_messages(), worker.interest_in_sending(to, true)];
                interests.into_iter().for_each(|interest| worker.watch(interest));
                interests.into_iter().for_each(|interest| worker.unwatch(interest));
            }
            _ => {
                rig.region.join_pool(*index);
                if rig.region.is_idle(worker.eid(), *index) || dice.below(8) == 0 {
                    rig.region.retire(*index);
                }
                worker.region().expect_server();
            }
        }
        if let Some(request) = requests.get(before) {
            assert!(is_known(request.from, eids), "{request:?} has an unknown sender");
            assert!(from.is_none_or(|from| from == request.from), "{request:?} does not match");
            assert!(mid.is_none_or(|mid| mid == request.mid), "{request:?} does not match");
            assert!(request.payload.len() <= LONGEST);
        }
        Ok(())
    }
}

#[test]
fn no_lie_breaks_a_caller_or_a_callee() {
    let mut errors = BTreeSet::new();
    for_seeds(1, |mut dice| {
        let mut rig = Rig::new(for_calls(1 + dice.below(8) as usize, 2 << dice.below(3)));
        watch::stop();
        let mut parties = [(0, Eid::HOST), (1, ENCLAVE), (2, ENCLAVE), (3, SECOND)]
            .map(|(index, eid)| Party::new(rig.worker(eid), WorkerIndex(index)));
        let honest = dice.below(60);
        for turn in 0..120 {
            if turn == honest {
                words::set_liar(Some(liar(Dice::new(dice.word()))));
            }
            let party = &mut parties[dice.below(4) as usize];
            errors.extend(
                bounded(|| party.act(&mut dice, &[Eid::HOST, ENCLAVE, SECOND], &rig))
                    .err()
                    .map(|e| format!("{e:?}")),
            );
        }
        bounded(|| rig.region.shut_down());
        parties.into_iter().for_each(Party::leave);
    });
    for kind in ["Header", "Buffer", "Progress", "PeerGone", "Unanswered", "TooManyCalls"] {
        assert!(errors.iter().any(|error| error.contains(kind)), "no lie led to {kind}");
    }
}

/// Each attempt to lock, enrol in or abandon the slot finds another state of the same generation.
#[test]
fn a_reply_slot_that_never_holds_still_ends_a_reply_and_a_wait() {
    let mut rig = Rig::new(for_calls(8, 8));
    let (mut caller, mut server) = (rig.sender(), rig.receiver());
    let call = caller.try_start_call(ENCLAVE, Mid(0), &[]).unwrap();
    let request = server.try_recv_request(None, None).unwrap().unwrap();
    let (slot, mut flags) =
        (rig.region.block(Eid::HOST).unwrap() + rig.region.layout().resident.reply_slots.start, 2);
    words::set_liar(Some(Box::new(move |at, truth| {
        flags ^= u64::from(at == slot) << 2;
        truth | if at == slot { flags } else { 0 }
    })));
    assert_eq!(bounded(|| server.reply(request, &[])), Ok(false));
    bounded(|| drop(caller.collect_timeout(call, 3 * TIMEOUT)));
}
