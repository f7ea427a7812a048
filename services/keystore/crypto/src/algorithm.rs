//! How PKCS#8 and X.509 name each type of key.

use fastsgx_keystore_protocol::{KeyType, Refusal};
use pkcs8::der::asn1::AnyRef;
use pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier};

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const EC: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
static P256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7");
static P384: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.34");

pub fn identifier(key_type: KeyType) -> AlgorithmIdentifierRef<'static> {
    let (oid, parameters) = match key_type {
        KeyType::Rsa => (RSA, Some(AnyRef::NULL)),
        KeyType::P256 => (EC, Some((&P256).into())),
        KeyType::P384 => (EC, Some((&P384).into())),
        KeyType::Ed25519 => (ED25519, None),
    };
    AlgorithmIdentifierRef { oid, parameters }
}

pub fn key_type(algorithm: &AlgorithmIdentifierRef<'_>) -> Result<KeyType, Refusal> {
    KeyType::ALL.into_iter().find(|&known| identifier(known) == *algorithm).ok_or(Refusal::BadKey)
}
