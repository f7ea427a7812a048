//! Removing PKCS#1 v1.5 padding with implicit rejection, which AWS-LC lacks.
//!
//! It follows draft-irtf-cfrg-rsa-guidance, as OpenSSL 3.2 does. A ciphertext with bad padding gives a
//! message that only the key's holder can tell from a real one, and the same one each time. No branch
//! and no address depends on whether the padding is good.

use fastsgx_keystore_protocol::Secret;
use ring::digest::{digest, SHA256};
use ring::hmac::{sign, Key, HMAC_SHA256};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq, ConstantTimeLess};

/// The bytes 0 and 2, at least eight that are not zero, and a zero.
const MIN_PADDING: u16 = 11;
/// With this many candidates for the synthetic length, one all but surely fits.
const CANDIDATES: usize = 128;

/// Returns the message in `block`. All three arguments have the length of the modulus.
pub(crate) fn unpad(block: &[u8], private_exponent: &[u8], ciphertext: &[u8]) -> Secret {
    let key = Key::new(HMAC_SHA256, digest(&SHA256, private_exponent).as_ref());
    let key = Key::new(HMAC_SHA256, sign(&key, ciphertext).as_ref());
    let size = block.len() as u16;
    let mut message = expand(&key, b"message", block.len());
    let synthetic_start = size - synthetic_len(&key, size - MIN_PADDING);

    // The message starts after the first zero that follows the two fixed bytes.
    let (mut start, mut has_zero) = (0, Choice::from(0));
    for (after, byte) in (3..).zip(&block[2..]) {
        start.conditional_assign(&after, byte.ct_eq(&0) & !has_zero);
        has_zero |= byte.ct_eq(&0);
    }
    let is_good = block[..2].ct_eq(&[0, 2]) & !start.ct_lt(&MIN_PADDING);

    for (byte, real) in message.iter_mut().zip(block) {
        byte.conditional_assign(real, is_good);
    }
    // The caller learns the length anyway.
    let start = u16::conditional_select(&synthetic_start, &start, is_good);
    Secret::new(message[start.into()..].into())
}

/// Returns the last candidate that is at most `longest`.
fn synthetic_len(key: &Key, longest: u16) -> u16 {
    let (mask, mut len) = (u16::MAX >> (longest + 1).leading_zeros(), 0);
    for bytes in expand(key, b"length", 2 * CANDIDATES).chunks_exact(2) {
        let candidate = u16::from_be_bytes([bytes[0], bytes[1]]) & mask;
        len.conditional_assign(&candidate, candidate.ct_lt(&(longest + 1)));
    }
    len
}

/// The draft's pseudorandom function, IRPRF.
fn expand(key: &Key, label: &[u8], len: usize) -> Secret {
    let (mut bytes, bits) = (Secret::new(vec![0; len]), (8 * len as u16).to_be_bytes());
    for (counter, part) in (0_u16..).zip(bytes.chunks_mut(32)) {
        let block = sign(key, &[&counter.to_be_bytes(), label, &bits].concat());
        part.copy_from_slice(&block.as_ref()[..part.len()]);
    }
    bytes
}
