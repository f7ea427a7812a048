//! Records: numbered frames under one direction's key.
//!
//! A record is a Noise transport message whose associated data starts with its header. Noise's
//! limit of 65,535 bytes is lifted; it only bounds buffers, which the transport does here.

use alloc::vec::Vec;

use ring::aead::LessSafeKey;
use zeroize::Zeroizing;

use super::noise::{decrypt, encrypt, Key};
use super::wire::{self, Kind, HEADER, TAG};
use crate::secret::Secret;
use crate::{Error, Fault};

/// The most bytes that one record holds, and the most associated bytes.
const MAX_LEN: usize = 1 << 30;
/// Both ends replace a key once it has been charged this much: after 256 MiB or 65,536 records.
const KEY_BUDGET: usize = 1 << 28;
/// What a record is charged beside its bytes.
const RECORD_CHARGE: usize = 1 << 12;

/// The key and the record counter for one direction of a session.
#[allow(missing_debug_implementations)]
pub struct Direction {
    cipher: Secret<LessSafeKey>,
    /// The nonce of the next record. It goes on across keys, and never goes back.
    number: u64,
    budget: usize,
}

impl Direction {
    /// Creates a direction whose next record has this `number`.
    pub fn new(key: &Key, number: u64) -> Self {
        Direction { cipher: Secret::new(key.expand()), number, budget: KEY_BUDGET }
    }

    pub(super) fn number(&self) -> u64 {
        self.number
    }

    /// Noise's `EncryptWithAd`, in place. The last 16 bytes are for the tag.
    #[inline(always)]
    pub fn encrypt(&mut self, associated: &[u8], bytes: &mut [u8]) {
        encrypt(&self.cipher, self.number, associated, bytes);
        self.advance(bytes.len() - TAG);
    }

    /// Noise's `DecryptWithAd`, in place.
    #[inline(always)]
    pub fn decrypt(&mut self, associated: &[u8], bytes: &mut [u8]) -> Result<(), Fault> {
        decrypt(&self.cipher, self.number, associated, bytes)?;
        self.advance(bytes.len() - TAG);
        Ok(())
    }

    #[inline(always)]
    fn advance(&mut self, len: usize) {
        self.number += 1;
        self.budget = self.budget.saturating_sub(len + RECORD_CHARGE);
        if self.budget == 0 {
            self.rekey();
        }
    }

    /// Noise's `REKEY`, from which the old key cannot be found.
    #[cold]
    fn rekey(&mut self) {
        let mut next = Zeroizing::new([0; 32 + TAG]);
        encrypt(&self.cipher, u64::MAX, &[], &mut *next);
        *self = Direction::new(&noise_protocol::U8Array::from_slice(&next[..32]), self.number);
    }

    /// Encrypts the two `parts` into `frame` as the next record. An error uses up no record number.
    #[inline]
    pub(super) fn seal(
        &mut self,
        kind: Kind,
        associated: &[u8],
        [prefix, body]: [&[u8]; 2],
        frame: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let len = prefix.len() + body.len();
        if len.max(associated.len()) > MAX_LEN {
            return Err(Error::too_large(len.max(associated.len()), MAX_LEN));
        }
        let header = kind.header(self.number);
        frame.clear();
        wire::reserve(frame, HEADER + len + TAG)?;
        frame.extend_from_slice(&header);
        frame.extend_from_slice(prefix);
        frame.extend_from_slice(body);
        frame.extend_from_slice(&[0; TAG]);
        with_header(&header, associated, |associated| {
            self.encrypt(associated, &mut frame[HEADER..])
        });
        Ok(())
    }

    /// Like `seal`, for the session's own short records.
    pub(super) fn seal_new(&mut self, kind: Kind, parts: [&[u8]; 2]) -> Result<Vec<u8>, Fault> {
        let mut frame = Vec::new();
        self.seal(kind, &[], parts, &mut frame).map(|()| frame).map_err(|_| Fault::Unavailable)
    }

    /// Decrypts `frame` in place, if it is the next record.
    #[inline]
    pub(super) fn open(&mut self, associated: &[u8], frame: &mut [u8]) -> Result<Kind, Fault> {
        let (kind, _) = wire::parse(frame)?;
        let (header, bytes) = frame.split_at_mut(HEADER);
        if kind < Kind::Evidence || *header != kind.header(self.number) {
            return Err(Fault::OutOfSequence);
        }
        let associated = if kind.is_data() { associated } else { &[] };
        with_header(header, associated, |associated| self.decrypt(associated, bytes)).map(|()| kind)
    }
}

#[inline(always)]
fn with_header<T>(header: &[u8], associated: &[u8], run: impl FnOnce(&[u8]) -> T) -> T {
    let joined;
    run(if associated.is_empty() {
        header
    } else {
        joined = [header, associated].concat();
        &joined
    })
}

/// Both directions of a session.
pub(super) struct Keys {
    pub(super) sending: Direction,
    pub(super) receiving: Direction,
}
