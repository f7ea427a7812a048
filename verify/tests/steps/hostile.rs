//! A memory that may give a different value on every read. Whatever it gives, a call returns within
//! its bound, does not panic, writes only inside the region, and delivers only sound messages.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::frame::{Endpoint, Envelope};
use crate::layout::{block, header::ALIVE};
use crate::ledger::{Receiver, Sender};
use crate::raw::WORDS;
use crate::rig::{shape, Rig, ENCLAVE};
use crate::stalls::naming;
use crate::tuning::RETRY_BUDGET;
use crate::types::Offset;
use crate::{watch, words, Eid, Error, Invariant, Message, Mid, Worker};

/// No step of a retry loop takes more accesses, and no call here has more than four such loops.
const MOST_ACCESSES: usize = 4 * 40 * RETRY_BUDGET;

pub(crate) struct Dice(fastrand::Rng);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Dice(fastrand::Rng::with_seed(seed))
    }

    pub(crate) fn word(&mut self) -> u64 {
        self.0.u64(..)
    }

    pub(crate) fn below(&mut self, bound: u64) -> u64 {
        self.0.u64(..bound)
    }

    /// Returns mostly values near the truth, since those get past the first check.
    fn lie(&mut self, at: Offset, truth: u64) -> u64 {
        match self.below(8) {
            0 => self.word(),
            1 => [0, u64::MAX, u32::MAX.into(), 1 << 63][self.below(4) as usize],
            2 => self.below(64),
            3 => words::peek(Offset((at.0 ^ 1 << self.below(5)) % WORDS)),
            4 => truth.wrapping_add(self.below(17)).wrapping_sub(8),
            5 => truth ^ 1 << self.below(64),
            _ => truth ^ 1 << self.below(8),
        }
    }
}

/// Lies now and then, or about some words every time, or gives some words one value for good.
pub(crate) fn liar(mut dice: Dice) -> words::Liar {
    let (style, odds, salt) = (dice.below(3), 2 << dice.below(7), dice.word());
    Box::new(move |at, truth| {
        let mut of_word = Dice::new(salt ^ at.0 as u64);
        match style {
            0 if dice.below(odds) == 0 => dice.lie(at, truth),
            1 if of_word.below(odds.min(16)) == 0 => dice.lie(at, truth),
            2 if of_word.below(odds.min(16)) == 0 => of_word.lie(at, 0),
            _ => truth,
        }
    })
}

/// Returns whether `eid` is one of `eids`, or another client with the index of one.
pub(crate) fn is_known(eid: Eid, eids: &[Eid]) -> bool {
    eids.iter().any(|known| (known.index(), known.is_client()) == (eid.index(), eid.is_client()))
}

fn check(message: &Message, eids: &[Eid], longest: usize, from: Option<Eid>, mid: Option<Mid>) {
    assert!(is_known(message.from, eids), "{message:?} has an unknown sender");
    assert_eq!(
        (from.unwrap_or(message.from), mid.unwrap_or(message.mid)),
        (message.from, message.mid)
    );
    if let Some(buffer) = &message.buffer {
        assert!(buffer.to_vec().len() <= longest);
    }
}

/// One call of any kind that has an end. Some of the messages that it gets stay in `held`.
pub(crate) fn call(
    worker: &mut Worker,
    eids: &[Eid],
    dice: &mut Dice,
    held: &mut Vec<Message>,
) -> Result<(), Error> {
    let (to, tag) = (eids[dice.below(eids.len() as u64) as usize], Mid(dice.below(3) as u32));
    let (from, mid) = ((dice.below(4) == 0).then_some(to), (dice.below(3) == 0).then_some(tag));
    let (before, timeout) = (held.len(), Duration::from_millis(1));
    match dice.below(13) {
        0..=2 => worker.try_send(to, tag, 0)?,
        3 => worker.try_send_bytes(to, tag, 0, &[1; 64][..dice.below(65) as usize])?,
        4 => worker.try_send_batch(to, &[(tag, 0); 3])?,
        5 => worker.send_timeout(to, tag, 0, timeout)?,
        6 => worker.send_bytes_timeout(to, tag, 0, &[], timeout)?,
        7..=9 => held.extend(worker.try_recv(from, mid)?),
        10 => _ = worker.try_recv_batch(from, mid, held, 4)?,
        11 => held.push(worker.recv_timeout(from, mid, timeout)?),
        _ => _ = worker.counters(to)?,
    }
    held[before..]
        .iter()
        .for_each(|message| check(message, eids, worker.max_frame_len(), from, mid));
    held.truncate(dice.below(3) as usize);
    Ok(())
}

pub(crate) fn bounded<T>(what: impl FnOnce() -> T) -> T {
    let start = words::accesses();
    let result = what();
    let accesses = words::accesses() - start;
    assert!(accesses <= MOST_ACCESSES, "a call is not bounded: it made {accesses} accesses");
    result
}

/// Runs `trial` with the dice of one seed in `step`. A panic names the seed.
pub(crate) fn for_seeds(step: usize, mut trial: impl FnMut(Dice)) {
    let seeds = std::env::var("FASTSGX_HOSTILE_SEEDS").map_or(3000, |seeds| seeds.parse().unwrap());
    (0..seeds).step_by(step).for_each(|seed| naming(("seed", seed), || trial(Dice::new(seed))));
}

#[test]
fn no_lie_breaks_a_call() {
    let mut broken = BTreeSet::new();
    for_seeds(1, |mut dice| {
        let mut rig = Rig::new(shape(1 + dice.below(8) as usize, 2 << dice.below(3)));
        watch::stop();
        let mut workers = [rig.sender(), rig.sender(), rig.receiver(), rig.receiver()];
        let (mut held, honest) = (Vec::new(), dice.below(60));
        for turn in 0..120 {
            if turn == honest {
                words::set_liar(Some(liar(Dice::new(dice.word()))));
            }
            let worker = &mut workers[dice.below(4) as usize];
            if let Err(Error::Corrupt { invariant }) =
                bounded(|| call(worker, &[Eid::HOST, ENCLAVE], &mut dice, &mut held))
            {
                assert!(turn >= honest, "{invariant:?} on an honest memory");
                broken.insert(format!("{invariant:?}"));
            }
        }
        bounded(|| rig.region.shut_down());
        bounded(|| drop((workers, held)));
    });
    assert_eq!(Vec::from_iter(broken), ["Buffer", "Header", "Progress", "Quota", "Segment"]);
}

#[test]
fn a_tail_that_never_holds_still_ends_a_send() {
    let mut rig = Rig::new(shape(8, 8));
    let (mut sender, tail) =
        (Sender::new(&mut rig, 1), rig.region.block(ENCLAVE).unwrap() + block::TAIL);
    let mut flip = 0;
    words::set_liar(Some(Box::new(move |at, truth| {
        flip ^= u64::from(at == tail) << 2;
        if at == tail {
            truth ^ flip
        } else {
            truth
        }
    })));
    assert_eq!(bounded(|| sender.word()), Err(Invariant::Progress.into()));
}

#[test]
fn a_batch_does_not_swallow_a_corrupt_message() {
    let mut rig = Rig::new(shape(8, 8));
    let (mut sender, mut receiver) = (Sender::new(&mut rig, 1), Receiver::new(&mut rig));
    sender.batch(3).unwrap();
    let second =
        rig.region.block(ENCLAVE).unwrap() + rig.region.layout().resident.segments.start + 2;
    words::poke(second, words::peek(second) | 0xf);
    receiver.batch(3);
    assert_eq!(receiver.try_one().err(), Some(Invariant::Header.into()));
    receiver.drain();
    assert_eq!(receiver.log, [1000, 1002]);
}

#[test]
fn a_faked_fork_neither_resets_shared_state_nor_shortens_a_buffer() {
    let mut rig = Rig::new(shape(8, 8));
    let (mut sender, mut receiver) = (Sender::new(&mut rig, 1), Receiver::new(&mut rig));
    sender.bytes().unwrap();
    let buffer = receiver.try_one().unwrap().unwrap().buffer.unwrap();
    receiver.worker.shared(|| 1u8);
    words::poke(ALIVE, 0);
    assert_eq!(*receiver.worker.shared(|| 2u8), 1);
    assert_eq!(buffer.to_vec().len(), buffer.len());
}

#[test]
fn a_long_batch_that_is_always_closed_is_bounded_too() {
    let mut rig = Rig::new(shape(200, 256));
    let mut sender = Sender::new(&mut rig, 1);
    close_every_slot(&rig, ENCLAVE);
    assert_eq!(bounded(|| sender.batch(200)), Err(Invariant::Progress.into()));
}

/// Every segment seems marked, or owned though unmarked, or pinned once it has been taken.
#[test]
fn a_pool_that_never_yields_a_segment_is_bounded_too() {
    for lie in 0..3 {
        let mut rig = Rig::new(shape(8, 2));
        let (mut sender, base) = (Sender::new(&mut rig, 1), rig.region.block(ENCLAVE).unwrap());
        sender.word().unwrap();
        let layout = rig.region.layout();
        let (marks, hazard) =
            (base + layout.resident.segment_marks, base + layout.resident.hazards.start);
        let owners = layout.resident.segment_owners.within(base);
        words::set_liar(Some(Box::new(move |at, truth| match lie {
            0 if at == marks => u64::MAX,
            1 if at == marks => 0,
            1 if (owners.start..owners.at(owners.count)).contains(&at) => 2,
            2 if at == hazard && words::peek(owners.at(1)) != 0 => 2,
            _ => truth,
        })));
        assert_eq!(bounded(|| sender.word()), Err(Invariant::Progress.into()));
    }
}

/// Makes every push to a domain's queue use up its bound.
fn close_every_slot(rig: &Rig, eid: Eid) {
    let base = rig.region.block(eid).unwrap();
    let first_slot = base + rig.region.layout().resident.segments.start;
    words::set_liar(Some(Box::new(move |at, truth| match at {
        _ if at == first_slot => 1,
        _ if at == base + block::HEAD || at == base + block::TAIL => 0,
        _ => truth,
    })));
}

#[test]
fn answers_to_junk_share_the_bound_of_a_receive() {
    let mut rig = Rig::new(shape(200, 256));
    let (mut host, mut enclave) = (rig.worker(Eid::HOST), rig.worker(ENCLAVE));
    let junk = Envelope { to: ENCLAVE, endpoint: Endpoint::Inbox(1), reply_to: 1 };
    (0..200).for_each(|_| host.send_frame(junk, b"junk", Duration::ZERO).unwrap());
    close_every_slot(&rig, Eid::HOST);
    assert_eq!(bounded(|| enclave.try_recv(None, None)).err(), Some(Invariant::Progress.into()));
}

#[test]
fn deferred_frames_share_one_bound() {
    let mut rig = Rig::new(shape(200, 256));
    let mut enclave = rig.worker(ENCLAVE);
    let inbox = enclave.open_inbox(1).unwrap();
    let envelope = Envelope { to: Eid::HOST, endpoint: Endpoint::Inbox(1), reply_to: 1 };
    (0..200).for_each(|_| assert!(inbox.defer(envelope, vec![1])));
    close_every_slot(&rig, Eid::HOST);
    let outcome = bounded(|| enclave.recv_frame(&inbox, Eid::HOST, Duration::ZERO));
    assert_eq!(outcome.err(), Some(Error::TimedOut));
}
