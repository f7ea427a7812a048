//! The machine's OpenSSL 3, as a contender and as the judge of every signature.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_long, c_void};
use std::ptr::null_mut;

use libloading::Library;
use pkcs8::der::asn1::UintRef;
use pkcs8::der::Encode;
use test_support::keystore::installed::Need;
use test_support::keystore::Key;

use crate::timing::Digest;

pub const LIBCRYPTO: Need = Need::Library("libcrypto.so.3");

type Object = *mut c_void;
type Sign = unsafe extern "C" fn(Object, *mut u8, *mut usize, *const u8, usize) -> c_int;
type Verify = unsafe extern "C" fn(Object, *const u8, usize, *const u8, usize) -> c_int;

/// One key, with contexts that are prepared once, as `openssl speed` has them. Nothing is freed.
pub struct Libcrypto {
    key: Key,
    sign: (Sign, Object),
    verify: (Verify, Object),
}

/// `F` must be the type that OpenSSL's headers give the function.
unsafe fn function<F: Copy>(library: &'static Library, name: &str) -> F {
    // SAFETY: the caller names the type, and the library is never unloaded.
    *unsafe { library.get(name.as_bytes()) }.unwrap()
}

macro_rules! call {
    ($library:expr, $name:expr, ($($argument:expr => $kind:ty),*) -> $result:ty) => {{
        // SAFETY: each use gives the types in OpenSSL's headers.
        let f: unsafe extern "C" fn($($kind),*) -> $result = unsafe { function($library, $name) };
        // SAFETY: each use gives live objects, C strings, or a buffer and its length.
        unsafe { f($($argument),*) }
    }};
}

impl Libcrypto {
    pub fn load(key: Key, pkcs8: &[u8]) -> Self {
        // SAFETY: loading libcrypto has no precondition.
        let library = &*Box::leak(Box::new(unsafe { Library::new(LIBCRYPTO.path()) }.unwrap()));
        let (none, mut next, length) = (null_mut(), pkcs8.as_ptr(), pkcs8.len() as c_long);
        let private = call!(library, "d2i_AutoPrivateKey",
            (none => Object, &mut next => *mut *const u8, length => c_long) -> Object);
        assert!(!private.is_null(), "OpenSSL cannot read {key}");
        let context = |init| {
            let made =
                call!(library, "EVP_PKEY_CTX_new", (private => Object, none => Object) -> Object);
            assert_eq!(call!(library, init, (made => Object) -> c_int), 1);
            let (name, value) = (c"digest".as_ptr(), c"SHA256".as_ptr());
            let status = call!(library, "EVP_PKEY_CTX_ctrl_str",
                (made => Object, name => *const c_char, value => *const c_char) -> c_int);
            assert_eq!(status, 1);
            made
        };
        // SAFETY: `Sign` is its type.
        let sign = (unsafe { function(library, "EVP_PKEY_sign") }, context("EVP_PKEY_sign_init"));
        // SAFETY: `Verify` is its type.
        let verify = unsafe { function(library, "EVP_PKEY_verify") };
        Libcrypto { key, sign, verify: (verify, context("EVP_PKEY_verify_init")) }
    }

    pub fn sign(&self, digest: &Digest) -> Vec<u8> {
        let ((sign, context), mut length) = (self.sign, 512);
        let mut signature = vec![0; length];
        // SAFETY: the context signs, and each buffer comes with its length.
        let status = unsafe {
            sign(context, signature.as_mut_ptr(), &mut length, digest.as_ptr(), digest.len())
        };
        assert_eq!(status, 1);
        signature.truncate(length);
        signature
    }

    pub fn verifies(&self, digest: &Digest, signature: &[u8]) -> bool {
        let is_two_numbers =
            matches!((self.key, signature.len()), (Key::P256, 64) | (Key::P384, 96));
        let signature = if is_two_numbers { &to_der(signature) } else { signature };
        let (verify, context) = self.verify;
        // SAFETY: the context verifies, and each buffer comes with its length.
        1 == unsafe {
            verify(context, signature.as_ptr(), signature.len(), digest.as_ptr(), digest.len())
        }
    }
}

fn to_der(signature: &[u8]) -> Vec<u8> {
    let (r, s) = signature.split_at(signature.len() / 2);
    Vec::from([r, s].map(|number| UintRef::new(number).unwrap())).to_der().unwrap()
}
