//! Random operations over several domains and workers, compared with a simple model.
//!
//! The seed is fixed. `FASTSGX_SEED` sets another, and `PROPTEST_CASES` the number of cases.

use std::env;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use test_support::*;

/// The host and the first two enclaves have two workers each. The third enclave has none.
const WORKERS: [Eid; 6] = [HOST, HOST, E1, E1, E2, E2];
const DOMAINS: usize = 4;
const UNKNOWN: Eid = Eid(DOMAINS as u32);
const BUFFER_QUOTA: usize = 512;
const MAX_BUFFER_LEN: usize = 250;

/// An operation before its messages have their values.
#[derive(Clone, Debug)]
enum Action {
    Send(Eid, Mid),
    SendBytes(Eid, Mid, usize),
    SendBatch(Eid, Vec<Mid>),
    Recv(Option<Eid>, Option<Mid>),
    RecvBatch(Option<Eid>, Option<Mid>, usize),
    /// Ends the worker and starts another in its place.
    Replace,
}

fn action() -> impl Strategy<Value = Action> {
    let eid = || select(&[HOST, HOST, HOST, E1, E1, E1, E2, E2, E3, UNKNOWN][..]);
    let mid = || select(&[A, B, Mid(u32::MAX)][..]);
    let filter = || (option::of(eid()), option::of(mid()));
    // Shorter messages take no buffer.
    let len = 65..MAX_BUFFER_LEN + 10;
    prop_oneof![
        5 => (eid(), mid()).prop_map(|(to, mid)| Action::Send(to, mid)),
        4 => (eid(), mid(), len).prop_map(|(to, mid, len)| Action::SendBytes(to, mid, len)),
        3 => (eid(), vec(mid(), 1..5)).prop_map(|(to, mids)| Action::SendBatch(to, mids)),
        10 => filter().prop_map(|(from, mid)| Action::Recv(from, mid)),
        4 => (filter(), 1..5usize).prop_map(|((from, mid), max)| Action::RecvBatch(from, mid, max)),
        1 => Just(Action::Replace),
    ]
}

/// Each domain's unreceived messages, oldest first, with the number of the worker that sent them.
struct Model {
    capacity: usize,
    queues: [Vec<(usize, Seen)>; DOMAINS],
}

impl Model {
    fn free_slots(&self, eid: Eid) -> usize {
        self.capacity - self.queues[eid.0 as usize].len()
    }

    fn free_buffers(&self, eid: Eid, len: usize) -> usize {
        let class = len.next_power_of_two();
        let lens = self.queues[eid.0 as usize].iter().filter_map(|(_, seen)| seen.len);
        BUFFER_QUOTA / class - lens.filter(|len| len.next_power_of_two() == class).count()
    }

    /// Whether commands and reports, which share the queues, could still pass after this send.
    /// The host's queue may fill up as long as no report is due.
    fn leaves_room(&self, from: Eid, to: Eid, messages: &[Seen]) -> bool {
        let serving = to == E1 || to == E2;
        let slot = || self.free_slots(to) > messages.len();
        let buffer = |len| len > MAX_BUFFER_LEN || self.free_buffers(to, len) > 1;
        match serving {
            true => slot() && messages.iter().filter_map(|seen| seen.len).all(buffer),
            false => to != HOST || from == HOST || slot(),
        }
    }

    /// Queues `messages` until one does not fit. Returns how many did, and what stopped the next.
    fn send(&mut self, sender: usize, to: Eid, messages: &[Seen]) -> Result<(), (usize, Fault)> {
        for (sent, &seen) in messages.iter().enumerate() {
            match seen.len {
                _ if to == UNKNOWN => return Err((sent, Fault::NoSuchEnclave(to))),
                Some(len) if len > MAX_BUFFER_LEN => return Err((sent, Fault::TooLarge)),
                Some(len) if self.free_buffers(to, len) == 0 => return Err((sent, Fault::Full)),
                _ if self.free_slots(to) == 0 => return Err((sent, Fault::Full)),
                _ => self.queues[to.0 as usize].push((sender, seen)),
            }
        }
        Ok(())
    }

    /// Checks a receive's outcome and removes what it took. Any sending worker may come first.
    fn receive(&mut self, eid: Eid, from: Option<Eid>, mid: Option<Mid>, outcome: Outcome) {
        if from == Some(UNKNOWN) {
            return assert_eq!(outcome, Failed(Fault::NoSuchEnclave(UNKNOWN)));
        }
        let Got(taken) = outcome else {
            panic!("the receive gave {outcome:?}");
        };
        let queue = &mut self.queues[eid.0 as usize];
        let matches = |seen: &Seen| {
            from.is_none_or(|eid| eid == seen.from) && mid.is_none_or(|mid| mid == seen.mid)
        };
        assert_eq!(
            taken.is_empty(),
            !queue.iter().any(|(_, seen)| matches(seen)),
            "{taken:?} from {queue:?}"
        );
        for seen in taken {
            assert!(matches(&seen), "{seen:?} does not match");
            let place =
                queue.iter().position(|(_, queued)| *queued == seen).expect("a queued message");
            let (sender, _) = queue.remove(place);
            let overtaken =
                queue[..place].iter().find(|(by, earlier)| *by == sender && matches(earlier));
            assert_eq!(overtaken, None, "{seen:?} came first");
        }
    }
}

enum Hand {
    Host(Box<Worker>),
    Enclave(Actor),
}

/// The runtime and the model, side by side.
struct World {
    rig: Rig,
    model: Model,
    /// The live workers, each with a number that no other has had.
    workers: Vec<(usize, Hand)>,
    /// The last number given to a worker or, as its value, to a message.
    serial: usize,
}

impl World {
    fn new(capacity: usize, slots: usize) -> Self {
        let config = config().queue_capacity(capacity).segment_slots(slots);
        let config = config.buffer_quota(BUFFER_QUOTA).max_buffer_len(MAX_BUFFER_LEN);
        let mut world = Self {
            rig: launch(config, [serving(), serving(), ECHO]),
            model: Model { capacity, queues: Default::default() },
            workers: Vec::new(),
            serial: 0,
        };
        world.workers = WORKERS.map(|eid| world.hire(eid)).into();
        world
    }

    fn hire(&mut self, eid: Eid) -> (usize, Hand) {
        self.serial += 1;
        let hand = match eid {
            HOST => Hand::Host(Box::new(self.rig.runtime.host_worker().unwrap())),
            _ => Hand::Enclave(self.rig.start(eid)),
        };
        (self.serial, hand)
    }

    fn perform(&mut self, index: usize, op: &Op) -> Outcome {
        match &mut self.workers[index].1 {
            Hand::Host(worker) => perform(worker, op),
            Hand::Enclave(actor) => self.rig.ask(actor, op),
        }
    }

    fn send(&mut self, index: usize, to: Eid, mids: &[Mid], len: Option<usize>, as_batch: bool) {
        let from = WORKERS[index];
        let values = (self.serial + 1..).map(|serial| serial as u64);
        let words = Vec::from_iter(mids.iter().copied().zip(values));
        self.serial += words.len();
        let messages =
            Vec::from_iter(words.iter().map(|&(mid, value)| Seen { from, mid, value, len }));
        let two_faults = to == UNKNOWN && len > Some(MAX_BUFFER_LEN);
        if two_faults || !self.model.leaves_room(from, to, &messages) {
            return;
        }
        let expected = match self.model.send(self.workers[index].0, to, &messages) {
            Ok(()) => Done,
            Err((sent, fault)) if as_batch => Partial(sent, fault),
            Err((_, fault)) => Failed(fault),
        };
        let (mid, value) = words[0];
        let op = match len {
            _ if as_batch => Op::SendBatch(to, words, Never),
            Some(len) => Op::SendBytes(to, mid, value, len, Never),
            None => Op::Send(to, mid, value, Never),
        };
        assert_eq!(self.perform(index, &op), expected, "{op:?}");
    }

    fn receive(&mut self, index: usize, from: Option<Eid>, mid: Option<Mid>, max: Option<usize>) {
        let op = match max {
            Some(max) => Op::RecvBatch(from, mid, max, Never),
            None => Op::Recv(from, mid, Never),
        };
        let outcome = self.perform(index, &op);
        self.model.receive(WORKERS[index], from, mid, outcome);
    }

    fn replace(&mut self, index: usize) {
        let successor = self.hire(WORKERS[index]);
        if let (_, Hand::Enclave(actor)) = std::mem::replace(&mut self.workers[index], successor) {
            stop_and_join(actor.handle);
        }
    }

    fn step(&mut self, index: usize, action: Action) {
        let can_report = WORKERS[index] == HOST || self.model.free_slots(HOST) > 0;
        match action {
            _ if !can_report => self.receive(0, None, None, None),
            Action::Send(to, mid) => self.send(index, to, &[mid], None, false),
            Action::SendBytes(to, mid, len) => self.send(index, to, &[mid], Some(len), false),
            Action::SendBatch(to, mids) => self.send(index, to, &mids, None, true),
            Action::Recv(from, mid) => self.receive(index, from, mid, None),
            Action::RecvBatch(from, mid, max) => self.receive(index, from, mid, Some(max)),
            Action::Replace => self.replace(index),
        }
        for (queue, eid) in self.model.queues.iter().zip((0..).map(Eid)) {
            assert_eq!(self.rig.counters(eid).queue_depth, queue.len() as u64, "{eid:?}");
        }
    }

    fn finish(self) {
        let unreceived = self.model.queues.iter().flatten().count() as u64;
        assert_eq!(self.rig.runtime.shutdown().unwrap().unreceived, unreceived);
    }
}

fn setting<T: std::str::FromStr>(variable: &str, default: T) -> T {
    env::var(variable).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{variable} must be a number"))
    })
}

#[on_every_enclave]
fn the_runtime_agrees_with_the_model() {
    let seed = setting("FASTSGX_SEED", 1);
    let mut runner = TestRunner::new(ProptestConfig {
        cases: setting("PROPTEST_CASES", 128),
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..ProptestConfig::default()
    });
    let steps = vec((0..WORKERS.len(), action()), 0..200);
    let cases = (2..16usize, select(&[2, 4, 8, 256][..]), steps);
    let result = runner.run(&cases, |(capacity, slots, steps)| {
        let mut world = World::new(capacity, slots);
        for (index, action) in steps {
            world.step(index, action);
        }
        world.finish();
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("with FASTSGX_SEED={seed}: {failure}"));
}
