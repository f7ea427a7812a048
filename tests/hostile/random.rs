//! Bytes that a seed decides.

/// From the SplitMix64 generator.
pub fn bytes(seed: u64, len: usize) -> Vec<u8> {
    let mix = |word: u64| {
        let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ word >> 31
    };
    let state = |step: u64| mix(seed).wrapping_add(step.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (1..).flat_map(|step| mix(state(step)).to_le_bytes()).take(len).collect()
}
