//! A hash of the structure of a method's types, so that two sides that disagree find out.
//!
//! The bytes do not describe themselves: with two fields swapped, they would still decode.
//! So each side, once for each method, makes up values of the types and hashes every kind of value
//! and every name of a field or a variant that it meets. The names of types do not count.
//!
//! Walks choose at random from a fixed seed, so equal types always give equal hashes. A type that
//! refuses every made-up value hides the types that follow it in the same argument.

use serde::Deserialize;

use super::walk::{Budget, Fork, Source, Walk};
use crate::Flaw;

/// Sizes may differ between compilers, so only levels can end a walk.
const BUDGET: Budget = Budget { levels: 32, heap: usize::MAX, stack: usize::MAX };
const WALKS: u64 = 256;
/// After this many forks a walk chooses what is empty or first, so that recursive types end.
const MOST_FORKS: u32 = 1024;

struct Tracer {
    hash: u64,
    dice: u64,
    forks: u32,
    /// The value of every integer. It differs from walk to walk, since types may refuse some.
    number: u8,
}

fn mix(state: u64, value: u64) -> u64 {
    let product = (state ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}

impl<'de> Source<'de> for Tracer {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Flaw> {
        Ok(core::array::from_fn(|at| if at == 0 { self.number } else { 0 }))
    }

    fn take_string(&mut self) -> Result<&'de [u8], Flaw> {
        Ok(b"1")
    }

    fn meet(&mut self, name: &str) {
        self.hash = name.bytes().fold(mix(self.hash, 256), |hash, byte| mix(hash, byte.into()));
    }

    fn choose(&mut self, fork: Fork) -> Result<u32, Flaw> {
        self.forks += 1;
        self.dice = mix(self.dice, self.forks.into());
        let roll = (self.dice >> 32) as u32;
        Ok(match fork {
            _ if self.forks > MOST_FORKS => 0,
            // Mostly one, which leads further in.
            Fork::Flag | Fork::Length => u32::from(roll % 4 != 0),
            Fork::Variant(variants) => roll % variants.max(1) as u32,
        })
    }
}

/// Adds a type to a hash.
pub fn trace<'de, T: Deserialize<'de>>(hash: u64) -> u64 {
    (0..WALKS).fold(hash, |hash, seed| {
        let tracer = Tracer { hash, dice: mix(seed, u64::MAX), forks: 0, number: seed as u8 % 4 };
        let mut walk = Walk::new(tracer, BUDGET);
        let is_whole = T::deserialize(&mut walk).is_ok();
        mix(walk.source.hash, is_whole.into())
    })
}

/// The hash of a method, from the `trace` of each argument and of its result.
pub fn fingerprint(traces: &[fn(u64) -> u64]) -> u32 {
    (traces.iter().fold(0, |hash, trace| trace(hash)) >> 32) as u32
}
