//! The table of functions, which is all that the module exports.

#![allow(unsafe_code)]

use std::panic::{catch_unwind, AssertUnwindSafe};

use cryptoki_sys::*;

use crate::ffi::{Given, In, Mechanism, Out, Wanted};
use crate::mechanisms::Purpose::{Decrypt, Digest, Encrypt, Sign, Verify};
use crate::status::Result;
use crate::{crypto, general, library, new_objects, objects, sessions};

type Word = CK_ULONG;

fn run(call: impl FnOnce() -> Result) -> CK_RV {
    let caught = || catch_unwind(AssertUnwindSafe(call)).unwrap_or(Err(CKR_GENERAL_ERROR));
    library::with_caller_mutex(caught).err().unwrap_or(CKR_OK)
}

/// Defines `FUNCTIONS` from the functions that are provided, and from those that only check their session
/// and return a status.
macro_rules! functions {
    (
        $($function:ident($($name:ident: $type:ty),*) => $body:expr;)*
        @unsupported $($status:ident: $($other:ident)*;)*
    ) => {
        static FUNCTIONS: CK_FUNCTION_LIST = CK_FUNCTION_LIST {
            version: general::CRYPTOKI,
            C_GetFunctionList: Some(C_GetFunctionList),
            $($function: functions!(@entry ($($name: $type),*) $body),)*
            // In the C ABI, a function need not name the arguments that it ignores.
            $($($other: functions!(@entry (session: Word) sessions::find(session).and(Err($status))),)*)*
        };
    };
    (@entry ($($name:ident: $type:ty),*) $body:expr) => {{
        extern "C" fn function($($name: $type),*) -> CK_RV {
            #[allow(clippy::redundant_closure)]
            run(|| $body)
        }
        // SAFETY: its arguments are those of PKCS#11, or transparent wrappers of them.
        #[allow(clippy::missing_transmute_annotations)]
        Some(unsafe { std::mem::transmute(function as *const ()) })
    }};
}

functions! {
    C_Initialize(arguments: In<CK_C_INITIALIZE_ARGS>) => library::initialize(arguments);
    C_Finalize(reserved: Out) => library::finalize(reserved);
    C_GetInfo(info: Out<CK_INFO>) => general::info(info);
    C_GetSlotList(with_token: u8, slots: Out<Word>, count: Out<Word>) =>
        general::slots(with_token != 0, slots, count);
    C_GetSlotInfo(slot: Word, info: Out<CK_SLOT_INFO>) => general::slot_info(slot, info);
    C_GetTokenInfo(slot: Word, info: Out<CK_TOKEN_INFO>) => general::token_info(slot, info);
    C_GetMechanismList(slot: Word, kinds: Out<Word>, count: Out<Word>) =>
        general::mechanisms(slot, kinds, count);
    C_GetMechanismInfo(slot: Word, kind: Word, info: Out<CK_MECHANISM_INFO>) =>
        general::mechanism_info(slot, kind, info);
    C_InitToken(slot: Word, pin: In, len: Word, label: In<[u8; 32]>) =>
        sessions::init_token(slot, pin.slice(len)?, *label.one()?);
    C_InitPIN(session: Word, pin: In, len: Word) => sessions::init_pin(session, pin.slice(len)?);
    C_SetPIN(session: Word, old: In, old_len: Word, new: In, len: Word) =>
        sessions::set_pin(session, old.slice(old_len)?, new.slice(len)?);
    C_OpenSession(slot: Word, flags: Word, _data: Word, _notify: Word, session: Out<Word>) =>
        sessions::open(slot, flags, session);
    C_CloseSession(session: Word) => sessions::close(session);
    C_CloseAllSessions(slot: Word) => sessions::close_all(slot);
    C_GetSessionInfo(session: Word, info: Out<CK_SESSION_INFO>) => sessions::info(session, info);
    C_Login(session: Word, user: Word, pin: In, len: Word) =>
        sessions::login(session, user, pin.slice(len)?);
    C_Logout(session: Word) => sessions::logout(session);
    C_CreateObject(session: Word, given: In<Given>, count: Word, object: Out<Word>) =>
        new_objects::create(session, given.attributes(count), object);
    C_CopyObject(session: Word, object: Word, given: In<Given>, count: Word, copy: Out<Word>) =>
        new_objects::copy(session, object, given.attributes(count), copy);
    C_GetObjectSize(session: Word, object: Word, size: Out<Word>) =>
        objects::size(session, object, size);
    C_DestroyObject(session: Word, object: Word) => objects::destroy(session, object);
    C_GetAttributeValue(session: Word, object: Word, wanted: Out<Wanted>, count: Word) =>
        objects::get(session, object, { wanted }.template(count)?);
    C_SetAttributeValue(session: Word, object: Word, given: In<Given>, count: Word) =>
        objects::set(session, object, given.attributes(count)?);
    C_FindObjectsInit(session: Word, given: In<Given>, count: Word) =>
        objects::begin_search(session, given.attributes(count));
    C_FindObjects(session: Word, found: Out<Word>, most: Word, count: Out<Word>) =>
        objects::search(session, found, most, count);
    C_FindObjectsFinal(session: Word) => objects::end_search(session);
    C_GenerateKeyPair(session: Word, how: In<Mechanism>, public: In<Given>, public_count: Word,
        private: In<Given>, private_count: Word, public_key: Out<Word>, private_key: Out<Word>) => {
        let templates = [private.attributes(private_count)?, public.attributes(public_count)?];
        new_objects::generate(session, how.one()?, templates, [private_key, public_key])
    };
    C_DeriveKey(session: Word, how: In<Mechanism>, base: Word, given: In<Given>, count: Word,
        key: Out<Word>) =>
        new_objects::derive(session, how.one()?, base, given.attributes(count), key);
    C_WaitForSlotEvent(flags: Word) => general::slot_event(flags);
    C_SeedRandom(session: Word, seed: In, len: Word) =>
        sessions::find(session).and(seed.slice(len)).and(Err(CKR_RANDOM_SEED_NOT_SUPPORTED));
    C_GenerateRandom(session: Word, bytes: Out, len: Word) => crypto::random(session, bytes, len);

    C_SignInit(session: Word, how: In<Mechanism>, key: Word) =>
        crypto::begin(session, Sign, how.one()?, key);
    C_Sign(session: Word, data: In, len: Word, out: Out, out_len: Out<Word>) =>
        crypto::finish(session, Sign, Some(data.slice(len)), out, out_len);
    C_SignUpdate(session: Word, data: In, len: Word) =>
        crypto::update(session, Sign, data.slice(len));
    C_SignFinal(session: Word, out: Out, out_len: Out<Word>) =>
        crypto::finish(session, Sign, None, out, out_len);
    C_VerifyInit(session: Word, how: In<Mechanism>, key: Word) =>
        crypto::begin(session, Verify, how.one()?, key);
    C_Verify(session: Word, data: In, len: Word, signature: In, signature_len: Word) =>
        crypto::verify(session, Some(data.slice(len)), signature.slice(signature_len));
    C_VerifyUpdate(session: Word, data: In, len: Word) =>
        crypto::update(session, Verify, data.slice(len));
    C_VerifyFinal(session: Word, signature: In, len: Word) =>
        crypto::verify(session, None, signature.slice(len));
    C_EncryptInit(session: Word, how: In<Mechanism>, key: Word) =>
        crypto::begin(session, Encrypt, how.one()?, key);
    C_Encrypt(session: Word, data: In, len: Word, out: Out, out_len: Out<Word>) =>
        crypto::finish(session, Encrypt, Some(data.slice(len)), out, out_len);
    C_DecryptInit(session: Word, how: In<Mechanism>, key: Word) =>
        crypto::begin(session, Decrypt, how.one()?, key);
    C_Decrypt(session: Word, data: In, len: Word, out: Out, out_len: Out<Word>) =>
        crypto::finish(session, Decrypt, Some(data.slice(len)), out, out_len);
    C_DigestInit(session: Word, how: In<Mechanism>) =>
        crypto::begin(session, Digest, how.one()?, CK_INVALID_HANDLE);
    C_Digest(session: Word, data: In, len: Word, out: Out, out_len: Out<Word>) =>
        crypto::finish(session, Digest, Some(data.slice(len)), out, out_len);
    C_DigestUpdate(session: Word, data: In, len: Word) =>
        crypto::update(session, Digest, data.slice(len));
    C_DigestFinal(session: Word, out: Out, out_len: Out<Word>) =>
        crypto::finish(session, Digest, None, out, out_len);

    @unsupported
    CKR_FUNCTION_NOT_PARALLEL: C_GetFunctionStatus C_CancelFunction;
    CKR_FUNCTION_NOT_SUPPORTED: C_GetOperationState C_SetOperationState C_EncryptUpdate
        C_EncryptFinal C_DecryptUpdate C_DecryptFinal C_DigestKey C_SignRecoverInit C_SignRecover
        C_VerifyRecoverInit C_VerifyRecover C_DigestEncryptUpdate C_DecryptDigestUpdate
        C_SignEncryptUpdate C_DecryptVerifyUpdate C_GenerateKey C_WrapKey C_UnwrapKey;
}

/// # Safety
///
/// `list` is null, or has room for a pointer.
#[no_mangle]
pub unsafe extern "C" fn C_GetFunctionList(list: *mut *mut CK_FUNCTION_LIST) -> CK_RV {
    if list.is_null() {
        return CKR_ARGUMENTS_BAD;
    }
    // SAFETY: the caller has given the room.
    unsafe { list.write((&raw const FUNCTIONS).cast_mut()) };
    CKR_OK
}
