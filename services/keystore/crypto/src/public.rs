//! Public keys: their attributes, verification and encryption.

use fastsgx_keystore_protocol::attribute::*;
use fastsgx_keystore_protocol::{KeyType, Padding, Refusal, Secret, Signing};
use pkcs1::{RsaPublicKey, RsaPublicKeyRef, UintRef};
use pkcs8::der::asn1::{BitStringRef, OctetStringRef};
use pkcs8::der::{self, Decode, Encode};
use pkcs8::SubjectPublicKeyInfoRef;

use crate::algorithm::{identifier, key_type};
use crate::evp::{Der, Key, Operation};

pub struct PublicKey {
    pub(crate) key: Key,
    pub(crate) key_type: KeyType,
    attributes: Attributes,
    /// The length of its signatures and ciphertexts.
    pub(crate) size: usize,
}

impl PublicKey {
    pub(crate) fn new(key: Key) -> Result<Self, Refusal> {
        let info = key.encode(Der::SubjectPublicKeyInfo).ok_or(Refusal::BadKey)?;
        let parsed = SubjectPublicKeyInfoRef::from_der(&info).map_err(|_| Refusal::BadKey)?;
        let key_type = key_type(&parsed.algorithm)?;
        let mut attributes = describe(key_type, parsed.subject_public_key.raw_bytes())
            .map_err(|_| Refusal::BadKey)?;
        attributes.set(PUBLIC_KEY_INFO, &info[..]);
        let size = attributes.signature_len().ok_or(Refusal::BadKey)?;
        Ok(PublicKey { key, key_type, attributes, size })
    }

    pub fn from_attributes(attributes: &Attributes) -> Result<Self, Refusal> {
        let part = |kind| attributes.get(kind).ok_or(Refusal::Incomplete);
        match attributes.key_type()? {
            KeyType::Rsa => {
                let (modulus, exponent) = (part(MODULUS)?, part(PUBLIC_EXPONENT)?);
                let encode = || {
                    let public_exponent = UintRef::new(exponent)?;
                    RsaPublicKey { modulus: UintRef::new(modulus)?, public_exponent }.to_der()
                };
                PublicKey::from_bytes(KeyType::Rsa, &encode().map_err(|_| Refusal::BadKey)?)
            }
            curve => PublicKey::from_point(curve, part(EC_POINT)?),
        }
    }

    /// Programs disagree on whether a point is bare or in an OCTET STRING, and PKCS#11 asks for both.
    pub(crate) fn from_point(curve: KeyType, point: &[u8]) -> Result<Self, Refusal> {
        let is_bare = point.len() == curve.point_len();
        let inner = <&OctetStringRef>::from_der(point).ok().filter(|_| !is_bare);
        PublicKey::from_bytes(curve, inner.map_or(point, OctetStringRef::as_bytes))
    }

    fn from_bytes(key_type: KeyType, bytes: &[u8]) -> Result<Self, Refusal> {
        let algorithm = identifier(key_type);
        let info = BitStringRef::from_bytes(bytes).and_then(|subject_public_key| {
            SubjectPublicKeyInfoRef { algorithm, subject_public_key }.to_der()
        });
        let key = info.ok().and_then(|info| Key::parse(Der::SubjectPublicKeyInfo, &info));
        PublicKey::new(key.ok_or(Refusal::BadKey)?)
    }

    /// Returns its type and its numbers.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    pub fn verifies(&self, how: Signing, data: &[u8], signature: &[u8]) -> bool {
        let verify = || match how {
            _ if !how.fits(self.key_type) || signature.len() != self.size => None,
            Signing::EdDsa => self.key.verify_message(data, signature),
            Signing::Ecdsa => {
                let (r, s) = signature.split_at(self.size / 2);
                let der = vec![UintRef::new(r).ok()?, UintRef::new(s).ok()?].to_der().ok()?;
                self.key.verify(how, data, &der)
            }
            Signing::RawRsa => self.key.verify(how, &self.raw_block(data).ok()?, signature),
            Signing::Pkcs1(_) | Signing::Pss { .. } => self.key.verify(how, data, signature),
        };
        verify().is_some()
    }

    pub fn encrypt(&self, padding: &Padding, data: &[u8]) -> Result<Secret, Refusal> {
        self.expect_rsa()?;
        let block = (*padding == Padding::None).then(|| self.raw_block(data)).transpose()?;
        let data = block.as_ref().map_or(data, |block| block);
        self.key.run(Operation::Encrypt(padding), data, self.size).ok_or(Refusal::DataLength)
    }

    pub(crate) fn expect_rsa(&self) -> Result<(), Refusal> {
        (self.key_type == KeyType::Rsa).then_some(()).ok_or(Refusal::WrongKeyType)
    }

    /// Returns `data` as a number of the modulus's length, if it is less than the modulus.
    pub(crate) fn raw_block(&self, data: &[u8]) -> Result<Secret, Refusal> {
        let block = widen(data, self.size).ok_or(Refusal::DataLength)?;
        (Some(&block[..]) < self.attributes.get(MODULUS)).then_some(block).ok_or(Refusal::BadData)
    }
}

/// Returns a big-endian number in `len` bytes.
pub(crate) fn widen(number: &[u8], len: usize) -> Option<Secret> {
    let mut bytes = Secret::new(vec![0; len]);
    bytes[len.checked_sub(number.len())?..].copy_from_slice(number);
    Some(bytes)
}

fn describe(key_type: KeyType, key: &[u8]) -> der::Result<Attributes> {
    let mut attributes = Attributes::default();
    attributes.set_number(KEY_TYPE, key_type.number());
    if key_type == KeyType::Rsa {
        let RsaPublicKeyRef { modulus, public_exponent } = RsaPublicKeyRef::from_der(key)?;
        attributes.set(MODULUS, modulus.as_bytes());
        attributes.set_number(MODULUS_BITS, bit_len(modulus.as_bytes()));
        attributes.set(PUBLIC_EXPONENT, public_exponent.as_bytes());
    } else {
        attributes.set(EC_PARAMS, key_type.curve_names()[0]);
        attributes.set(EC_POINT, OctetStringRef::new(key)?.to_der()?);
    }
    Ok(attributes)
}
