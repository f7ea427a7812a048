//! The table of functions, which is all that the module exports.

#![allow(unsafe_code)]

use std::panic::{catch_unwind, AssertUnwindSafe};

use cryptoki_sys::*;

use crate::ffi::{Given, In, Mechanism, Out, Wanted};
use crate::mechanisms::Purpose::{Decrypt, Digest, Encrypt, Sign, Verify};
use crate::status::Result;
use crate::{crypto, general, library, objects, sessions};

type Word = CK_ULONG;

fn run(call: impl FnOnce() -> Result) -> CK_RV {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or(Err(CKR_GENERAL_ERROR)).err().unwrap_or(CKR_OK)
}

/// An entry of the table. In the C ABI, a function need not name the arguments that it ignores.
macro_rules! entry {
    (|$($name:ident: $type:ty),*| $body:expr) => {{
        extern "C" fn function($($name: $type),*) -> CK_RV {
            #[allow(clippy::redundant_closure)]
            run(|| $body)
        }
        // SAFETY: its arguments are those of PKCS#11, or transparent wrappers of them.
        #[allow(clippy::missing_transmute_annotations)]
        Some(unsafe { std::mem::transmute(function as *const ()) })
    }};
    ($status:ident) => {
        entry!(| | Err($status))
    };
}

static FUNCTIONS: CK_FUNCTION_LIST = CK_FUNCTION_LIST {
    version: general::CRYPTOKI,
    C_Initialize: entry!(|arguments: In<CK_C_INITIALIZE_ARGS>| library::initialize(arguments)),
    C_Finalize: entry!(|reserved: Out| library::finalize(reserved)),
    C_GetInfo: entry!(|info: Out<CK_INFO>| general::info(info)),
    C_GetFunctionList: Some(C_GetFunctionList),
    C_GetSlotList: entry!(|with_token: u8, slots: Out<Word>, count: Out<Word>| general::slots(
        with_token != 0,
        slots,
        count
    )),
    C_GetSlotInfo: entry!(|slot: Word, info: Out<CK_SLOT_INFO>| general::slot_info(slot, info)),
    C_GetTokenInfo: entry!(|slot: Word, info: Out<CK_TOKEN_INFO>| general::token_info(slot, info)),
    C_GetMechanismList: entry!(|slot: Word, kinds: Out<Word>, count: Out<Word>| {
        general::mechanisms(slot, kinds, count)
    }),
    C_GetMechanismInfo: entry!(|slot: Word, kind: Word, info: Out<CK_MECHANISM_INFO>| {
        general::mechanism_info(slot, kind, info)
    }),
    C_InitToken: entry!(
        |slot: Word, pin: In, len: Word, label: In<[u8; 32]>| sessions::init_token(
            slot,
            pin.slice(len)?,
            *label.one()?
        )
    ),
    C_InitPIN: entry!(|session: Word, pin: In, len: Word| sessions::init_pin(
        session,
        pin.slice(len)?
    )),
    C_SetPIN: entry!(
        |session: Word, old: In, old_len: Word, new: In, len: Word| sessions::set_pin(
            session,
            old.slice(old_len)?,
            new.slice(len)?
        )
    ),
    C_OpenSession: entry!(|slot: Word,
                           flags: Word,
                           _data: Word,
                           _notify: Word,
                           session: Out<Word>| sessions::open(
        slot, flags, session
    )),
    C_CloseSession: entry!(|session: Word| sessions::close(session)),
    C_CloseAllSessions: entry!(|slot: Word| sessions::close_all(slot)),
    C_GetSessionInfo: entry!(|session: Word, info: Out<CK_SESSION_INFO>| sessions::info(
        session, info
    )),
    C_Login: entry!(|session: Word, user: Word, pin: In, len: Word| sessions::login(
        session,
        user,
        pin.slice(len)?
    )),
    C_Logout: entry!(|session: Word| sessions::logout(session)),
    C_CreateObject: entry!(|session: Word, given: In<Given>, count: Word, object: Out<Word>| {
        objects::create(session, given.attributes(count)?, object)
    }),
    C_DestroyObject: entry!(|session: Word, object: Word| objects::destroy(session, object)),
    C_GetAttributeValue: entry!(|session: Word, object: Word, wanted: Out<Wanted>, count: Word| {
        objects::get(session, object, { wanted }.template(count)?)
    }),
    C_SetAttributeValue: entry!(|session: Word, object: Word, given: In<Given>, count: Word| {
        objects::set(session, object, given.attributes(count)?)
    }),
    C_FindObjectsInit: entry!(
        |session: Word, given: In<Given>, count: Word| objects::begin_search(
            session,
            given.attributes(count)?
        )
    ),
    C_FindObjects: entry!(|session: Word, found: Out<Word>, most: Word, count: Out<Word>| {
        objects::search(session, found, most, count)
    }),
    C_FindObjectsFinal: entry!(|session: Word| objects::end_search(session)),
    C_GenerateKeyPair: entry!(|session: Word,
                               how: In<Mechanism>,
                               public: In<Given>,
                               public_count: Word,
                               private: In<Given>,
                               private_count: Word,
                               public_key: Out<Word>,
                               private_key: Out<Word>| {
        let templates = [private.attributes(private_count)?, public.attributes(public_count)?];
        objects::generate(session, how.one()?, templates, [private_key, public_key])
    }),
    C_GenerateRandom: entry!(|session: Word, bytes: Out, len: Word| crypto::random(
        session, bytes, len
    )),

    C_SignInit: entry!(|session: Word, how: In<Mechanism>, key: Word| crypto::begin(
        session,
        Sign,
        how.one()?,
        key
    )),
    C_Sign: entry!(|session: Word, data: In, len: Word, out: Out, out_len: Out<Word>| {
        crypto::finish(session, Sign, data.slice(len), out, out_len)
    }),
    C_SignUpdate: entry!(|session: Word, data: In, len: Word| crypto::update(
        session,
        Sign,
        data.slice(len)
    )),
    C_SignFinal: entry!(|session: Word, out: Out, out_len: Out<Word>| crypto::finish(
        session,
        Sign,
        Ok(&[]),
        out,
        out_len
    )),
    C_VerifyInit: entry!(|session: Word, how: In<Mechanism>, key: Word| crypto::begin(
        session,
        Verify,
        how.one()?,
        key
    )),
    C_Verify: entry!(|session: Word, data: In, len: Word, signature: In, signature_len: Word| {
        crypto::verify(session, data.slice(len), signature.slice(signature_len))
    }),
    C_VerifyUpdate: entry!(|session: Word, data: In, len: Word| crypto::update(
        session,
        Verify,
        data.slice(len)
    )),
    C_VerifyFinal: entry!(|session: Word, signature: In, len: Word| crypto::verify(
        session,
        Ok(&[]),
        signature.slice(len)
    )),
    C_EncryptInit: entry!(|session: Word, how: In<Mechanism>, key: Word| crypto::begin(
        session,
        Encrypt,
        how.one()?,
        key
    )),
    C_Encrypt: entry!(|session: Word, data: In, len: Word, out: Out, out_len: Out<Word>| {
        crypto::finish(session, Encrypt, data.slice(len), out, out_len)
    }),
    C_DecryptInit: entry!(|session: Word, how: In<Mechanism>, key: Word| crypto::begin(
        session,
        Decrypt,
        how.one()?,
        key
    )),
    C_Decrypt: entry!(|session: Word, data: In, len: Word, out: Out, out_len: Out<Word>| {
        crypto::finish(session, Decrypt, data.slice(len), out, out_len)
    }),
    C_DigestInit: entry!(|session: Word, how: In<Mechanism>| crypto::begin(
        session,
        Digest,
        how.one()?,
        CK_INVALID_HANDLE
    )),
    C_Digest: entry!(|session: Word, data: In, len: Word, out: Out, out_len: Out<Word>| {
        crypto::finish(session, Digest, data.slice(len), out, out_len)
    }),
    C_DigestUpdate: entry!(|session: Word, data: In, len: Word| crypto::update(
        session,
        Digest,
        data.slice(len)
    )),
    C_DigestFinal: entry!(|session: Word, out: Out, out_len: Out<Word>| crypto::finish(
        session,
        Digest,
        Ok(&[]),
        out,
        out_len
    )),

    C_SeedRandom: entry!(CKR_RANDOM_SEED_NOT_SUPPORTED),
    C_GetFunctionStatus: entry!(CKR_FUNCTION_NOT_PARALLEL),
    C_CancelFunction: entry!(CKR_FUNCTION_NOT_PARALLEL),
    C_GetOperationState: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_SetOperationState: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_CopyObject: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_GetObjectSize: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_EncryptUpdate: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_EncryptFinal: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_DecryptUpdate: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_DecryptFinal: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_DigestKey: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_SignRecoverInit: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_SignRecover: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_VerifyRecoverInit: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_VerifyRecover: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_DigestEncryptUpdate: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_DecryptDigestUpdate: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_SignEncryptUpdate: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_DecryptVerifyUpdate: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_GenerateKey: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_WrapKey: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_UnwrapKey: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_DeriveKey: entry!(CKR_FUNCTION_NOT_SUPPORTED),
    C_WaitForSlotEvent: entry!(CKR_FUNCTION_NOT_SUPPORTED),
};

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
