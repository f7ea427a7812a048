//! Gets and puts on random keys, with the answers that a plain map gives.
//!
//! Operations are planned, and applied to the plain map, before any clock starts. The plain map
//! holds a one-word stamp for each key, from which all of the value follows. So the timed loop
//! compares every byte of an answer without reading a second large map.

use std::collections::{HashMap, VecDeque};
use std::fmt;

use maps_enclave::maps::{Capacity, Key};
use maps_enclave::protocol::{Value, VALUE_LEN};

use crate::{Failure, Remote, Store};

/// How many keys that were never put are asked for in [`Workload::verify`].
const ABSENT_KEYS: u64 = 100;

/// How many operations may follow a get in flight. A visited enclave takes no puts meanwhile.
const MAX_SPAN: usize = 1024;

/// The shares of gets and puts, in percent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mix {
    gets: u64,
}

impl Mix {
    /// 100/0.
    pub const GETS: Self = Self { gets: 100 };
    /// 50/50.
    pub const EVEN: Self = Self { gets: 50 };
    /// 0/100.
    pub const PUTS: Self = Self { gets: 0 };
    /// From 100/0 to 0/100, in steps of 25.
    pub const ALL: [Self; 5] =
        [Self::GETS, Self { gets: 75 }, Self::EVEN, Self { gets: 25 }, Self::PUTS];
}

impl fmt::Display for Mix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/{}", self.gets, 100 - self.gets))
    }
}

/// Stands for a whole value. No two puts of a workload have the same one.
#[derive(Clone, Copy, Debug)]
struct Stamp(u64);

impl Stamp {
    /// The value: each word differs from its neighbours, and from the same word of any other.
    fn value(self) -> Value {
        let mut value = [0; VALUE_LEN];
        let mut word = self.0;
        for bytes in value.chunks_exact_mut(8) {
            bytes.copy_from_slice(&word.to_le_bytes());
            word = word.wrapping_add(0x0101_0101_0101_0101);
        }
        value
    }
}

/// One planned get or put.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    key: Key,
    action: Action,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Get { expected: Option<Stamp> },
    Put(Stamp),
}

impl Operation {
    /// Whether it is a get.
    pub fn is_get(self) -> bool {
        matches!(self.action, Action::Get { .. })
    }

    /// Runs it, and fails if a get's answer is not the plain map's.
    pub fn run(self, store: &mut impl Store) -> Result<(), Failure> {
        match self.action {
            Action::Put(stamp) => store.put(self.key, &stamp.value()),
            Action::Get { .. } => self.check(store.get(self.key)?),
        }
    }

    /// Runs `operations` with up to `window` gets in flight. Each enclave of `map` must have one
    /// worker, and its puts must not wait.
    pub fn run_all(operations: &[Self], map: &mut Remote, window: usize) -> Result<(), Failure> {
        let mut gets = VecDeque::<(usize, Self)>::with_capacity(window);
        for (index, &operation) in operations.iter().enumerate() {
            if operation.is_get() {
                map.start_get(operation.key)?;
                gets.push_back((index, operation));
            } else {
                operation.run(map)?;
            }
            let is_full = gets.len() >= window;
            let is_due = |get: &mut (usize, Self)| is_full || index - get.0 >= MAX_SPAN;
            if let Some((_, get)) = gets.pop_front_if(is_due) {
                get.check(map.finish_get()?)?;
            }
        }
        gets.into_iter().try_for_each(|(_, get)| get.check(map.finish_get()?))
    }

    /// Fails unless this is a get, and the plain map gave it the answer `found`.
    fn check(self, found: Option<&Value>) -> Result<(), Failure> {
        let is_right = match (self.action, found) {
            (Action::Get { expected: Some(stamp) }, Some(found)) => *found == stamp.value(),
            (action, found) => matches!((action, found), (Action::Get { expected: None }, None)),
        };
        is_right.then_some(()).ok_or(Failure::WrongAnswer(self.key))
    }
}

/// Plans the operations on one store. It plans the same ones in every run.
#[derive(Debug)]
pub struct Workload {
    keys: u64,
    plain: HashMap<Key, Stamp>,
    draws: u64,
}

impl Workload {
    /// Fills an empty store to its capacity.
    pub fn load(store: &mut impl Store, capacity: Capacity) -> Result<Self, Failure> {
        let mut workload = Self {
            keys: capacity.get() as u64,
            plain: HashMap::with_capacity(capacity.get()),
            draws: 0,
        };
        (0..workload.keys).try_for_each(|index| workload.put(index).run(store))?;
        store.settle()?;
        Ok(workload)
    }

    /// The next `count` operations, on keys drawn uniformly. The caller runs them all, in order.
    pub fn plan(&mut self, mix: Mix, count: usize) -> Vec<Operation> {
        let next = |_| {
            let index = self.draw() % self.keys;
            match self.draw() % 100 < mix.gets {
                true => self.get(index),
                false => self.put(index),
            }
        };
        (0..count).map(next).collect()
    }

    /// Gets every key, and some that were never put. This checks the puts that no get followed.
    pub fn verify(&self, store: &mut impl Store) -> Result<(), Failure> {
        (0..self.keys + ABSENT_KEYS).try_for_each(|index| self.get(index).run(store))
    }

    fn get(&self, index: u64) -> Operation {
        let key = scramble(index);
        let expected = self.plain.get(&key).copied();
        let action = Action::Get { expected };
        Operation { key, action }
    }

    fn put(&mut self, index: u64) -> Operation {
        let (key, stamp) = (scramble(index), Stamp(self.draw()));
        self.plain.insert(key, stamp);
        let action = Action::Put(stamp);
        Operation { key, action }
    }

    /// A pseudo-random number that has not been drawn before.
    fn draw(&mut self) -> u64 {
        self.draws += 1;
        scramble(!self.draws)
    }
}

/// The output function of SplitMix64: one to one, and random-looking on consecutive numbers.
fn scramble(number: u64) -> u64 {
    let mut bits = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
