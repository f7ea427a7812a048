//! An operation, from its `Init` to its result.

use std::sync::Arc;

use cryptoki_sys::*;
use fastsgx_keystore_crypto::PublicKey;
use fastsgx_keystore_protocol::{Attributes, Hash, Request, Secret, MAX_MESSAGE};
use sha2::digest::DynDigest;

use crate::link::Link;
use crate::mechanisms::{Method, Purpose};
use crate::status::{refused, rename, require, Result};
use crate::sync::lock;

/// The most private keys whose attributes are cached. A program may make new ones without end.
const CACHED_KEYS: usize = 1024;

/// How the data comes. PKCS#11 does not allow both in one operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Whole,
    InParts,
}

enum Key {
    /// A digest has none.
    None,
    Private(CK_OBJECT_HANDLE),
    Public(PublicKey),
}

pub(crate) struct Operation {
    purpose: Purpose,
    method: Method,
    key: Key,
    /// The most that its result takes.
    size: usize,
    style: Option<Style>,
    hasher: Option<Box<dyn DynDigest + Send>>,
    data: Secret,
    /// A plaintext for which the caller had no room.
    pub(crate) result: Option<Secret>,
}

fn hasher(hash: Hash) -> Box<dyn DynDigest + Send> {
    match hash {
        Hash::Sha1 => Box::<sha1::Sha1>::default(),
        Hash::Sha224 => Box::<sha2::Sha224>::default(),
        Hash::Sha256 => Box::<sha2::Sha256>::default(),
        Hash::Sha384 => Box::<sha2::Sha384>::default(),
        Hash::Sha512 => Box::<sha2::Sha512>::default(),
    }
}

/// The enclave checks this again for a private key.
fn check(key: &Attributes, purpose: Purpose, method: &Method) -> Result {
    let (class, permission) = match purpose {
        Purpose::Sign => (CKO_PRIVATE_KEY, CKA_SIGN),
        Purpose::Decrypt => (CKO_PRIVATE_KEY, CKA_DECRYPT),
        Purpose::Verify => (CKO_PUBLIC_KEY, CKA_VERIFY),
        Purpose::Encrypt | Purpose::Digest => (CKO_PUBLIC_KEY, CKA_ENCRYPT),
    };
    require(key.get(CKA_KEY_TYPE).is_some(), CKR_KEY_HANDLE_INVALID)?;
    require(key.key_type().is_ok_and(|it| method.fits(it)), CKR_KEY_TYPE_INCONSISTENT)?;
    let is_permitted = key.number(CKA_CLASS) == Some(class) && key.is(permission);
    require(is_permitted, CKR_KEY_FUNCTION_NOT_PERMITTED)
}

impl Link {
    /// Returns the attributes of a key that can be put to this use.
    fn key(
        &self,
        handle: CK_OBJECT_HANDLE,
        purpose: Purpose,
        method: &Method,
    ) -> Result<Arc<Attributes>> {
        let cached = lock(&self.keys).get(&handle).cloned();
        if let Some(key) = cached.filter(|key| check(key, purpose, method).is_ok()) {
            return Ok(key);
        }
        let key =
            Arc::new(self.attributes(handle).map_err(|status| self.about_key(handle, status))?);
        check(&key, purpose, method)?;
        if key.number(CKA_CLASS) == Some(CKO_PRIVATE_KEY) {
            let mut keys = lock(&self.keys);
            if keys.len() == CACHED_KEYS {
                keys.clear();
            }
            keys.insert(handle, Arc::clone(&key));
        }
        Ok(key)
    }

    /// Returns what a status means for a function that takes a key.
    fn about_key(&self, handle: CK_OBJECT_HANDLE, status: CK_RV) -> CK_RV {
        let status = match status {
            CKR_OBJECT_HANDLE_INVALID => CKR_KEY_HANDLE_INVALID,
            CKR_ACTION_PROHIBITED => CKR_KEY_FUNCTION_NOT_PERMITTED,
            other => return other,
        };
        lock(&self.keys).remove(&handle);
        status
    }
}

impl Operation {
    pub(crate) fn new(
        link: &Link,
        purpose: Purpose,
        (hash, method): (Option<Hash>, Method),
        handle: CK_OBJECT_HANDLE,
    ) -> Result<Self> {
        let hasher = hash.map(hasher);
        let (key, size) = match purpose {
            Purpose::Digest => (Key::None, hasher.as_ref().map(|hasher| hasher.output_size())),
            Purpose::Verify | Purpose::Encrypt => {
                let key = link.key(handle, purpose, &method)?;
                (
                    Key::Public(PublicKey::from_attributes(&key).map_err(refused)?),
                    key.signature_len(),
                )
            }
            Purpose::Sign | Purpose::Decrypt => {
                let unseen = link.role().map_or(CKR_USER_NOT_LOGGED_IN, |_| CKR_KEY_HANDLE_INVALID);
                let key = link.key(handle, purpose, &method);
                let key = key.map_err(rename(CKR_KEY_HANDLE_INVALID, unseen))?;
                (Key::Private(handle), key.signature_len())
            }
        };
        let (size, data) = (size.ok_or(CKR_KEY_TYPE_INCONSISTENT)?, Secret::default());
        Ok(Operation { purpose, method, key, size, style: None, hasher, data, result: None })
    }

    pub(crate) fn enter(&mut self, style: Style) -> Result {
        require(*self.style.get_or_insert(style) == style, CKR_OPERATION_ACTIVE)
    }

    pub(crate) fn update(&mut self, data: &[u8]) -> Result {
        match &mut self.hasher {
            Some(hasher) => hasher.update(data),
            None if self.data.len() + data.len() > MAX_MESSAGE => {
                return Err(self.about_data(CKR_DATA_LEN_RANGE))
            }
            None => self.data.extend(data),
        }
        Ok(())
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    fn take_data(&mut self) -> Secret {
        self.hasher.take().map_or_else(
            || std::mem::take(&mut self.data),
            |hasher| Secret::new(hasher.finalize().into()),
        )
    }

    fn about_data(&self, status: CK_RV) -> CK_RV {
        match (self.purpose, status) {
            (Purpose::Decrypt, CKR_DATA_LEN_RANGE) => CKR_ENCRYPTED_DATA_LEN_RANGE,
            (Purpose::Decrypt, CKR_DATA_INVALID) => CKR_ENCRYPTED_DATA_INVALID,
            _ => status,
        }
    }

    pub(crate) fn finish(&mut self, link: &Link) -> Result<Secret> {
        let data = self.take_data();
        let (handle, request) = match (&self.key, &self.method) {
            (&Key::Private(key), Method::Signature(how)) => (key, Request::Sign(key, *how, &data)),
            (&Key::Private(key), Method::Cipher(padding)) => {
                (key, Request::Decrypt(key, padding.clone(), &data))
            }
            (Key::Public(key), Method::Cipher(padding)) => {
                return key.encrypt(padding, &data).map_err(refused)
            }
            (Key::None, Method::Digest) => return Ok(data),
            _ => return Err(CKR_OPERATION_NOT_INITIALIZED),
        };
        link.bytes(request).map_err(|status| self.about_data(link.about_key(handle, status)))
    }

    pub(crate) fn verify(mut self, signature: &[u8]) -> Result {
        let data = self.take_data();
        let (Key::Public(key), Method::Signature(how)) = (&self.key, self.method) else {
            return Err(CKR_OPERATION_NOT_INITIALIZED);
        };
        require(signature.len() == self.size, CKR_SIGNATURE_LEN_RANGE)?;
        require(key.verifies(how, &data, signature), CKR_SIGNATURE_INVALID)
    }
}
