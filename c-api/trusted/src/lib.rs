//! `libfastsgx_enclave.a`: a whole enclave but for its start routine, which is a C function.

#![no_std]
#![allow(unsafe_code)]

use core::arch::{asm, global_asm};
use core::ffi::c_int;
use core::ptr;

use fastsgx_c_common::{start_routine_result, Code, Failure};
use fastsgx_trusted::{Error, Worker};

extern "C" {
    fn fastsgx_start_routine() -> c_int;
}

// Stable Rust has thread-local variables only with std. This one is a pointer, at first null.
global_asm!(
    ".pushsection .tbss.fastsgx_worker, \"awT\", @nobits",
    ".balign 8",
    ".globl fastsgx_worker",
    ".hidden fastsgx_worker",
    "fastsgx_worker: .zero 8",
    ".popsection",
);

/// Sets this thread's worker, and returns the one before.
fn replace_worker(worker: *mut Worker) -> *mut Worker {
    let variable: *mut *mut Worker;
    // SAFETY: it only computes an address. It starts from the word at `fs:0`, because the SDK's
    // simulator switches only that word, and any other offset from `fs` is the host's storage.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:0",
            "add {0}, qword ptr [rip + fastsgx_worker@GOTTPOFF]",
            out(reg) variable,
            options(nostack, readonly),
        );
    }
    // SAFETY: this is the calling thread's own copy of the variable above.
    unsafe { variable.replace(worker) }
}

fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    replace_worker(worker);
    // SAFETY: this is its signature in the header.
    let result = unsafe { fastsgx_start_routine() };
    replace_worker(ptr::null_mut());
    start_routine_result(result)
}
fastsgx_trusted::enclave_main!(start_routine);

/// A constructor has no worker. Nor has an exception handler that interrupts a call.
fn with_worker(call: impl FnOnce(&mut Worker) -> Result<(), Failure>) -> c_int {
    // SAFETY: `start_routine` has lent the worker to this thread, and it is taken out meanwhile.
    let Some(worker) = (unsafe { replace_worker(ptr::null_mut()).as_mut() }) else {
        return Code::NotAWorker as c_int;
    };
    let result = call(worker);
    replace_worker(worker);
    result.map_or_else(|failure| Code::from(failure) as c_int, |()| 0)
}
fastsgx_c_common::export_messages!(with_worker);
