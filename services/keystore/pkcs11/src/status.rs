//! PKCS#11's return values.

use std::io::{self, Write};
use std::sync::Mutex;

use cryptoki_sys::*;
use fastsgx_keystore::ClientError;
use fastsgx_keystore_protocol::Refusal;

pub(crate) type Result<T = ()> = std::result::Result<T, CK_RV>;

/// Returns a function that replaces one status with another.
pub(crate) fn rename(from: CK_RV, to: CK_RV) -> impl Fn(CK_RV) -> CK_RV {
    move |status| if status == from { to } else { status }
}

pub(crate) fn require(holds: bool, otherwise: CK_RV) -> Result {
    holds.then_some(()).ok_or(otherwise)
}

/// Prints a cause that no return value can express, unless it repeats the last line printed.
pub(crate) fn log_once(text: String) {
    static LAST: Mutex<String> = Mutex::new(String::new());
    // A forked child may find the lock taken for good.
    if LAST.try_lock().map_or(true, |mut last| std::mem::replace(&mut *last, text.clone()) != text)
    {
        let _ = io::stderr().write_all(format!("libfastsgx_pkcs11: {text}\n").as_bytes());
    }
}

pub(crate) fn of(error: ClientError) -> CK_RV {
    let status = match &error {
        ClientError::Refused(refusal) => of_refusal(refusal),
        ClientError::Attach(_) | ClientError::File(..) => CKR_DEVICE_REMOVED,
        ClientError::Impostor | ClientError::Lost { .. } => CKR_DEVICE_ERROR,
    };
    let is_policy = matches!(
        error,
        ClientError::Refused(Refusal::NotOwner | Refusal::Unprotected | Refusal::KeySize)
    );
    if is_policy || [CKR_DEVICE_MEMORY, CKR_DEVICE_ERROR, CKR_DEVICE_REMOVED].contains(&status) {
        log_once(error.to_string());
    }
    status
}

pub(crate) fn refused(refusal: Refusal) -> CK_RV {
    of(refusal.into())
}

fn of_refusal(refusal: &Refusal) -> CK_RV {
    match refusal {
        Refusal::NoToken => CKR_TOKEN_NOT_RECOGNIZED,
        Refusal::NoUserPin => CKR_USER_PIN_NOT_INITIALIZED,
        Refusal::NotOwner => CKR_TOKEN_WRITE_PROTECTED,
        Refusal::WrongPin => CKR_PIN_INCORRECT,
        Refusal::PinLength => CKR_PIN_LEN_RANGE,
        Refusal::NotLoggedIn | Refusal::StaleLogin => CKR_USER_NOT_LOGGED_IN,
        Refusal::ReadOnlySession => CKR_SESSION_READ_ONLY,
        Refusal::NoSuchObject => CKR_OBJECT_HANDLE_INVALID,
        Refusal::WrongKeyType => CKR_KEY_TYPE_INCONSISTENT,
        Refusal::NotPermitted => CKR_ACTION_PROHIBITED,
        Refusal::ReadOnly(_) => CKR_ATTRIBUTE_READ_ONLY,
        Refusal::UnknownAttribute(_) => CKR_ATTRIBUTE_TYPE_INVALID,
        Refusal::BadAttribute | Refusal::BadKey => CKR_ATTRIBUTE_VALUE_INVALID,
        Refusal::Incomplete => CKR_TEMPLATE_INCOMPLETE,
        Refusal::Inconsistent(_) | Refusal::Unprotected => CKR_TEMPLATE_INCONSISTENT,
        Refusal::Curve => CKR_CURVE_NOT_SUPPORTED,
        Refusal::KeySize => CKR_KEY_SIZE_RANGE,
        Refusal::DataLength => CKR_DATA_LEN_RANGE,
        Refusal::BadData => CKR_DATA_INVALID,
        Refusal::Full | Refusal::Storage(libc::ENOSPC | libc::EDQUOT | libc::EFBIG) => {
            CKR_DEVICE_MEMORY
        }
        Refusal::Wait(_)
        | Refusal::Malformed
        | Refusal::Storage(_)
        | Refusal::Unavailable
        | Refusal::Transfer(_) => CKR_DEVICE_ERROR,
    }
}
