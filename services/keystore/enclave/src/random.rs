//! The processor's random bytes.

use fastsgx_keystore_protocol::Refusal;
use ring::rand::{SecureRandom, SystemRandom};

pub(crate) fn fill(bytes: &mut [u8]) -> Result<(), Refusal> {
    SystemRandom::new().fill(bytes).map_err(|_| Refusal::Unavailable)
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Refusal> {
    let mut bytes = [0; N];
    fill(&mut bytes).map(|()| bytes)
}
