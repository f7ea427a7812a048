//! Private keys: making them, signing, decryption and key agreement.

use fastsgx_keystore_protocol::attribute::MODULUS_BITS;
use fastsgx_keystore_protocol::{KeyType, Padding, Refusal, Secret, Signing, Source, RSA_BITS};
use pkcs1::{RsaPrivateKeyRef, UintRef};
use pkcs8::der::Decode;
use pkcs8::PrivateKeyInfoRef;

use crate::algorithm::key_type;
use crate::evp::{Der, Key, Operation, MAX_DER};
use crate::public::{widen, PublicKey};
use crate::rejection;

/// What DER adds to the two numbers of an ECDSA signature, at most.
const ECDSA_OVERHEAD: usize = 8;

pub struct PrivateKey {
    /// Its `key` has the private part too.
    public: PublicKey,
    pkcs8: Secret,
}

impl PrivateKey {
    pub fn new(source: Source<'_>) -> Result<Self, Refusal> {
        let generate = |key_type, bits| Key::generate(key_type, bits).ok_or(Refusal::Unavailable);
        let key = match source {
            Source::NewRsa { bits } if RSA_BITS.contains(&bits) && bits % 128 == 0 => {
                generate(KeyType::Rsa, bits as u16)?
            }
            Source::NewRsa { .. } => return Err(Refusal::KeySize),
            Source::NewOnCurve(curve) => generate(curve, 0)?,
            Source::Pkcs8(der) if der.len() > MAX_DER => return Err(Refusal::KeySize),
            Source::Pkcs8(der) => {
                // AWS-LC has parsers for many more algorithms, which no client may reach.
                key_type(
                    &PrivateKeyInfoRef::from_der(der).map_err(|_| Refusal::BadKey)?.algorithm,
                )?;
                Key::parse(Der::Pkcs8, der).ok_or(Refusal::BadKey)?
            }
        };
        let pkcs8 = Secret::new(key.encode(Der::Pkcs8).ok_or(Refusal::BadKey)?.to_vec());
        let public = PublicKey::new(key)?;
        match public.attributes().number(MODULUS_BITS) {
            Some(bits) if !RSA_BITS.contains(&bits) => Err(Refusal::KeySize),
            _ => Ok(PrivateKey { public, pkcs8 }),
        }
    }

    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    pub fn pkcs8(&self) -> &[u8] {
        &self.pkcs8
    }

    /// RSA is blinded, and checks its result. ECDSA takes a random nonce, so a host that induces a fault
    /// never sees one nonce twice.
    pub fn sign(&self, how: Signing, data: &[u8]) -> Result<Secret, Refusal> {
        let PublicKey { ref key, key_type, size, .. } = self.public;
        let signature = match how {
            _ if !how.fits(key_type) => return Err(Refusal::WrongKeyType),
            Signing::EdDsa => key.sign_message(data, size),
            Signing::Ecdsa if data.is_empty() => None,
            Signing::Ecdsa => key
                .run(Operation::Sign(how), data, size + ECDSA_OVERHEAD)
                .and_then(|der| side_by_side(&der, size / 2)),
            Signing::RawRsa => key.run(Operation::Sign(how), &self.public.raw_block(data)?, size),
            Signing::Pkcs1(_) | Signing::Pss { .. } => key.run(Operation::Sign(how), data, size),
        };
        signature.ok_or(Refusal::DataLength)
    }

    /// Bad PKCS#1 padding gives synthetic bytes, since an error would be a padding oracle.
    pub fn decrypt(&self, padding: &Padding, data: &[u8]) -> Result<Secret, Refusal> {
        self.public.expect_rsa()?;
        let PublicKey { ref key, size, .. } = self.public;
        let decrypt = |how| key.run(Operation::Decrypt(how), data, size).ok_or(Refusal::BadData);
        match padding {
            _ if data.len() != size => Err(Refusal::DataLength),
            Padding::Pkcs1 => {
                let exponent = self.private_exponent().ok_or(Refusal::BadKey)?;
                Ok(rejection::unpad(&decrypt(&Padding::None)?, &exponent, data))
            }
            Padding::None | Padding::Oaep { .. } => decrypt(padding),
        }
    }

    fn private_exponent(&self) -> Option<Secret> {
        let info = PrivateKeyInfoRef::from_der(&self.pkcs8).ok()?;
        let numbers = RsaPrivateKeyRef::from_der(info.private_key.as_bytes()).ok()?;
        widen(numbers.private_exponent.as_bytes(), self.public.size)
    }

    /// Returns the shared secret of ECDH. A point that is not on the curve is refused.
    pub fn agree(&self, point: &[u8]) -> Result<Secret, Refusal> {
        let PublicKey { ref key, key_type, size, .. } = self.public;
        if !Signing::Ecdsa.fits(key_type) {
            return Err(Refusal::WrongKeyType);
        }
        let peer = PublicKey::from_point(key_type, point).map_err(|_| Refusal::BadData)?;
        key.agree(&peer.key, size / 2).ok_or(Refusal::BadData)
    }
}

/// Returns the two numbers of an ECDSA signature as PKCS#11 has them, in `len` bytes each.
fn side_by_side(der: &[u8], len: usize) -> Option<Secret> {
    let numbers: [_; 2] = Vec::<UintRef<'_>>::from_der(der).ok()?.try_into().ok()?;
    let [r, s] = numbers.map(|number| widen(number.as_bytes(), len));
    Some(Secret::new([&r?[..], &s?[..]].concat()))
}
