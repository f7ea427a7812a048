//! What is known of a key here, and what its public part can do.

use cryptoki_sys::*;
use fastsgx_keystore_protocol::attribute::P256;
use fastsgx_keystore_protocol::{with_hash, Attributes, Padding, Signing};
use p256::ecdsa::signature::hazmat::PrehashVerifier;
use p256::ecdsa::{Signature, VerifyingKey};
use p256::elliptic_curve::common::getrandom::SysRng;
use rsa::traits::PublicKeyParts;
use rsa::{hazmat, BoxedUint, Oaep, Pkcs1v15Encrypt, Pkcs1v15Sign, Pss};

use crate::mechanisms::{Method, Purpose};
use crate::status::{require, Result};

enum PublicKey {
    Rsa(rsa::PublicKey),
    P256(VerifyingKey),
}

pub(crate) struct KeyInfo {
    attributes: Attributes,
    public: PublicKey,
}

impl KeyInfo {
    pub(crate) fn new(attributes: Attributes) -> Result<Self> {
        let number = |kind| attributes.get(kind).map(BoxedUint::from_be_slice_vartime);
        let public = match attributes.number(CKA_KEY_TYPE).ok_or(CKR_KEY_HANDLE_INVALID)? {
            CKK_RSA => number(CKA_MODULUS)
                .zip(number(CKA_PUBLIC_EXPONENT))
                .and_then(|(n, e)| rsa::PublicKey::new(n, e).ok())
                .map(PublicKey::Rsa),
            CKK_EC if attributes.get(CKA_EC_PARAMS) == Some(P256) => {
                let point =
                    attributes.get(CKA_EC_POINT).and_then(|point| point.strip_prefix(&[4, 65]));
                point
                    .and_then(|point| VerifyingKey::from_sec1_bytes(point).ok())
                    .map(PublicKey::P256)
            }
            _ => None,
        };
        Ok(KeyInfo { public: public.ok_or(CKR_KEY_TYPE_INCONSISTENT)?, attributes })
    }

    /// The enclave checks this again for a private key.
    pub(crate) fn check(&self, purpose: Purpose, method: &Method) -> Result {
        let (class, permission) = match purpose {
            Purpose::Sign => (CKO_PRIVATE_KEY, CKA_SIGN),
            Purpose::Decrypt => (CKO_PRIVATE_KEY, CKA_DECRYPT),
            Purpose::Verify => (CKO_PUBLIC_KEY, CKA_VERIFY),
            Purpose::Encrypt | Purpose::Digest => (CKO_PUBLIC_KEY, CKA_ENCRYPT),
        };
        let wants_curve = matches!(method, Method::Signature(Signing::Ecdsa));
        require(
            wants_curve == matches!(self.public, PublicKey::P256(_)),
            CKR_KEY_TYPE_INCONSISTENT,
        )?;
        let is_permitted = self.attributes.number(CKA_CLASS) == Some(class)
            && self.attributes.flag(permission) == Some(true);
        require(is_permitted, CKR_KEY_FUNCTION_NOT_PERMITTED)
    }

    /// The length of its signatures and ciphertexts.
    pub(crate) fn size(&self) -> usize {
        match &self.public {
            PublicKey::Rsa(key) => key.size(),
            PublicKey::P256(_) => 64,
        }
    }

    pub(crate) fn verify(&self, scheme: Signing, data: &[u8], signature: &[u8]) -> Result {
        require(signature.len() == self.size(), CKR_SIGNATURE_LEN_RANGE)?;
        let is_valid = match (&self.public, scheme) {
            (PublicKey::P256(key), _) => Signature::from_slice(signature)
                .and_then(|signature| key.verify_prehash(data, &signature))
                .is_ok(),
            (PublicKey::Rsa(key), Signing::Pkcs1(hash)) => {
                let scheme = hash.map_or_else(
                    Pkcs1v15Sign::new_unprefixed,
                    |hash| with_hash!(hash, H => Pkcs1v15Sign::new::<H>()),
                );
                key.verify(scheme, data, signature).is_ok()
            }
            (PublicKey::Rsa(key), Signing::Pss { hash, salt_len }) => {
                with_hash!(hash, H => key.verify(Pss::<H>::new_with_salt(salt_len.into()), data, signature).is_ok())
            }
            (PublicKey::Rsa(key), _) => raw(key, signature).is_ok_and(|padded| {
                padded.strip_suffix(data).is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
            }),
        };
        require(is_valid, CKR_SIGNATURE_INVALID)
    }

    pub(crate) fn encrypt(&self, padding: &Padding, data: &[u8]) -> Result<Vec<u8>> {
        let PublicKey::Rsa(key) = &self.public else { return Err(CKR_KEY_TYPE_INCONSISTENT) };
        let encrypted = match padding.clone() {
            Padding::None => return raw(key, data),
            Padding::Pkcs1 => key.encrypt(&mut SysRng, Pkcs1v15Encrypt, data),
            Padding::Oaep { hash, masks_with_sha1: false, label } => {
                with_hash!(hash, H => key.encrypt(&mut SysRng, Oaep::<H>::new_with_label(label), data))
            }
            Padding::Oaep { hash, label, .. } => {
                with_hash!(hash, H => key.encrypt(&mut SysRng, Oaep::<H, sha1::Sha1>::new_with_mgf_hash_and_label(label), data))
            }
        };
        encrypted.map_err(|_| CKR_DATA_LEN_RANGE)
    }
}

fn raw(key: &rsa::PublicKey, data: &[u8]) -> Result<Vec<u8>> {
    require(data.len() <= key.size(), CKR_DATA_LEN_RANGE)?;
    let number = BoxedUint::from_be_slice(data, key.n_bits_precision())
        .ok()
        .filter(|number| number < key.n().as_ref());
    let bytes = number
        .and_then(|number| hazmat::rsa_encrypt(key, &number).ok())
        .ok_or(CKR_DATA_INVALID)?
        .to_be_bytes();
    Ok(bytes[bytes.len() - key.size()..].into())
}
