//! Putting the numbers of a private key into PKCS#8, which is the one form that the enclave takes.

use fastsgx_keystore_crypto::identifier;
use fastsgx_keystore_protocol::attribute::{bit_len, trimmed};
use fastsgx_keystore_protocol::{KeyType, Refusal, Secret, RSA_BITS};
use pkcs8::der::asn1::{BitStringRef, OctetStringRef};
use pkcs8::der::{self, Encode};
use pkcs8::{AlgorithmIdentifierRef, EncodePrivateKey, PrivateKeyInfoRef};
use rsa::BoxedUint;

/// Takes the modulus, the public exponent and the private one. The other parts are computed.
pub fn rsa(numbers: [&[u8]; 3], primes: Option<(&[u8], &[u8])>) -> Result<Secret, Refusal> {
    let all =
        Vec::from_iter(numbers.into_iter().chain(primes.into_iter().flat_map(<[_; 2]>::from)));
    if all.iter().any(|number| bit_len(number) > *RSA_BITS.end()) {
        return Err(Refusal::KeySize);
    }
    let number = |bytes: &[u8]| BoxedUint::from_be_slice_vartime(trimmed(bytes));
    let [modulus, public, private] = numbers.map(number);
    let primes = all[3..].iter().map(|prime| number(prime)).collect();
    let key = rsa::PrivateKey::from_components(modulus, public, private, primes).ok();
    Ok(key.and_then(|key| key.to_pkcs8_der().ok()).ok_or(Refusal::BadKey)?.to_bytes())
}

/// Takes a scalar of any length, or an Ed25519 seed. The enclave checks a `point` against it.
pub fn on_curve(curve: KeyType, private: &[u8], point: Option<&[u8]>) -> Result<Secret, Refusal> {
    let encode = || -> der::Result<Secret> {
        if curve != KeyType::Ed25519 {
            let key =
                sec1::EcPrivateKey { private_key: private, parameters: None, public_key: point };
            return wrap(identifier(curve), &Secret::new(key.to_der()?));
        }
        let seed = Secret::new(OctetStringRef::new(private)?.to_der()?);
        let mut info = PrivateKeyInfoRef::new(identifier(curve), OctetStringRef::new(&seed)?);
        info.public_key = point.map(BitStringRef::from_bytes).transpose()?;
        info.to_der().map(Secret::new)
    };
    encode().map_err(|_| Refusal::BadKey)
}

/// Takes a key in PKCS#1 or SEC1.
pub fn wrap(algorithm: AlgorithmIdentifierRef<'_>, key: &[u8]) -> der::Result<Secret> {
    PrivateKeyInfoRef::new(algorithm, OctetStringRef::new(key)?).to_der().map(Secret::new)
}
