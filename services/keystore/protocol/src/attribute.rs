//! An object's attributes, with PKCS#11's numbers. A private key's value is never among them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{KeyType, Refusal, Secret};

pub const CLASS: u64 = 0;
pub const TOKEN: u64 = 1;
pub const PRIVATE: u64 = 2;
pub const LABEL: u64 = 3;
pub const APPLICATION: u64 = 0x10;
pub const VALUE: u64 = 0x11;
pub const OBJECT_ID: u64 = 0x12;
pub const CERTIFICATE_TYPE: u64 = 0x80;
pub const ISSUER: u64 = 0x81;
pub const SERIAL_NUMBER: u64 = 0x82;
pub const TRUSTED: u64 = 0x86;
pub const CERTIFICATE_CATEGORY: u64 = 0x87;
pub const JAVA_MIDP_SECURITY_DOMAIN: u64 = 0x88;
pub const URL: u64 = 0x89;
pub const HASH_OF_SUBJECT_PUBLIC_KEY: u64 = 0x8a;
pub const HASH_OF_ISSUER_PUBLIC_KEY: u64 = 0x8b;
pub const NAME_HASH_ALGORITHM: u64 = 0x8c;
pub const CHECK_VALUE: u64 = 0x90;
pub const KEY_TYPE: u64 = 0x100;
pub const SUBJECT: u64 = 0x101;
pub const ID: u64 = 0x102;
pub const SENSITIVE: u64 = 0x103;
pub const ENCRYPT: u64 = 0x104;
pub const DECRYPT: u64 = 0x105;
pub const WRAP: u64 = 0x106;
pub const UNWRAP: u64 = 0x107;
pub const SIGN: u64 = 0x108;
pub const SIGN_RECOVER: u64 = 0x109;
pub const VERIFY: u64 = 0x10a;
pub const VERIFY_RECOVER: u64 = 0x10b;
pub const DERIVE: u64 = 0x10c;
pub const START_DATE: u64 = 0x110;
pub const END_DATE: u64 = 0x111;
pub const MODULUS: u64 = 0x120;
pub const MODULUS_BITS: u64 = 0x121;
pub const PUBLIC_EXPONENT: u64 = 0x122;
pub const PUBLIC_KEY_INFO: u64 = 0x129;
pub const VALUE_LEN: u64 = 0x161;
pub const EXTRACTABLE: u64 = 0x162;
pub const LOCAL: u64 = 0x163;
pub const NEVER_EXTRACTABLE: u64 = 0x164;
pub const ALWAYS_SENSITIVE: u64 = 0x165;
pub const KEY_GEN_MECHANISM: u64 = 0x166;
pub const MODIFIABLE: u64 = 0x170;
pub const COPYABLE: u64 = 0x171;
pub const DESTROYABLE: u64 = 0x172;
pub const EC_PARAMS: u64 = 0x180;
pub const EC_POINT: u64 = 0x181;
pub const ALWAYS_AUTHENTICATE: u64 = 0x202;
pub const WRAP_WITH_TRUSTED: u64 = 0x210;
pub const WRAP_TEMPLATE: u64 = 0x4000_0211;
pub const UNWRAP_TEMPLATE: u64 = 0x4000_0212;
pub const ALLOWED_MECHANISMS: u64 = 0x4000_0600;

/// Values of `CLASS`.
pub const DATA: u64 = 0;
pub const CERTIFICATE: u64 = 1;
pub const PUBLIC_KEY: u64 = 2;
pub const PRIVATE_KEY: u64 = 3;
pub const SECRET_KEY: u64 = 4;

/// The value of `CERTIFICATE_TYPE` for X.509.
pub const X_509: &[u8] = &[0; 8];

/// A number has eight little-endian bytes, and a flag one. The store's files hold this type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes(pub BTreeMap<u64, Secret>);

impl Attributes {
    pub fn get(&self, kind: u64) -> Option<&[u8]> {
        self.0.get(&kind).map(|bytes| &bytes[..])
    }

    pub fn number(&self, kind: u64) -> Option<u64> {
        self.get(kind)?.try_into().ok().map(u64::from_le_bytes)
    }

    /// Returns whether a flag is there and true.
    pub fn is(&self, kind: u64) -> bool {
        self.get(kind).is_some_and(|bytes| bytes.iter().any(|&byte| byte != 0))
    }

    pub fn label(&self) -> &[u8] {
        self.get(LABEL).unwrap_or_default()
    }

    pub fn set(&mut self, kind: u64, bytes: impl Into<Vec<u8>>) {
        self.0.insert(kind, Secret::new(bytes.into()));
    }

    pub fn set_number(&mut self, kind: u64, number: u64) {
        self.set(kind, number.to_le_bytes());
    }

    pub fn set_flag(&mut self, kind: u64, value: bool) {
        self.set(kind, [u8::from(value)]);
    }

    #[must_use]
    pub fn with(mut self, kind: u64, bytes: impl Into<Vec<u8>>) -> Self {
        self.set(kind, bytes);
        self
    }

    /// Adds the attributes of `defaults` that are missing.
    #[must_use]
    pub fn or(self, mut defaults: Attributes) -> Self {
        defaults.0.extend(self.0);
        defaults
    }

    pub fn key_type(&self) -> Result<KeyType, Refusal> {
        KeyType::find(self.number(KEY_TYPE).ok_or(Refusal::Incomplete)?, self.get(EC_PARAMS))
    }

    /// Returns the length of a key's signatures and ciphertexts.
    pub fn signature_len(&self) -> Option<usize> {
        match self.key_type().ok()? {
            KeyType::Rsa => Some(trimmed(self.get(MODULUS)?).len()),
            KeyType::P256 | KeyType::Ed25519 => Some(64),
            KeyType::P384 => Some(96),
        }
    }
}

/// Returns a big-endian number without its leading zeros.
pub fn trimmed(number: &[u8]) -> &[u8] {
    &number[number.iter().take_while(|&&byte| byte == 0).count()..]
}

/// Returns the bits of a big-endian number.
pub fn bit_len(number: &[u8]) -> u64 {
    let number = trimmed(number);
    8 * number.len() as u64 - number.first().map_or(0, |byte| u64::from(byte.leading_zeros()))
}
