//! The mutex of a caller that does not allow the system's own.
//!
//! It is held for the whole of each call, so no thread ever waits for one of the module's other locks.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::null_mut;

use cryptoki_sys::*;

use crate::status::{require, Result};

type Function = unsafe extern "C" fn(*mut c_void) -> CK_RV;

pub(crate) struct CallerMutex {
    mutex: *mut c_void,
    lock: Function,
    unlock: Function,
    destroy: Function,
}

// SAFETY: a mutex is there for several threads.
unsafe impl Send for CallerMutex {}
// SAFETY: as above.
unsafe impl Sync for CallerMutex {}

fn check(status: CK_RV) -> Result {
    require(status == CKR_OK, status)
}

impl CallerMutex {
    /// Returns `None` if the system's locks will do.
    pub(crate) fn new(given: &CK_C_INITIALIZE_ARGS) -> Result<Option<Self>> {
        match (given.CreateMutex, given.LockMutex, given.UnlockMutex, given.DestroyMutex) {
            (None, None, None, None) => Ok(None),
            (Some(_), Some(_), Some(_), Some(_)) if given.flags & CKF_OS_LOCKING_OK != 0 => {
                Ok(None)
            }
            (Some(create), Some(lock), Some(unlock), Some(destroy)) => {
                let mut mutex = null_mut();
                // SAFETY: PKCS#11 gives the function this type.
                check(unsafe { create(&mut mutex) })?;
                Ok(Some(CallerMutex { mutex, lock, unlock, destroy }))
            }
            _ => Err(CKR_ARGUMENTS_BAD),
        }
    }

    /// `call` must not unwind.
    pub(crate) fn hold(&self, call: impl FnOnce() -> Result) -> Result {
        // SAFETY: the caller's own function has made the mutex.
        check(unsafe { (self.lock)(self.mutex) })?;
        let result = call();
        // SAFETY: this thread holds the mutex.
        result.and(check(unsafe { (self.unlock)(self.mutex) }))
    }
}

impl Drop for CallerMutex {
    fn drop(&mut self) {
        // SAFETY: nobody holds the mutex, since that would borrow `self`.
        unsafe { (self.destroy)(self.mutex) };
    }
}
