//! The mechanisms, and what their parameters mean.

use cryptoki_sys::*;
use fastsgx_keystore_protocol::{Hash, KeyType, Padding, Signing, RSA_BITS};

use crate::ffi::{EdDsaParameters, Mechanism, OaepParameters};
use crate::status::{require, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Sign,
    Verify,
    Encrypt,
    Decrypt,
    Digest,
}

/// A mechanism, with the hash that it applies to its data first.
#[derive(Clone, Copy)]
pub(crate) enum Family {
    RsaPair,
    EcPair,
    EdwardsPair,
    EdDsa,
    Ecdh,
    RawRsa,
    Oaep,
    Pkcs1(Option<Hash>),
    Pss(Option<Hash>),
    Ecdsa(Option<Hash>),
    Digest(Hash),
}

/// Each hash, its mask, and its mechanisms: alone, and with PKCS#1, PSS and ECDSA.
const HASHES: [(Hash, CK_RSA_PKCS_MGF_TYPE, [CK_MECHANISM_TYPE; 4]); 5] = [
    (
        Hash::Sha1,
        CKG_MGF1_SHA1,
        [CKM_SHA_1, CKM_SHA1_RSA_PKCS, CKM_SHA1_RSA_PKCS_PSS, CKM_ECDSA_SHA1],
    ),
    (
        Hash::Sha224,
        CKG_MGF1_SHA224,
        [CKM_SHA224, CKM_SHA224_RSA_PKCS, CKM_SHA224_RSA_PKCS_PSS, CKM_ECDSA_SHA224],
    ),
    (
        Hash::Sha256,
        CKG_MGF1_SHA256,
        [CKM_SHA256, CKM_SHA256_RSA_PKCS, CKM_SHA256_RSA_PKCS_PSS, CKM_ECDSA_SHA256],
    ),
    (
        Hash::Sha384,
        CKG_MGF1_SHA384,
        [CKM_SHA384, CKM_SHA384_RSA_PKCS, CKM_SHA384_RSA_PKCS_PSS, CKM_ECDSA_SHA384],
    ),
    (
        Hash::Sha512,
        CKG_MGF1_SHA512,
        [CKM_SHA512, CKM_SHA512_RSA_PKCS, CKM_SHA512_RSA_PKCS_PSS, CKM_ECDSA_SHA512],
    ),
];

pub(crate) fn all() -> impl Iterator<Item = (CK_MECHANISM_TYPE, Family)> {
    let plain = [
        (CKM_RSA_PKCS_KEY_PAIR_GEN, Family::RsaPair),
        (CKM_EC_KEY_PAIR_GEN, Family::EcPair),
        (CKM_EC_EDWARDS_KEY_PAIR_GEN, Family::EdwardsPair),
        (CKM_EDDSA, Family::EdDsa),
        (CKM_ECDH1_DERIVE, Family::Ecdh),
        (CKM_RSA_X_509, Family::RawRsa),
        (CKM_RSA_PKCS_OAEP, Family::Oaep),
        (CKM_RSA_PKCS, Family::Pkcs1(None)),
        (CKM_RSA_PKCS_PSS, Family::Pss(None)),
        (CKM_ECDSA, Family::Ecdsa(None)),
    ];
    let hashed = HASHES.into_iter().flat_map(|(hash, _, kinds)| {
        kinds.into_iter().zip([
            Family::Digest(hash),
            Family::Pkcs1(Some(hash)),
            Family::Pss(Some(hash)),
            Family::Ecdsa(Some(hash)),
        ])
    });
    plain.into_iter().chain(hashed)
}

pub(crate) fn find(kind: CK_MECHANISM_TYPE) -> Result<Family> {
    all().find(|&(known, _)| known == kind).map(|(_, family)| family).ok_or(CKR_MECHANISM_INVALID)
}

/// Returns the two hashes that parameters name: that of the data, and that of the mask.
fn hashes(kind: CK_MECHANISM_TYPE, mask: CK_RSA_PKCS_MGF_TYPE) -> Result<(Hash, Hash)> {
    let hash = HASHES.into_iter().find(|(.., kinds)| kinds[0] == kind);
    let mask = HASHES.into_iter().find(|&(_, known, _)| known == mask);
    hash.zip(mask).map(|(hash, mask)| (hash.0, mask.0)).ok_or(CKR_MECHANISM_PARAM_INVALID)
}

/// What to do with the data, once it has been hashed.
pub(crate) enum Method {
    Signature(Signing),
    Cipher(Padding),
    Digest,
}

impl Method {
    pub(crate) fn fits(&self, key_type: KeyType) -> bool {
        match self {
            Method::Signature(how) => how.fits(key_type),
            Method::Cipher(_) | Method::Digest => key_type == KeyType::Rsa,
        }
    }
}

impl Family {
    pub(crate) fn info(self) -> CK_MECHANISM_INFO {
        let (signs, encrypts) = (CKF_SIGN | CKF_VERIFY, CKF_ENCRYPT | CKF_DECRYPT);
        let rsa = |flags| (*RSA_BITS.start(), *RSA_BITS.end(), flags | CKF_HW);
        let ec =
            |flags| (256, 384, flags | CKF_HW | CKF_EC_F_P | CKF_EC_NAMEDCURVE | CKF_EC_UNCOMPRESS);
        let (least, most, flags) = match self {
            Family::RsaPair => rsa(CKF_GENERATE_KEY_PAIR),
            Family::RawRsa | Family::Pkcs1(None) => rsa(signs | encrypts),
            Family::Oaep => rsa(encrypts),
            Family::Pkcs1(_) | Family::Pss(_) => rsa(signs),
            Family::EcPair => ec(CKF_GENERATE_KEY_PAIR),
            Family::Ecdsa(_) => ec(signs),
            Family::Ecdh => ec(CKF_DERIVE),
            Family::EdwardsPair => (255, 256, CKF_HW | CKF_GENERATE_KEY_PAIR),
            Family::EdDsa => (255, 256, CKF_HW | signs),
            Family::Digest(_) => (0, 0, CKF_DIGEST),
        };
        CK_MECHANISM_INFO { ulMinKeySize: least, ulMaxKeySize: most, flags }
    }
}

/// The hash that a mechanism applies first, and what it does then.
pub(crate) fn read(mechanism: &Mechanism, purpose: Purpose) -> Result<(Option<Hash>, Method)> {
    use Purpose::*;
    let family = find(mechanism.kind)?;
    let takes_parameters = matches!(family, Family::Pss(_) | Family::Oaep | Family::EdDsa);
    let method = match (family, purpose) {
        (Family::Digest(hash), Digest) => (Some(hash), Method::Digest),
        (Family::Ecdsa(hash), Sign | Verify) => (hash, Method::Signature(Signing::Ecdsa)),
        (Family::Pkcs1(hash), Sign | Verify) => (hash, Method::Signature(Signing::Pkcs1(hash))),
        (Family::RawRsa, Sign | Verify) => (None, Method::Signature(Signing::RawRsa)),
        (Family::EdDsa, Sign | Verify) => {
            if mechanism.has_parameters() {
                let given: EdDsaParameters = mechanism.parameters()?;
                let is_pure = given.is_prehashed == CK_FALSE && given.context_len == 0;
                require(is_pure, CKR_MECHANISM_PARAM_INVALID)?;
            }
            (None, Method::Signature(Signing::EdDsa))
        }
        (Family::Pss(first), Sign | Verify) => {
            let given: CK_RSA_PKCS_PSS_PARAMS = mechanism.parameters()?;
            let (hash, mask) = hashes(given.hashAlg, given.mgf)?;
            let is_valid = first.is_none_or(|first| first == hash) && given.sLen <= 512;
            require(is_valid, CKR_MECHANISM_PARAM_INVALID)?;
            (first, Method::Signature(Signing::Pss { hash, mask, salt_len: given.sLen as u16 }))
        }
        (Family::Pkcs1(None), Encrypt | Decrypt) => (None, Method::Cipher(Padding::Pkcs1)),
        (Family::RawRsa, Encrypt | Decrypt) => (None, Method::Cipher(Padding::None)),
        (Family::Oaep, Encrypt | Decrypt) => {
            let given: OaepParameters = mechanism.parameters()?;
            let (hash, mask) = hashes(given.hash, given.mask)?;
            let label = given.label.slice(given.label_len).ok().filter(|label| label.len() <= 4096);
            let label = label.ok_or(CKR_MECHANISM_PARAM_INVALID)?.into();
            (None, Method::Cipher(Padding::Oaep { hash, mask, label }))
        }
        _ => return Err(CKR_MECHANISM_INVALID),
    };
    require(takes_parameters || !mechanism.has_parameters(), CKR_MECHANISM_PARAM_INVALID)?;
    Ok(method)
}
