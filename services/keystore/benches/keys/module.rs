//! A PKCS#11 module, called as a C program would.

#![allow(unsafe_code)]

use std::ptr::{self, null_mut};
use std::{env, mem};

use cryptoki_sys::*;
use libloading::Library;
use test_support::keystore::{Key, Token, PIN};

/// A session that is logged in.
pub struct Module {
    functions: &'static CK_FUNCTION_LIST,
    session: CK_SESSION_HANDLE,
}

macro_rules! call {
    ($functions:expr, $name:ident($($argument:expr),*)) => {{
        let function = $functions.$name.unwrap();
        // SAFETY: each use gives null where PKCS#11 allows it, or else live values and their sizes.
        let status = unsafe { function($($argument),*) };
        assert_eq!(status, CKR_OK, stringify!($name));
    }};
}

fn attribute<T: ?Sized>(type_: CK_ATTRIBUTE_TYPE, value: &T) -> CK_ATTRIBUTE {
    let length = mem::size_of_val(value) as CK_ULONG;
    CK_ATTRIBUTE { type_, pValue: ptr::from_ref(value).cast_mut().cast(), ulValueLen: length }
}

/// `parameters` is `&()` for a mechanism that has none.
pub fn mechanism<T>(mechanism: CK_MECHANISM_TYPE, parameters: &T) -> CK_MECHANISM {
    let CK_ATTRIBUTE { pValue, ulValueLen, .. } = attribute(0, parameters);
    let parameters = if ulValueLen == 0 { null_mut() } else { pValue };
    CK_MECHANISM { mechanism, pParameter: parameters, ulParameterLen: ulValueLen }
}

/// Returns a buffer as PKCS#11 takes it.
fn input(bytes: &[u8]) -> (*mut u8, CK_ULONG) {
    (bytes.as_ptr().cast_mut(), bytes.len() as CK_ULONG)
}

/// Returns what `write` has put in a buffer.
fn output(write: impl FnOnce(*mut u8, &mut CK_ULONG)) -> Vec<u8> {
    let (mut bytes, mut length) = (vec![0; 512], 512);
    write(bytes.as_mut_ptr(), &mut length);
    bytes.truncate(length as usize);
    bytes
}

impl Module {
    pub fn open(token: &Token) -> Self {
        let (name, value) = token.variable();
        env::set_var(name, value);
        // SAFETY: both modules may be loaded into any program.
        let library = Box::leak(Box::new(unsafe { Library::new(token.module()) }.unwrap()));
        // SAFETY: this is its type in PKCS#11.
        let entry = *unsafe { library.get::<CK_C_GetFunctionList>(b"C_GetFunctionList") }.unwrap();
        let mut list = null_mut();
        // SAFETY: it fills the pointer.
        assert_eq!(unsafe { entry.unwrap()(&mut list) }, CKR_OK);
        // SAFETY: the list lasts as long as the library, which is never unloaded.
        let functions = unsafe { &*list };

        let (mut slots, mut count, mut session) = ([0; 2], 2, 0);
        call!(functions, C_Initialize(null_mut()));
        call!(functions, C_GetSlotList(CK_TRUE, slots.as_mut_ptr(), &mut count));
        call!(
            functions,
            C_OpenSession(slots[0], CKF_SERIAL_SESSION, null_mut(), None, &mut session)
        );
        call!(
            functions,
            C_Login(session, CKU_USER, PIN.as_ptr().cast_mut(), PIN.len() as CK_ULONG)
        );
        Module { functions, session }
    }

    pub fn find(&self, key: Key, class: CK_OBJECT_CLASS) -> CK_OBJECT_HANDLE {
        let label = key.to_string();
        let mut template = [attribute(CKA_CLASS, &class), attribute(CKA_LABEL, &*label)];
        let (mut handle, mut count) = (0, 0);
        call!(self.functions, C_FindObjectsInit(self.session, template.as_mut_ptr(), 2));
        call!(self.functions, C_FindObjects(self.session, &mut handle, 1, &mut count));
        call!(self.functions, C_FindObjectsFinal(self.session));
        assert_eq!(count, 1, "the token lacks {key}");
        handle
    }

    pub fn sign(&self, mut how: CK_MECHANISM, key: CK_OBJECT_HANDLE, data: &[u8]) -> Vec<u8> {
        let (&Module { functions, session }, (data, len)) = (self, input(data));
        call!(functions, C_SignInit(session, &mut how, key));
        output(|out, out_len| call!(functions, C_Sign(session, data, len, out, out_len)))
    }

    pub fn decrypt(&self, mut how: CK_MECHANISM, key: CK_OBJECT_HANDLE, data: &[u8]) -> Vec<u8> {
        let (&Module { functions, session }, (data, len)) = (self, input(data));
        call!(functions, C_DecryptInit(session, &mut how, key));
        output(|out, out_len| call!(functions, C_Decrypt(session, data, len, out, out_len)))
    }

    /// Panics unless the signature is valid.
    pub fn verify(&self, mut how: CK_MECHANISM, key: CK_OBJECT_HANDLE, signed: [&[u8]; 2]) {
        let [(data, len), (signature, signature_len)] = signed.map(input);
        call!(self.functions, C_VerifyInit(self.session, &mut how, key));
        call!(self.functions, C_Verify(self.session, data, len, signature, signature_len));
    }

    /// Derives a secret key by ECDH, reads it and destroys it.
    pub fn agree(&self, key: CK_OBJECT_HANDLE, point: &[u8]) -> Vec<u8> {
        let (&Module { functions, session }, (point, len)) = (self, input(point));
        let parameters = CK_ECDH1_DERIVE_PARAMS {
            kdf: CKD_NULL,
            pPublicData: point,
            ulPublicDataLen: len,
            ..Default::default()
        };
        let (mut how, mut secret) = (mechanism(CKM_ECDH1_DERIVE, &parameters), 0);
        let mut template = [
            attribute(CKA_CLASS, &CKO_SECRET_KEY),
            attribute(CKA_KEY_TYPE, &CKK_GENERIC_SECRET),
            attribute(CKA_SENSITIVE, &CK_FALSE),
            attribute(CKA_EXTRACTABLE, &CK_TRUE),
        ];
        call!(
            functions,
            C_DeriveKey(session, &mut how, key, template.as_mut_ptr(), 4, &mut secret)
        );
        output(|out, len| {
            let mut value = CK_ATTRIBUTE { type_: CKA_VALUE, pValue: out.cast(), ulValueLen: *len };
            call!(functions, C_GetAttributeValue(session, secret, &mut value, 1));
            call!(functions, C_DestroyObject(session, secret));
            *len = value.ulValueLen;
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            call!(self.functions, C_Finalize(null_mut()));
        }
    }
}
