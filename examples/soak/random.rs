//! Seeded random choices.

/// Spreads the bits of `value`, one to one.
pub fn scramble(value: u64) -> u64 {
    let product = (value ^ value >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let product = (product ^ product >> 29).wrapping_mul(0xd6e8_feb8_6659_fd93);
    product ^ product >> 32
}

/// Each `stream` of a seed gives different choices.
pub fn generator(seed: u64, stream: u64) -> fastrand::Rng {
    fastrand::Rng::with_seed(scramble(scramble(seed).wrapping_add(stream)))
}
