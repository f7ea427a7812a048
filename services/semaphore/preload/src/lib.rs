//! `libfastsgx_sem.so`: POSIX's semaphore functions, served by `fastsgx-semd`.
//!
//! `sem_post` may be called from a signal handler at any moment, even as a process's first operation. So
//! nothing that it reaches uses `malloc`. Most handlers are deferred during an operation, but
//! not all, so it also takes no lock while signals can come.
//!
//! A thread that is cancelled, in a wait or in a signal handler, unwinds through these functions. So they
//! own nothing.

#![allow(unsafe_code, clippy::missing_safety_doc, missing_docs)]

mod cleanup;
mod deferral;
mod deferred_signal;
mod failure;
mod glibc;
mod handlers;
mod heap;
mod link;
mod lock;
mod mapping;
mod named;
mod object;
mod signals;
mod thread_local;
mod waits;

use std::ffi::{c_char, c_int, c_uint, CStr};

use deferral::uninterrupted;
use failure::{status, Failure};
use fastsgx_semaphore::{Client, Handle};
use glibc::glibc;
use libc::{clockid_t, mode_t, sem_t, timespec};
use mapping::Mapping;
use object::{Kind, Object};
use waits::Deadline;

#[global_allocator]
static HEAP: heap::Heap = heap::Heap::new();

#[used]
#[link_section = ".init_array"]
static ON_LOAD: extern "C" fn() = on_load;

/// Reads the environment before the program can change it, and does what a signal handler could not.
extern "C" fn on_load() {
    glibc();
    link::socket();
    named::follow_forks();
}

/// In C it takes its last two arguments only with `O_CREAT`, in the same registers.
#[no_mangle]
pub unsafe extern "C-unwind" fn sem_open(
    name: *const c_char,
    flags: c_int,
    mode: mode_t,
    value: c_uint,
) -> *mut sem_t {
    // SAFETY: the caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let open = || named::open(name, flags, mode, value);
    uninterrupted(|| failure::report("sem_open", open).unwrap_or(libc::SEM_FAILED))
}

#[no_mangle]
pub unsafe extern "C-unwind" fn sem_close(sem: *mut sem_t) -> c_int {
    status("sem_close", || named::close(sem))
}

#[no_mangle]
pub unsafe extern "C-unwind" fn sem_unlink(name: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    status("sem_unlink", || named::unlink(name))
}

#[no_mangle]
pub unsafe extern "C-unwind" fn sem_init(
    sem: *mut sem_t,
    is_shared: c_int,
    value: c_uint,
) -> c_int {
    let look_up = || Mapping::of(sem as usize);
    let mapping = if is_shared == 0 { Mapping::Private } else { uninterrupted(look_up) };
    let Mapping::Shared { place, anonymous } = mapping else {
        // SAFETY: the arguments are the caller's.
        return unsafe { (glibc().init)(sem, 0, value) };
    };
    status("sem_init", || {
        // SAFETY: the caller passes room for a `sem_t`.
        let object = unsafe { Object::at(sem) };
        let old = object.unnamed_at(place).unwrap_or(Handle::NONE);
        let init = |client: &Client| {
            // The mark comes first, so that a fork either copies it or counts as having shared the memory.
            let is_own = |memory| client.mark_descendants() && named::is_unshared(memory);
            client.replace_unnamed(old, value, anonymous.is_some_and(is_own))
        };
        let handle = link::ask(init).map_err(Failure::of_creation)?;
        object.set(handle, place);
        Ok(())
    })
}

/// Runs `ours` with the handle in a `sem_t`, or `theirs` if that is one of glibc's private ones.
macro_rules! either {
    ($name:literal, $sem:ident, $theirs:expr, |$handle:ident| $ours:expr) => {
        // SAFETY: the caller passes a `sem_t`.
        match unsafe { Object::at($sem) }.kind() {
            // SAFETY: the arguments are the caller's.
            Kind::Private => unsafe { $theirs },
            Kind::Ours($handle) => $ours,
            Kind::Foreign => status($name, || Err(Failure::Foreign)),
        }
    };
}

#[no_mangle]
pub unsafe extern "C-unwind" fn sem_destroy(sem: *mut sem_t) -> c_int {
    either!("sem_destroy", sem, (glibc().destroy)(sem), |handle| {
        status("sem_destroy", || {
            link::ask(|client| client.destroy(handle)).or_else(Failure::unless_idle)
        })
    })
}

#[no_mangle]
pub unsafe extern "C-unwind" fn sem_post(sem: *mut sem_t) -> c_int {
    either!("sem_post", sem, (glibc().post)(sem), |handle| status("sem_post", || link::ask(
        |client| client.post_eagerly(handle)
    )))
}

#[no_mangle]
pub unsafe extern "C-unwind" fn sem_getvalue(sem: *mut sem_t, value: *mut c_int) -> c_int {
    // SAFETY: the caller passes room for a number.
    let write = |found: u32| unsafe { value.write(found as c_int) };
    either!("sem_getvalue", sem, (glibc().getvalue)(sem, value), |handle| {
        status("sem_getvalue", || link::ask(|client| client.value(handle)).map(write))
    })
}

#[no_mangle]
pub unsafe extern "C-unwind" fn sem_trywait(sem: *mut sem_t) -> c_int {
    either!("sem_trywait", sem, (glibc().trywait)(sem), |handle| waits::try_wait(handle))
}

#[no_mangle]
pub unsafe extern "C-unwind" fn sem_wait(sem: *mut sem_t) -> c_int {
    either!("sem_wait", sem, (glibc().wait)(sem), |handle| waits::wait("sem_wait", handle, None))
}

#[no_mangle]
pub unsafe extern "C-unwind" fn sem_timedwait(sem: *mut sem_t, end: *const timespec) -> c_int {
    // SAFETY: the caller passes a time.
    let deadline = || Some(Deadline { clock: libc::CLOCK_REALTIME, end: unsafe { *end } });
    either!("sem_timedwait", sem, (glibc().timedwait)(sem, end), |handle| waits::wait(
        "sem_timedwait",
        handle,
        deadline()
    ))
}

#[no_mangle]
pub unsafe extern "C-unwind" fn sem_clockwait(
    sem: *mut sem_t,
    clock: clockid_t,
    end: *const timespec,
) -> c_int {
    // SAFETY: the caller passes a time.
    let deadline = || Some(Deadline { clock, end: unsafe { *end } });
    either!("sem_clockwait", sem, (glibc().clockwait)(sem, clock, end), |handle| waits::wait(
        "sem_clockwait",
        handle,
        deadline()
    ))
}
