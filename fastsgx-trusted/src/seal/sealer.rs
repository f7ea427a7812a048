//! Sealing, and the format of sealed data.
//!
//! | Bytes | Field |
//! | --- | --- |
//! | 8 | `FSGXSEAL`, or `FSGXKEYS` for a value in storage |
//! | 2 | the format's version, which is 1 |
//! | 1 | 1 if an SGX enclave sealed it, and 0 if it is native and insecure |
//! | 1 | 0 if it is sealed to the signer, and 1 if to the build |
//! | 2, 2, 16 | the `ISVSVN`, `CONFIGSVN` and `CPUSVN` of its key |
//! | 32 | the random `KEYID` of its key |
//! | any | the data, encrypted with AES-128-GCM |
//! | 16 | the tag, which also covers the first 64 bytes and the associated data |
//!
//! Numbers are little-endian. Each key is used once, so the nonce is zero.

use alloc::vec::Vec;

use fastsgx_common::internal::Sealing;
use ring::aead::{Aad, LessSafeKey, Nonce, UnboundKey, AES_128_GCM};
use zeroize::Zeroizing;

use super::SealError;
use crate::abi::storage::{HEADER_LEN, OVERHEAD};
use crate::secret::Secret;
use crate::Worker;

const FORMAT: [u8; 2] = 1_u16.to_le_bytes();
/// Where the key's versions start in the header, and where its `KEYID` does.
const VERSIONS: usize = 12;
const KEY_ID: usize = 32;

/// Encrypts and authenticates data with a key that the processor derives for this enclave.
///
/// ```
/// use fastsgx_trusted::seal::{SealError, Sealer};
///
/// const SEALER: Sealer = Sealer::signer();
///
/// # let (_runtime, worker) = fastsgx_untrusted::initialize([])?;
/// let sealed = SEALER.seal(&worker, b"account 7", b"secret")?;
/// assert_eq!(SEALER.unseal(&worker, b"account 7", &sealed)?, b"secret");
/// assert_eq!(SEALER.unseal(&worker, b"account 8", &sealed), Err(SealError::NotAuthentic));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Sealer {
    /// It keeps what [`seal`](Self::seal) returns from passing for a value in storage.
    pub(super) magic: &'static [u8; 8],
    is_of_build: bool,
    min_version: u16,
}

impl Sealer {
    /// How many bytes longer data is once it is sealed.
    pub const OVERHEAD: usize = OVERHEAD;

    /// Seals for every enclave of this signer and product, from this security version on.
    pub const fn signer() -> Self {
        Sealer { magic: b"FSGXSEAL", is_of_build: false, min_version: 0 }
    }

    /// Seals for this build alone, under this signer and product. **No upgrade can open the data.**
    pub const fn build() -> Self {
        Sealer { is_of_build: true, ..Self::signer() }
    }

    /// Refuses data that was sealed below this security version, since an enclave with a known flaw
    /// could have forged it. A native enclave has no version, and ignores this.
    pub const fn min_version(self, min_version: u16) -> Self {
        Sealer { min_version, ..self }
    }

    /// Seals `data`. Unsealing needs the same `associated` data, which the result does not contain.
    ///
    /// # Errors
    ///
    /// [`SealError::OldVersion`] if this enclave is below the least version, so that it could not
    /// unseal the result; [`SealError::OutOfMemory`]; and [`SealError::Unavailable`].
    pub fn seal(
        &self,
        worker: &Worker,
        associated: &[u8],
        data: &[u8],
    ) -> Result<Vec<u8>, SealError> {
        let platform = worker.platform();
        let sealing = platform.sealing().ok_or(SealError::Unavailable)?;
        let (versions, mut key_id) = (sealing.versions().ok_or(SealError::Unavailable)?, [0; 32]);
        if !platform.fill_random(&mut key_id) {
            return Err(SealError::Unavailable);
        }
        let flags = [!sealing.is_insecure(), self.is_of_build].map(u8::from);
        let header = join(&[self.magic, &FORMAT, &flags, &versions, &key_id])?;
        let cipher = self.cipher(sealing, &header, SealError::Unavailable)?;
        let associated = join(&[&header, associated])?;
        let mut sealed = join(&[&header, data, &[0; OVERHEAD - HEADER_LEN]])?;
        let (text, tag) = sealed[HEADER_LEN..].split_at_mut(data.len());
        let made = cipher.seal_in_place_separate_tag(zero_nonce(), Aad::from(associated), text);
        tag.copy_from_slice(made.map_err(|_| SealError::TooLarge)?.as_ref());
        Ok(sealed)
    }

    /// Returns the data in `sealed`, which may be any bytes from the host.
    ///
    /// # Errors
    ///
    /// [`SealError::NotAuthentic`], or an error that says what is wrong with the header.
    pub fn unseal(
        &self,
        worker: &Worker,
        associated: &[u8],
        sealed: &[u8],
    ) -> Result<Vec<u8>, SealError> {
        let platform = worker.platform();
        let sealing = platform.sealing().ok_or(SealError::Unavailable)?;
        if sealed.len() < OVERHEAD || !sealed.starts_with(self.magic) {
            return Err(SealError::NotSealed);
        }
        let (header, rest) = sealed.split_at(HEADER_LEN);
        match (header[10], header[11]) {
            _ if header[8..10] != FORMAT => return Err(SealError::LaterFormat),
            (2.., _) | (_, 2..) => return Err(SealError::LaterFormat),
            (0, _) if !sealing.is_insecure() => return Err(SealError::InsecureNative),
            (1, _) if sealing.is_insecure() => return Err(SealError::NeedsEnclave),
            (_, build) if build != self.is_of_build.into() => return Err(SealError::OtherBinding),
            _ => {}
        }
        let cipher = self.cipher(sealing, header, SealError::LaterVersion)?;
        let (associated, mut data) = (join(&[header, associated])?, join(&[rest])?);
        let opened = cipher.open_in_place(zero_nonce(), Aad::from(associated), &mut data);
        let len = opened.map_err(|_| SealError::NotAuthentic)?.len();
        data.truncate(len);
        Ok(data)
    }

    /// Seals the data in `sealed` again, at the present security versions of the enclave and the
    /// processor, which older ones cannot open. Returns `None` if it has those versions already.
    ///
    /// # Errors
    ///
    /// Those of [`unseal`](Self::unseal) and [`seal`](Self::seal).
    pub fn reseal(
        &self,
        worker: &Worker,
        associated: &[u8],
        sealed: &[u8],
    ) -> Result<Option<Vec<u8>>, SealError> {
        let data = Zeroizing::new(self.unseal(worker, associated, sealed)?);
        let again = self.seal(worker, associated, &data)?;
        Ok((again[..KEY_ID] != sealed[..KEY_ID]).then_some(again))
    }

    /// Returns the cipher of the key that `header` names, or fails with `no_key`.
    fn cipher(
        &self,
        sealing: &dyn Sealing,
        header: &[u8],
        no_key: SealError,
    ) -> Result<Secret<LessSafeKey>, SealError> {
        let name = core::array::from_fn(|at| header[VERSIONS + at]);
        let (version, mut key) = (u16::from_le_bytes([name[0], name[1]]), Zeroizing::new([0; 16]));
        if version < self.min_version && !sealing.is_insecure() {
            return Err(SealError::OldVersion { version });
        }
        let has_key = sealing.derive_key(&name, self.is_of_build, &mut key);
        let key = UnboundKey::new(&AES_128_GCM, &*key).ok().filter(|_| has_key).ok_or(no_key)?;
        Ok(Secret::new(LessSafeKey::new(key)))
    }
}

fn zero_nonce() -> Nonce {
    Nonce::assume_unique_for_key(Default::default())
}

/// Concatenates `parts`. The host may choose their lengths, so a full heap is no panic.
pub(super) fn join(parts: &[&[u8]]) -> Result<Vec<u8>, SealError> {
    let mut bytes = Vec::new();
    let len = parts.iter().map(|part| part.len()).sum();
    bytes.try_reserve_exact(len).map_err(|_| SealError::OutOfMemory)?;
    parts.iter().for_each(|part| bytes.extend_from_slice(part));
    Ok(bytes)
}
