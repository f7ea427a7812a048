//! A thread that freezes at any access holds nobody up, and pins only a few segments.

use std::cell::RefCell;
use std::fmt::Debug;
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::rc::Rc;

use itertools::iproduct;

use crate::layout::block;
use crate::ledger::{audit, Receiver, Sender};
use crate::rig::{shape, Rig, Shape, ENCLAVE};
use crate::{watch, words, Error};

/// Three buffers, so that one is left when a sender and a receiver each hold one.
const SHAPE: Shape = Shape { buffers: 3, ..shape(12, 4) };
/// Enough for the others to cycle through the whole pool of segments.
const MESSAGES: usize = 80;

struct World {
    rig: Rig,
    slow_sender: RefCell<Sender>,
    slow_receiver: RefCell<Receiver>,
    others: RefCell<(Sender, Receiver)>,
}

type Call = fn(&World);

const SENDS: [Call; 4] = [
    |world| world.slow_sender.borrow_mut().inline().unwrap(),
    |world| world.slow_sender.borrow_mut().word().unwrap(),
    |world| world.slow_sender.borrow_mut().batch(2).unwrap(),
    |world| assert!(matches!(world.slow_sender.borrow_mut().bytes(), Ok(()) | Err(Error::Full))),
];
const RECEIVES: [Call; 2] = [
    |world| _ = world.slow_receiver.borrow_mut().one(),
    |world| world.slow_receiver.borrow_mut().batch(3),
];

impl World {
    /// The more messages `before`, the further on the calls start: in a lease, at a link, or with
    /// segments to reclaim.
    fn new(before: usize) -> Rc<Self> {
        let mut rig = Rig::new(SHAPE);
        let (mut sender, mut receiver) = (Sender::new(&mut rig, 1), Receiver::new(&mut rig));
        for sent in 0..before {
            receiver.drain();
            if sent % 3 == 1 { sender.bytes() } else { sender.word() }.unwrap();
        }
        let others = RefCell::new((Sender::new(&mut rig, 2), Receiver::new(&mut rig)));
        Rc::new(World { rig, slow_sender: sender.into(), slow_receiver: receiver.into(), others })
    }

    /// Every call succeeds, and every message arrives at once.
    fn others_go_on(&self) {
        let (sender, receiver) = &mut *self.others.borrow_mut();
        receiver.drain();
        for message in 0..MESSAGES {
            if message % 4 == 0 { sender.bytes() } else { sender.word() }
                .expect("a frozen thread blocks a sender");
            assert!(receiver.one(), "a frozen thread blocks a receiver");
        }
    }

    fn check(&self) {
        let (sender, receiver) = &mut *self.others.borrow_mut();
        receiver.drain();
        audit(&[&self.slow_sender.borrow(), sender], &[&self.slow_receiver.borrow(), receiver]);
        let used = words::peek(self.rig.region.block(ENCLAVE).unwrap() + block::USED_SEGMENTS);
        assert!(used <= 7, "{used} segments for one message in flight and two frozen threads");
        assert!(watch::stop() > MESSAGES / SHAPE.slots / 2, "the others reused too few segments");
    }
}

/// Calls `trial` with the steps 0, 1, ... until the call ends before that step.
pub(crate) fn each_step(mut trial: impl FnMut(usize) -> bool) -> usize {
    (0..).take_while(|&step| trial(step)).count()
}

/// Runs `trial`, and names its case if it panics.
pub(crate) fn naming<T>(case: impl Debug, trial: impl FnOnce() -> T) -> T {
    let outcome = catch_unwind(AssertUnwindSafe(trial));
    outcome.inspect_err(|_| eprintln!("the case was {case:?}")).unwrap_or_else(|p| resume_unwind(p))
}

#[test]
fn one_frozen_thread() {
    for (call, before) in iproduct!(SENDS.iter().chain(&RECEIVES), 0..12) {
        let steps = each_step(|step| {
            let world = World::new(before);
            let frozen = Rc::clone(&world);
            words::freeze_at(step, || call(&world), move || frozen.others_go_on())
                .then(|| world.check())
                .is_some()
        });
        assert!(steps >= 4, "the call has only {steps} steps");
    }
}

#[test]
fn a_frozen_sender_and_a_frozen_receiver() {
    for (send, receive, before) in iproduct!(SENDS, RECEIVES, [0, 2, 3, 4, 9]) {
        each_step(|first| {
            let trial = |second| {
                let world = World::new(before);
                let (outer, inner) = (Rc::clone(&world), Rc::clone(&world));
                let meanwhile = move || inner.others_go_on();
                let receive = move || words::freeze_at(second, || receive(&outer), meanwhile);
                let both = words::during(first, || send(&world), receive) == Some(true);
                both.then(|| world.check()).is_some()
            };
            each_step(trial) != 0
        });
    }
}

#[test]
fn a_frozen_sender_does_not_keep_the_last_of_the_quota() {
    each_step(|step| {
        let mut rig = Rig::new(Shape { capacity: 1, ..SHAPE });
        let (mut slow, mut sender, mut receiver) =
            (Sender::new(&mut rig, 1), Sender::new(&mut rig, 2), Receiver::new(&mut rig));
        words::freeze_at(
            step,
            || slow.word().unwrap(),
            move || {
                receiver.drain();
                sender.word().expect("a frozen thread blocks a sender");
                assert!(receiver.one());
            },
        )
    });
}

/// While a sender is about to take a free segment, another links it and moves on, and a receiver
/// frees it again. The other's hazard still names it, which the first look could not see.
#[test]
fn a_segment_that_was_pinned_since_the_first_look_is_not_reused() {
    let steps = each_step(|step| {
        let mut rig = Rig::new(shape(8, 2));
        let (mut slow, mut quick, mut receiver) =
            (Sender::new(&mut rig, 1), Sender::new(&mut rig, 2), Receiver::new(&mut rig));
        slow.word().unwrap();
        let overtake = move || {
            (0..2).for_each(|_| quick.word().unwrap());
            receiver.drain();
            (quick, receiver)
        };
        let others = words::during(step, || slow.word().unwrap(), overtake);
        let Some((quick, mut receiver)) = others else { return false };
        receiver.drain();
        audit(&[&slow, &quick], &[&receiver]);
        true
    });
    assert!(steps > 10);
}
