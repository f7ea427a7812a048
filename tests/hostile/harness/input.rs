//! Choices, read from a string of bytes.

use fastsgx_common::internal::{Limits, GENERATIONS};
use fastsgx_common::Eid;

use super::map;

/// Returns zeros once its bytes are used up.
pub struct Input<'a>(pub &'a [u8]);

impl Input<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().map_or(0, |&byte| byte)
    }

    pub fn word(&mut self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|_| self.byte()))
    }

    /// Fewer than `end` bytes, as they stand.
    pub fn bytes(&mut self, end: usize) -> Vec<u8> {
        (0..self.below(end)).map(|_| self.byte()).collect()
    }

    /// A number below `end`. It takes as few bytes as can name them all.
    pub fn below(&mut self, end: usize) -> usize {
        let bytes = (end - 1).checked_ilog(256).map_or(0, |log| log + 1);
        (0..bytes).fold(0, |number, _| number << 8 | usize::from(self.byte())) % end
    }

    pub fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.below(N)]
    }

    /// True for one in `n` of all bytes, and false once they are used up.
    pub fn one_in(&mut self, n: usize) -> bool {
        self.below(n) == n - 1
    }

    /// A number that is usually below `end`, and else just past it or anywhere.
    pub fn around(&mut self, end: usize) -> u64 {
        match self.below(16) {
            13 => end as u64,
            14 => self.pick([end as u64 + 1, (1 << 28) - 1, 1 << 31, u32::MAX.into(), u64::MAX]),
            15 => self.word(),
            _ => self.below(end) as u64,
        }
    }

    /// An eid that usually names a domain.
    pub fn eid(&mut self, limits: &Limits) -> Eid {
        let index = self.around(map::client_indices(limits).end);
        self.eid_in(index, limits)
    }

    /// Picks an eid with this domain index. A client's is usually of the first two generations.
    pub fn eid_in(&mut self, index: u64, limits: &Limits) -> Eid {
        if index >= map::MAX_DOMAINS.into()
            || !map::client_indices(limits).contains(&(index as usize))
        {
            return Eid(index as u32);
        }
        let generation = match self.below(16) {
            0..=9 => 1,
            10..=14 => 2,
            _ => self.pick([3, 0, GENERATIONS, GENERATIONS + 1]),
        };
        map::client(index as usize, generation)
    }
}
