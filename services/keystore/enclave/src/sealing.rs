//! The envelope of the store's files.
//!
//! | Bytes | Field |
//! | --- | --- |
//! | 8 | `FSGXKEYS` |
//! | 2 | the format's version, which is 1 |
//! | 2 | 1 if an enclave sealed it, and 0 if a native server only scrambled it |
//! | 2, 2, 16 | the `ISVSVN`, `CONFIGSVN` and `CPUSVN` of its key |
//! | 32 | the random `KEYID` of its key |
//! | the rest | AES-128-GCM with a zero nonce, over these 64 bytes and the file's name as associated data |
//!
//! Numbers are little-endian. The key is `EGETKEY`'s for the enclave's signer and product, so a later build
//! opens it. Each file has a key of its own, and gets a new one whenever it is written.

use alloc::vec::Vec;

use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::Aes128Gcm;
use fastsgx_keystore_protocol::host::Damage;
use fastsgx_keystore_protocol::{Refusal, Secret};
use fastsgx_trusted::Worker;
use zeroize::Zeroizing;

use crate::random::random;

const MAGIC: &[u8] = b"FSGXKEYS";
const VERSION: [u8; 2] = 1_u16.to_le_bytes();
const HEADER: usize = 64;

/// The three security versions of a key, and its `KEYID`.
type KeyName = [u8; 52];

pub(crate) fn seal(worker: &Worker, name: &str, contents: &[u8]) -> Result<Vec<u8>, Refusal> {
    let header =
        [MAGIC, &VERSION, &processor::MODE, &processor::versions(), &random::<32>(worker)?]
            .concat();
    let cipher = cipher(&header).ok_or(Refusal::Unavailable)?;
    let payload = Payload { msg: contents, aad: &[&header, name.as_bytes()].concat() };
    Ok([
        header.clone(),
        cipher.encrypt(&Default::default(), payload).map_err(|_| Refusal::Unavailable)?,
    ]
    .concat())
}

pub(crate) fn unseal(name: &str, file: &[u8]) -> Result<Secret, Damage> {
    let (header, sealed) = file
        .split_at_checked(HEADER)
        .filter(|_| file.starts_with(MAGIC))
        .ok_or(Damage::NotAStoreFile)?;
    match ([header[8], header[9]], [header[10], header[11]]) {
        (VERSION, mode) if mode == processor::MODE => {}
        (VERSION, [0, 0]) => return Err(Damage::SealedNatively),
        (VERSION, [1, 0]) => return Err(Damage::SealedByAnEnclave),
        _ => return Err(Damage::LaterFormat),
    }
    let payload = Payload { msg: sealed, aad: &[header, name.as_bytes()].concat() };
    let opened = cipher(header).ok_or(Damage::LaterEnclave)?.decrypt(&Default::default(), payload);
    opened.map(Zeroizing::new).map_err(|_| Damage::DoesNotOpen)
}

fn cipher(header: &[u8]) -> Option<Aes128Gcm> {
    let key = processor::key(header[12..].try_into().ok()?)?;
    Some(Aes128Gcm::new((&*key).into()))
}

#[allow(unexpected_cfgs)]
mod processor {
    use super::{KeyName, Zeroizing};

    #[cfg(not(fastsgx_enclave = "standalone"))]
    pub(super) use native::*;
    #[cfg(fastsgx_enclave = "standalone")]
    pub(super) use sgx::*;

    /// The key follows from the header alone, so this protects nothing.
    #[cfg(not(fastsgx_enclave = "standalone"))]
    mod native {
        use sha2::{Digest, Sha256};

        use super::*;

        pub(crate) const MODE: [u8; 2] = [0, 0];

        pub(crate) fn versions() -> [u8; 20] {
            [0; 20]
        }

        pub(crate) fn key(name: &KeyName) -> Option<Zeroizing<[u8; 16]>> {
            Sha256::digest(name).first_chunk().copied().map(Zeroizing::new)
        }
    }

    /// Compiled everywhere, so that the lints see it.
    #[allow(unsafe_code, dead_code)]
    mod sgx {
        use super::*;

        pub(crate) const MODE: [u8; 2] = [1, 0];

        const SEAL_KEY: u16 = 4;
        const BY_SIGNER: u16 = 2;
        /// The masks of the SDK's `sgx_seal_data`. They bind the key to the debug flag.
        const FLAGS_MASK: u64 = 0xff00_0000_0000_000b;
        const MISC_MASK: u32 = 0xf000_0000;

        /// An `sgx_key_request_t`.
        #[repr(C, align(8))]
        struct KeyRequest([u8; 512]);

        extern "C" {
            fn sgx_self_report() -> &'static [u8; 432];
            fn sgx_get_key(request: &KeyRequest, key: &mut [u8; 16]) -> u32;
        }

        pub(crate) fn versions() -> [u8; 20] {
            // SAFETY: it gives a report that lasts as long as the enclave.
            let report = unsafe { sgx_self_report() };
            core::array::from_fn(|at| if at < 4 { report[258 + at] } else { report[at - 4] })
        }

        /// The processor refuses versions that are later than the enclave's and its own.
        pub(crate) fn key(name: &KeyName) -> Option<Zeroizing<[u8; 16]>> {
            let fields: [(usize, &[u8]); 8] = [
                (0, &SEAL_KEY.to_le_bytes()),
                (2, &BY_SIGNER.to_le_bytes()),
                (4, &name[..2]),
                (8, &name[4..20]),
                (24, &FLAGS_MASK.to_le_bytes()),
                (40, &name[20..]),
                (72, &MISC_MASK.to_le_bytes()),
                (76, &name[2..4]),
            ];
            let (mut request, mut key) = (KeyRequest([0; 512]), Zeroizing::new([0; 16]));
            fields
                .iter()
                .for_each(|(at, bytes)| request.0[*at..][..bytes.len()].copy_from_slice(bytes));
            // SAFETY: both have the size of the SDK's types, and lie inside the enclave.
            (unsafe { sgx_get_key(&request, &mut key) } == 0).then_some(key)
        }
    }
}
