//! Sessions, logins and PINs. As PKCS#11 says, a login is of all of a process's sessions, and ends with the last.

use std::sync::Arc;

use cryptoki_sys::*;
use fastsgx_keystore_protocol::{Request, Role};

use crate::ffi::Out;
use crate::library::{at_slot, close_where, library, Library, Session, Sessions};
use crate::status::{require, Result};
use crate::sync::lock;

pub(crate) fn find(handle: CK_SESSION_HANDLE) -> Result<(Arc<Library>, Arc<Session>)> {
    let library = library()?;
    let session =
        lock(&library.sessions).open.get(&handle).cloned().ok_or(CKR_SESSION_HANDLE_INVALID)?;
    Ok((library, session))
}

/// The library, if the session can write.
fn to_write(handle: CK_SESSION_HANDLE) -> Result<Arc<Library>> {
    find(handle).and_then(|(library, session)| {
        require(session.can_write, CKR_SESSION_READ_ONLY).map(|()| library)
    })
}

pub(crate) fn open(slot: CK_SLOT_ID, flags: CK_FLAGS, handle: Out<CK_SESSION_HANDLE>) -> Result {
    let (library, can_write) = (at_slot(slot)?, flags & CKF_RW_SESSION != 0);
    require(flags & CKF_SERIAL_SESSION != 0, CKR_SESSION_PARALLEL_NOT_SUPPORTED)?;
    if !lock(library.link.inherited).has_token {
        library.token()?.ok_or(CKR_TOKEN_NOT_RECOGNIZED)?;
        lock(library.link.inherited).has_token = true;
    }
    require(
        can_write || library.link.role() != Some(Role::Officer),
        CKR_SESSION_READ_WRITE_SO_EXISTS,
    )?;
    let Sessions { open, last } = &mut *lock(&library.sessions);
    *last += 1;
    handle.put(*last)?;
    open.insert(*last, Arc::new(Session { handle: *last, can_write, ..Session::default() }));
    Ok(())
}

pub(crate) fn close(handle: CK_SESSION_HANDLE) -> Result {
    find(handle).map(|(library, _)| close_where(&library, |other| other == handle))
}

pub(crate) fn close_all(slot: CK_SLOT_ID) -> Result {
    at_slot(slot).map(|library| close_where(&library, |_| true))
}

pub(crate) fn info(handle: CK_SESSION_HANDLE, info: Out<CK_SESSION_INFO>) -> Result {
    let (library, session) = find(handle)?;
    let state = match (library.link.role(), session.can_write) {
        (None, false) => CKS_RO_PUBLIC_SESSION,
        (None, true) => CKS_RW_PUBLIC_SESSION,
        (Some(Role::User), false) => CKS_RO_USER_FUNCTIONS,
        (Some(Role::User), true) => CKS_RW_USER_FUNCTIONS,
        (Some(Role::Officer), _) => CKS_RW_SO_FUNCTIONS,
    };
    let flags = CKF_SERIAL_SESSION | if session.can_write { CKF_RW_SESSION } else { 0 };
    info.put(CK_SESSION_INFO { slotID: 0, state, flags, ulDeviceError: 0 })
}

pub(crate) fn login(handle: CK_SESSION_HANDLE, user: CK_USER_TYPE, pin: &[u8]) -> Result {
    let (library, _) = find(handle)?;
    let (all, writers) = lock(&library.sessions).counts();
    match user {
        CKU_USER => library.link.log_in(Role::User, pin),
        CKU_SO if all != writers => Err(CKR_SESSION_READ_ONLY_EXISTS),
        CKU_SO => library.link.log_in(Role::Officer, pin),
        // No key here asks for a PIN at each use.
        CKU_CONTEXT_SPECIFIC => Err(CKR_OPERATION_NOT_INITIALIZED),
        _ => Err(CKR_USER_TYPE_INVALID),
    }
}

pub(crate) fn logout(handle: CK_SESSION_HANDLE) -> Result {
    find(handle)?.0.link.log_out()
}

pub(crate) fn init_token(slot: CK_SLOT_ID, officer_pin: &[u8], label: [u8; 32]) -> Result {
    let library = at_slot(slot)?;
    require(lock(&library.sessions).open.is_empty(), CKR_SESSION_EXISTS)?;
    let owner = library.link.owner_secret();
    library.link.ask(Request::InitToken { officer_pin, label, owner }).map(drop)
}

pub(crate) fn init_pin(handle: CK_SESSION_HANDLE, pin: &[u8]) -> Result {
    to_write(handle)?.link.ask(Request::InitPin(pin)).map(drop)
}

pub(crate) fn set_pin(handle: CK_SESSION_HANDLE, old: &[u8], new: &[u8]) -> Result {
    to_write(handle)?.link.set_pin(old, new)
}
