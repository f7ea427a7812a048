//! Private keys, and all that is done with them. The arithmetic is that of the crates `rsa` and `p256`.

use alloc::{boxed::Box, vec::Vec};

use fastsgx_keystore_protocol::attribute::*;
use fastsgx_keystore_protocol::{with_hash, Padding, Refusal, Secret, Signing, Source, RSA_BITS};
use p256::ecdsa::signature::hazmat::RandomizedPrehashSigner;
use p256::ecdsa::{Signature, SigningKey};
use rsa::pkcs8::{DecodePrivateKey, EncodePrivateKey};
use rsa::rand_core::TryCryptoRng;
use rsa::traits::PublicKeyParts;
use rsa::{hazmat, BoxedUint, Generate, Oaep, Pkcs1v15Encrypt, Pkcs1v15Sign, Pss};
use zeroize::Zeroizing;

/// The longest PKCS#8 that is parsed. That of a 4096-bit key has about 2,400 bytes.
const MAX_PKCS8: usize = 4096;

#[allow(missing_docs, missing_debug_implementations)]
pub enum Key {
    Rsa(Box<rsa::PrivateKey>),
    P256(SigningKey),
}

#[allow(missing_docs)]
impl Key {
    pub fn new(source: Source<'_>, random: &mut impl TryCryptoRng) -> Result<Self, Refusal> {
        match source {
            Source::NewRsa { bits } if !RSA_BITS.contains(&bits) => Err(Refusal::KeySize),
            Source::NewRsa { bits } => rsa::PrivateKey::new(random, bits as usize)
                .map(|key| Key::Rsa(key.into()))
                .map_err(|_| Refusal::Unavailable),
            Source::NewP256 => SigningKey::try_generate_from_rng(random)
                .map(Key::P256)
                .map_err(|_| Refusal::Unavailable),
            Source::Pkcs8(der) => Key::from_pkcs8(der),
        }
    }

    pub fn from_pkcs8(der: &[u8]) -> Result<Self, Refusal> {
        if der.len() > MAX_PKCS8 {
            return Err(Refusal::KeySize);
        } else if let Ok(key) = SigningKey::from_pkcs8_der(der) {
            return Ok(Key::P256(key));
        }
        let key = rsa::PrivateKey::from_pkcs8_der(der).map_err(|_| Refusal::BadKey)?;
        RSA_BITS.contains(&bits(&key)).then(|| Key::Rsa(key.into())).ok_or(Refusal::KeySize)
    }

    pub(crate) fn to_pkcs8(&self) -> Result<Secret, Refusal> {
        let document = match self {
            Key::Rsa(key) => key.to_pkcs8_der(),
            Key::P256(key) => key.to_pkcs8_der(),
        };
        Ok(document.map_err(|_| Refusal::BadKey)?.to_bytes())
    }

    /// Its type and its public parts.
    pub(crate) fn describe(&self, attributes: &mut Attributes) {
        match self {
            Key::Rsa(key) => {
                attributes.set(KEY_TYPE, RSA.to_le_bytes());
                attributes.set(MODULUS, key.n_bytes());
                attributes.set(MODULUS_BITS, bits(key).to_le_bytes());
                attributes.set(PUBLIC_EXPONENT, key.e_bytes());
            }
            Key::P256(key) => {
                attributes.set(KEY_TYPE, EC.to_le_bytes());
                attributes.set(EC_PARAMS, P256);
                // An OCTET STRING of 65 bytes.
                attributes.set(
                    EC_POINT,
                    [&[4, 65], key.verifying_key().to_sec1_point(false).as_bytes()].concat(),
                );
            }
        }
    }

    /// RSA is blinded, and checks its result. ECDSA mixes random bytes into the nonce of RFC 6979, so that
    /// a host which induces a fault never sees one nonce twice.
    pub fn sign(
        &self,
        scheme: Signing,
        data: &[u8],
        random: &mut impl TryCryptoRng,
    ) -> Result<Vec<u8>, Refusal> {
        let signed = match (self, scheme) {
            (Key::P256(key), Signing::Ecdsa) => {
                let signature: Signature =
                    key.sign_prehash_with_rng(random, data).map_err(|_| Refusal::DataLength)?;
                return Ok(signature.to_vec());
            }
            (Key::P256(_), _) | (_, Signing::Ecdsa) => return Err(Refusal::WrongKeyType),
            (Key::Rsa(key), Signing::RawRsa) => {
                return raw(key, data, random).map(|bytes| bytes.to_vec())
            }
            (Key::Rsa(key), Signing::Pkcs1(hash)) => {
                let scheme = hash.map_or_else(
                    Pkcs1v15Sign::new_unprefixed,
                    |hash| with_hash!(hash, H => Pkcs1v15Sign::new::<H>()),
                );
                key.sign_with_rng(random, scheme, data)
            }
            (Key::Rsa(key), Signing::Pss { hash, salt_len }) => {
                with_hash!(hash, H => key.sign_with_rng(random, Pss::<H>::new_with_salt(salt_len.into()), data))
            }
        };
        signed.map_err(|error| explain(error, Refusal::DataLength))
    }

    pub(crate) fn decrypt(
        &self,
        padding: Padding,
        data: &[u8],
        random: &mut impl TryCryptoRng,
    ) -> Result<Secret, Refusal> {
        let Key::Rsa(key) = self else { return Err(Refusal::WrongKeyType) };
        let decrypted = match padding {
            _ if data.len() != key.size() => return Err(Refusal::DataLength),
            Padding::None => return raw(key, data, random),
            Padding::Pkcs1 => key.decrypt_blinded(random, Pkcs1v15Encrypt, data),
            Padding::Oaep { hash, masks_with_sha1: false, label } => {
                with_hash!(hash, H => key.decrypt_blinded(random, Oaep::<H>::new_with_label(label), data))
            }
            Padding::Oaep { hash, label, .. } => {
                with_hash!(hash, H => key.decrypt_blinded(random, Oaep::<H, sha1::Sha1>::new_with_mgf_hash_and_label(label), data))
            }
        };
        decrypted.map(Zeroizing::new).map_err(|error| explain(error, Refusal::BadData))
    }
}

fn bits(key: &rsa::PrivateKey) -> u64 {
    key.n().bit_width_vartime().into()
}

fn explain(error: rsa::Error, otherwise: Refusal) -> Refusal {
    if error == rsa::Error::Rng {
        return Refusal::Unavailable;
    }
    otherwise
}

fn raw(
    key: &rsa::PrivateKey,
    data: &[u8],
    random: &mut impl TryCryptoRng,
) -> Result<Secret, Refusal> {
    let number = BoxedUint::from_be_slice(data, key.n_bits_precision())
        .ok()
        .filter(|_| data.len() <= key.size());
    let result =
        hazmat::rsa_decrypt_and_check(key, Some(random), &number.ok_or(Refusal::DataLength)?);
    let bytes = Zeroizing::new(
        Zeroizing::new(result.map_err(|error| explain(error, Refusal::BadData))?).to_be_bytes(),
    );
    Ok(Zeroizing::new(bytes[bytes.len() - key.size()..].into()))
}
