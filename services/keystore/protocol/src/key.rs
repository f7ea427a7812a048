//! The types of key, and the ways to use them.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Refusal;

/// Bytes that are wiped when they are dropped.
pub type Secret = zeroize::Zeroizing<Vec<u8>>;

/// The sizes that an RSA key may have.
pub const RSA_BITS: RangeInclusive<u64> = 1024..=4096;
/// A shorter private key can only be a session object.
pub const MIN_STORED_RSA_BITS: u64 = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyType {
    Rsa,
    P256,
    P384,
    Ed25519,
}

impl KeyType {
    pub const ALL: [KeyType; 4] = [KeyType::Rsa, KeyType::P256, KeyType::P384, KeyType::Ed25519];

    /// Returns the type that `CKA_KEY_TYPE` and `CKA_EC_PARAMS` name.
    pub fn find(number: u64, curve: Option<&[u8]>) -> Result<Self, Refusal> {
        let mut types = KeyType::ALL.into_iter().filter(|known| known.number() == number);
        match types.clone().next().ok_or(Refusal::BadAttribute)? {
            KeyType::Rsa => Ok(KeyType::Rsa),
            _ => {
                let curve = curve.ok_or(Refusal::Incomplete)?;
                types.find(|known| known.curve_names().contains(&curve)).ok_or(Refusal::Curve)
            }
        }
    }

    /// Returns its `CKA_KEY_TYPE`.
    pub fn number(self) -> u64 {
        match self {
            KeyType::Rsa => 0,
            KeyType::P256 | KeyType::P384 => 3,
            KeyType::Ed25519 => 0x40,
        }
    }

    /// Returns the mechanism that generates it.
    pub fn generation(self) -> u64 {
        match self {
            KeyType::Rsa => 0,
            KeyType::P256 | KeyType::P384 => 0x1040,
            KeyType::Ed25519 => 0x1055,
        }
    }

    /// Returns the values that its `CKA_EC_PARAMS` can have, in DER.
    pub fn curve_names(self) -> &'static [&'static [u8]] {
        match self {
            KeyType::Rsa => &[],
            KeyType::P256 => &[b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07"],
            KeyType::P384 => &[b"\x06\x05\x2b\x81\x04\x00\x22"],
            KeyType::Ed25519 => &[b"\x13\x0cedwards25519", b"\x06\x03\x2b\x65\x70"],
        }
    }

    /// Returns the length of a public point that is not compressed.
    pub fn point_len(self) -> usize {
        match self {
            KeyType::Rsa => 0,
            KeyType::P256 => 65,
            KeyType::P384 => 97,
            KeyType::Ed25519 => 32,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hash {
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

/// How to sign. The caller has hashed the message, unless it is for EdDSA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signing {
    /// With no hash named, the data has its `DigestInfo` already.
    Pkcs1(Option<Hash>),
    Pss {
        hash: Hash,
        mask: Hash,
        salt_len: u16,
    },
    RawRsa,
    Ecdsa,
    EdDsa,
}

impl Signing {
    pub fn fits(self, key_type: KeyType) -> bool {
        match self {
            Signing::Pkcs1(_) | Signing::Pss { .. } | Signing::RawRsa => key_type == KeyType::Rsa,
            Signing::Ecdsa => matches!(key_type, KeyType::P256 | KeyType::P384),
            Signing::EdDsa => key_type == KeyType::Ed25519,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Padding {
    Pkcs1,
    Oaep { hash: Hash, mask: Hash, label: Vec<u8> },
    None,
}

/// Where a new private key comes from.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Source<'a> {
    /// With the exponent 65537.
    NewRsa {
        bits: u64,
    },
    NewOnCurve(KeyType),
    Pkcs8(&'a [u8]),
}
