//! `Noise_NN_25519_AESGCM_SHA256` and its `psk0` form: the primitives, as `noise-protocol` wants them.

use curve25519_dalek::MontgomeryPoint;
use fastsgx_common::internal::Platform;
use noise_protocol::patterns::{noise_nn, noise_nn_psk0};
use noise_protocol::{Cipher, HandshakeState, Hash, U8Array, DH};
use ring::aead::{Aad, LessSafeKey, Nonce, UnboundKey, AES_256_GCM, NONCE_LEN};
use sha2::Digest;
use zeroize::Zeroizing;

use super::wire::TAG;
use crate::Fault;

/// A handshake in progress.
pub type Noise = HandshakeState<X25519, AesGcm, Sha256>;

/// Starts a handshake with a fresh `ephemeral` key.
pub fn start(is_initiator: bool, prologue: &[u8], ephemeral: Key, psk: Option<&Key>) -> Noise {
    let pattern = if psk.is_some() { noise_nn_psk0() } else { noise_nn() };
    let mut noise = Noise::new(pattern, is_initiator, prologue, None, Some(ephemeral), None, None);
    psk.into_iter().for_each(|psk| noise.push_psk(psk.as_slice()));
    noise
}

/// 32 secret bytes.
#[allow(missing_debug_implementations)]
pub struct Key(Zeroizing<[u8; 32]>);

impl Key {
    pub(super) fn random(platform: &dyn Platform) -> Result<Self, Fault> {
        let mut key = Key::new();
        platform.fill_random(key.as_mut()).then_some(key).ok_or(Fault::Unavailable)
    }

    pub(super) fn read(bytes: &[u8]) -> Result<Self, Fault> {
        (bytes.len() == Key::len()).then(|| Key::from_slice(bytes)).ok_or(Fault::Forged)
    }

    pub(super) fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(super) fn expand(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM, self.bytes()).expect("a key has 32 bytes"))
    }
}

impl U8Array for Key {
    fn new() -> Self {
        Key::new_with(0)
    }

    fn new_with(byte: u8) -> Self {
        Key(Zeroizing::new([byte; 32]))
    }

    fn from_slice(bytes: &[u8]) -> Self {
        let mut key = Key::new();
        key.0.copy_from_slice(bytes);
        key
    }

    fn len() -> usize {
        32
    }

    fn as_slice(&self) -> &[u8] {
        self.bytes()
    }

    fn as_mut(&mut self) -> &mut [u8] {
        &mut *self.0
    }
}

/// The key agreement.
#[derive(Debug)]
pub enum X25519 {}

impl DH for X25519 {
    type Key = Key;
    type Pubkey = [u8; 32];
    type Output = Key;

    fn name() -> &'static str {
        "25519"
    }

    fn genkey() -> Key {
        unreachable!("`start` gives every handshake its key")
    }

    fn pubkey(secret: &Key) -> [u8; 32] {
        MontgomeryPoint::mul_base_clamped(*secret.0).0
    }

    fn dh(secret: &Key, public: &[u8; 32]) -> Result<Key, ()> {
        let shared = MontgomeryPoint(*public).mul_clamped(*secret.0);
        // A point of small order gives zero whatever the secret is. The comparison takes constant time.
        (shared != MontgomeryPoint([0; 32])).then(|| Key(Zeroizing::new(shared.0))).ok_or(())
    }
}

#[inline(always)]
fn nonce(number: u64) -> Nonce {
    let mut nonce = [0; NONCE_LEN];
    nonce[4..].copy_from_slice(&number.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}

/// Encrypts all but the last [`TAG`] bytes in place, and puts the tag in those. The caller has
/// checked that they are fewer than the cipher's 64 GiB.
#[inline(always)]
pub(super) fn encrypt(cipher: &LessSafeKey, number: u64, associated: &[u8], bytes: &mut [u8]) {
    let (text, tag) = bytes.split_at_mut(bytes.len() - TAG);
    let made = cipher.seal_in_place_separate_tag(nonce(number), Aad::from(associated), text);
    tag.copy_from_slice(made.expect("the length was checked").as_ref());
}

/// Undoes [`encrypt`]. If the tag is wrong, it overwrites the text with zeros.
#[inline(always)]
pub(super) fn decrypt(
    cipher: &LessSafeKey,
    number: u64,
    associated: &[u8],
    bytes: &mut [u8],
) -> Result<(), Fault> {
    let opened = cipher.open_in_place(nonce(number), Aad::from(associated), bytes);
    opened.map(drop).map_err(|_| Fault::Forged)
}

#[derive(Debug)]
pub enum AesGcm {}

impl Cipher for AesGcm {
    type Key = Key;

    fn name() -> &'static str {
        "AESGCM"
    }

    fn encrypt(key: &Key, number: u64, associated: &[u8], text: &[u8], out: &mut [u8]) {
        out[..text.len()].copy_from_slice(text);
        Self::encrypt_in_place(key, number, associated, out, text.len());
    }

    fn encrypt_in_place(key: &Key, number: u64, ad: &[u8], bytes: &mut [u8], len: usize) -> usize {
        encrypt(&key.expand(), number, ad, &mut bytes[..len + TAG]);
        len + TAG
    }

    fn decrypt(key: &Key, number: u64, ad: &[u8], sealed: &[u8], out: &mut [u8]) -> Result<(), ()> {
        let mut bytes = sealed.to_vec();
        let len = Self::decrypt_in_place(key, number, ad, &mut bytes, sealed.len())?;
        out.copy_from_slice(&bytes[..len]);
        Ok(())
    }

    fn decrypt_in_place(
        key: &Key,
        number: u64,
        associated: &[u8],
        bytes: &mut [u8],
        len: usize,
    ) -> Result<usize, ()> {
        decrypt(&key.expand(), number, associated, &mut bytes[..len])
            .map(|()| len - TAG)
            .map_err(drop)
    }
}

#[derive(Debug, Default)]
pub struct Sha256(sha2::Sha256);

impl Hash for Sha256 {
    type Block = [u8; 64];
    type Output = Key;

    fn name() -> &'static str {
        "SHA256"
    }

    fn input(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn result(&mut self) -> Key {
        let mut hash = Key::new();
        self.0.finalize_into_reset(hash.as_mut().into());
        hash
    }
}
