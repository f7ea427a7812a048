//! Opening a PKCS#12 bundle, with AWS-LC.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr::null_mut;

use aws_lc_sys::*;
use fastsgx_keystore_protocol::Secret;

use crate::evp::{Der, Key, Owned};

pub struct Bundle {
    /// In PKCS#8.
    pub key: Secret,
    /// In DER.
    pub certificates: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    NotPkcs12,
    WrongPassphrase,
    NotOneKey,
    /// It has no MAC, or a cipher or a key of an unknown kind.
    Unsupported,
}

pub fn open(file: &[u8], passphrase: &CStr) -> Result<Bundle, Flaw> {
    init();
    // SAFETY: it takes no arguments.
    unsafe { ERR_clear_error() };
    // SAFETY: it takes no arguments.
    let stack = unsafe { OPENSSL_sk_new_null() };
    // SAFETY: it is null or new.
    let stack = unsafe { Owned::new(stack, OPENSSL_sk_free) }.ok_or(Flaw::Unsupported)?;
    let (mut reader, mut key) = (CBS { data: file.as_ptr(), len: file.len() }, null_mut());
    // SAFETY: the stack is live, the reader covers `file`, and it writes a new key or null to `key`.
    let status = unsafe {
        PKCS12_get_key_and_certs(&mut key, stack.0.cast(), &mut reader, passphrase.as_ptr())
    };
    if status != 1 {
        return Err(flaw());
    }
    let key = Key::own(key);
    let certificates = std::iter::from_fn(|| take_certificate(&stack)).collect();
    let key = key.ok_or(Flaw::NotOneKey)?.encode(Der::Pkcs8).ok_or(Flaw::Unsupported)?;
    Ok(Bundle { key, certificates })
}

fn flaw() -> Flaw {
    // SAFETY: it takes no arguments.
    let error = unsafe { ERR_peek_error() };
    match (ERR_GET_LIB(error), ERR_GET_REASON(error)) {
        (ERR_LIB_PKCS8, PKCS8_R_BAD_PKCS12_DATA | PKCS8_R_BAD_PKCS12_VERSION) => Flaw::NotPkcs12,
        (ERR_LIB_PKCS8, PKCS8_R_MULTIPLE_PRIVATE_KEYS_IN_PKCS12) => Flaw::NotOneKey,
        (ERR_LIB_PKCS12, PKCS12_R_MAC_VERIFY_FAILURE) => Flaw::WrongPassphrase,
        _ => Flaw::Unsupported,
    }
}

fn take_certificate(stack: &Owned<OPENSSL_STACK>) -> Option<Vec<u8>> {
    // SAFETY: the stack is live.
    let first = unsafe { OPENSSL_sk_shift(stack.0) };
    // SAFETY: it is null, or a certificate that the stack has given up.
    let (certificate, mut der) = (unsafe { Owned::new(first.cast(), X509_free) }?, null_mut());
    // SAFETY: the certificate is live, and it writes a new buffer to `der` unless it fails.
    let len = usize::try_from(unsafe { i2d_X509(certificate.0, &mut der) }).ok()?;
    // SAFETY: it is null or new.
    let der = unsafe { Owned::new(der.cast(), OPENSSL_free) }?;
    // SAFETY: the buffer has that many bytes.
    Some(unsafe { std::slice::from_raw_parts(der.0.cast(), len) }.into())
}
