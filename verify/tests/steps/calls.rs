//! A caller or a callee that freezes at any access holds nobody up, and generations may wrap.

use crate::dialogue::{
    answer, ask, assert_free_buffers, collect_now, for_calls, hand_on, round_trip, take, LARGE,
    SMALL,
};
use crate::rig::{Rig, Shape, ENCLAVE};
use crate::stalls::each_step;
use crate::{words, Eid, Error, Request, Worker};

/// Three buffers, so that one is left when a frozen relay holds two.
const SHAPE: Shape = Shape { buffers: 3, ..for_calls(6, 4) };
/// Enough to use every reply slot twice.
const CALLS: usize = 20;

struct Pair {
    caller: Box<Worker>,
    server: Box<Worker>,
}

impl Pair {
    fn new(rig: &mut Rig) -> Self {
        let mut pair = Pair { caller: rig.sender(), server: rig.receiver() };
        // From now on it counts as a server, so calls go on when another has left.
        assert!(pair.next_request().is_none());
        pair
    }

    fn next_request(&mut self) -> Option<Request> {
        self.server.try_recv_request(None, None).unwrap()
    }

    fn serve_all(&mut self) {
        while let Some(request) = self.next_request() {
            answer(&mut self.server, request);
        }
    }

    /// Every call is answered at once, and every late reply is refused.
    fn go_on(&mut self) {
        self.serve_all();
        for len in [SMALL + 2, LARGE + 2].into_iter().cycle().take(CALLS) {
            round_trip(&mut self.caller, &mut self.server, len);
            let (call, late) = (ask(&mut self.caller, len), take(&mut self.server));
            drop(call);
            assert!(!answer(&mut self.server, late), "a late reply was taken");
        }
    }

    fn assert_nothing_leaks(&mut self) {
        self.serve_all();
        assert_free_buffers(&mut self.server, Eid::HOST, SHAPE.buffers);
        assert_free_buffers(&mut self.caller, ENCLAVE, SHAPE.buffers);
    }
}

/// What a server does with a request, and the error that its caller then gets.
type Fate = (fn(&mut Pair, Request), Option<Error>);

const FATES: [Fate; 4] = [
    (|pair, request| assert!(answer(&mut pair.server, request)), None),
    (|_, request| drop(request), Some(Error::Unanswered)),
    (|_, request| std::mem::forget(request.reply_to), Some(Error::TimedOut)),
    (
        |pair, request| {
            hand_on(&mut pair.server, request, ENCLAVE).unwrap();
            pair.serve_all();
        },
        None,
    ),
];

/// One call freezes anywhere from its start to its collection. The more calls `before`, the further
/// on it starts: with a spare reply slot, in a lease, or at a link.
#[test]
fn a_call_that_is_frozen_at_either_end() {
    let trial = |step, (fate, error): Fate, len, before| {
        let mut rig = Rig::new(SHAPE);
        let (mut slow, mut others) = (Pair::new(&mut rig), Pair::new(&mut rig));
        (0..before).for_each(|_| round_trip(&mut slow.caller, &mut slow.server, len));
        let call = || {
            let call = ask(&mut slow.caller, len);
            // The other server may have answered it by now.
            let error = slow.next_request().map(|request| fate(&mut slow, request)).and(error);
            assert_eq!(collect_now(&mut slow.caller, call), error.map_or(Ok(len + 1), Err));
        };
        let was_frozen = words::freeze_at(step, call, move || others.go_on());
        slow.assert_nothing_leaks();
        was_frozen
    };
    for (fate, len) in FATES.into_iter().flat_map(|fate| [(fate, SMALL), (fate, LARGE)]) {
        for before in 0..4 {
            assert!(each_step(|step| trial(step, fate, len, before)) > 10);
        }
    }
}

#[test]
fn a_frozen_replier_does_not_hold_up_its_own_caller() {
    let trial = |step, len| {
        let mut rig = Rig::new(SHAPE);
        let (mut pair, mut slow) = (Pair::new(&mut rig), rig.receiver());
        let (call, request) = (ask(&mut pair.caller, len), take(&mut slow));
        let mut is_delivered = false;
        let give_up = move || {
            let outcome = collect_now(&mut pair.caller, call);
            pair.go_on();
            (pair, outcome)
        };
        let ended = words::during(step, || is_delivered = answer(&mut slow, request), give_up);
        let Some((mut pair, outcome)) = ended else { return false };
        assert_eq!(outcome, if is_delivered { Ok(len + 1) } else { Err(Error::TimedOut) });
        pair.go_on();
        pair.assert_nothing_leaks();
        true
    };
    for len in [SMALL, LARGE] {
        assert!(each_step(|step| trial(step, len)) > 4);
    }
}

/// The wrap falls on a reply, or on a call that is given up.
#[test]
fn generations_wrap() {
    for generation in
        [1 << 31, 0u32].into_iter().flat_map(|edge| [1, 2].map(|by| edge.wrapping_sub(by)))
    {
        let mut rig = Rig::new(SHAPE);
        let slots =
            rig.region.layout().resident.reply_slots.within(rig.region.block(Eid::HOST).unwrap());
        (0..slots.count).for_each(|slot| words::poke(slots.at(slot), u64::from(generation) << 32));
        let mut pair = Pair::new(&mut rig);
        pair.go_on();
        let last = (words::peek(slots.at(0)) >> 32) as u32;
        assert_eq!(
            last,
            generation.wrapping_add(2 * CALLS as u32),
            "each call takes one generation"
        );
        pair.assert_nothing_leaks();
    }
}
