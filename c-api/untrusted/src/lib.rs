//! `libfastsgx_host.a`: the host's calls of `fastsgx.h`.
//!
//! The library is built with `panic = "abort"`, so nothing ever unwinds into C.

#![allow(unsafe_code)]

mod error;
mod native;
mod runtime;
mod thread;
mod waiter;

use std::ffi::{c_char, c_int, c_uint, CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use error::{report, Error};
use fastsgx_c_common::Failure;
use fastsgx_untrusted::{Eid, Enclave, Worker};

/// These three are in the header too.
const MAX_ENCLAVES: usize = 64;
const LOAD_NATIVE: c_uint = 1;
const LOAD_DEBUG: c_uint = 2;

/// # Safety
///
/// `paths` is null or points to `count` pointers, and each of them is null or a C string.
unsafe fn read_paths<'a>(
    count: usize,
    paths: *const *const c_char,
) -> Result<Vec<&'a Path>, Error> {
    if count > MAX_ENCLAVES {
        return Err(Error::argument(format!("nenclaves is {count}, but at most {MAX_ENCLAVES}")));
    }
    let read = |index: usize| {
        // SAFETY: the index is within the array.
        let path = (!paths.is_null()).then(|| unsafe { *paths.wrapping_add(index) });
        // SAFETY: it is a C string.
        let path = path.filter(|path| !path.is_null()).map(|path| unsafe { CStr::from_ptr(path) });
        path.map(|path| Path::new(OsStr::from_bytes(path.to_bytes())))
            .ok_or_else(|| Error::argument(format!("the path of enclave {} is null", index + 1)))
    };
    (0..count).map(read).collect()
}

#[no_mangle]
unsafe extern "C" fn fastsgx_initialize_array(
    count: usize,
    paths: *const *const c_char,
    flags: c_uint,
) -> c_int {
    report(runtime::initialize(|| {
        // SAFETY: the header asks this of the caller.
        let paths = unsafe { read_paths(count, paths) }?.into_iter();
        match flags {
            0 | LOAD_DEBUG => Ok(paths.map(|it| Enclave::signed(it).debug(flags != 0)).collect()),
            LOAD_NATIVE => paths.map(native::load).collect(),
            _ => Err(Error::argument(format!("flags is {flags}, which is not 0 or one flag"))),
        }
    }))
}

#[no_mangle]
extern "C" fn fastsgx_new_worker(
    tid: Option<&mut MaybeUninit<libc::pthread_t>>,
    eid: usize,
) -> c_int {
    report(runtime::with(|running| {
        let eid = match u32::try_from(eid) {
            Ok(0) => Err(Error::argument("eid 0 is the host; use fastsgx_register_thread")),
            Ok(eid) => Ok(Eid(eid)),
            Err(_) => Err(Error::argument("eid is above UINT32_MAX")),
        };
        running.waiters.start(running.runtime.new_worker(eid?)?, tid)
    }))
}

#[no_mangle]
extern "C" fn fastsgx_register_thread() -> c_int {
    report(runtime::with(|running| match thread::is_registered() {
        true => Ok(()),
        false => thread::register(running.runtime.host_worker()?),
    }))
}

#[no_mangle]
extern "C" fn fastsgx_shutdown() -> c_int {
    report(runtime::shutdown())
}

#[no_mangle]
extern "C" fn fastsgx_last_error() -> *const c_char {
    error::last()
}

fn with_worker(call: impl FnOnce(&mut Worker) -> Result<(), Failure>) -> c_int {
    match thread::with_worker(call) {
        Some(Ok(())) => 0,
        Some(Err(failure)) => report(Err(failure.into())),
        None => report(Err(runtime::why_no_worker().into())),
    }
}
fastsgx_c_common::export_messages!(with_worker);
