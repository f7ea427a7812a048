//! Random bytes, facts about the machine, and the functions through which code looks up others.

use std::ffi::{c_char, c_void, CStr};
use std::sync::OnceLock;

use fastsgx_trusted::internal::{Edge, Ocall};
use libc::{c_int, c_long};

use crate::host::Host;
use crate::memory::PAGE;
use crate::symbols::fail;
use crate::{clock, futex, thread};

/// The most cores that the host can claim. Crates size their tables by that number.
const MAX_CORES: u64 = 1024;

extern "C" {
    fn sgx_read_rand(bytes: *mut u8, len: usize) -> u32;
}

/// The SDK takes the bytes from the processor's `rdrand`.
extern "C" fn getrandom(bytes: *mut u8, len: usize) -> isize {
    // SAFETY: the caller passes room for that many bytes. The SDK refuses a length of zero.
    if len == 0 || unsafe { sgx_read_rand(bytes, len) } == 0 {
        len as isize
    } else {
        fail(libc::EIO)
    }
}
export!(weak getrandom: getrandom);

extern "C" fn getentropy(bytes: *mut u8, len: usize) -> isize {
    getrandom(bytes, len).min(0)
}
export!(getentropy: getentropy);

pub(crate) extern "C" fn sysconf(name: c_int) -> isize {
    static CORES: OnceLock<u64> = OnceLock::new();
    match name {
        libc::_SC_PAGESIZE => PAGE as isize,
        libc::_SC_NPROCESSORS_ONLN | libc::_SC_NPROCESSORS_CONF => {
            *CORES.get_or_init(|| Host::exit(Ocall::Cores).clamp(1, MAX_CORES)) as isize
        }
        _ => fail(libc::EINVAL),
    }
}
export!(sysconf: sysconf);

/// An enclave is one process, and is never forked.
extern "C" fn getpid() -> c_int {
    1
}
export!(getpid: getpid);

/// `std` then takes the C library to have none of glibc's newer functions.
extern "C" fn libc_version() -> *const c_char {
    c"".as_ptr()
}
export!(libc_version: gnu_get_libc_version);

/// Finds only the function that the crate `getrandom` looks up.
extern "C" fn dlsym(_library: *mut c_void, name: *const c_char) -> Option<extern "C" fn(*mut u8, usize) -> isize> {
    // SAFETY: the caller passes a C string.
    (unsafe { CStr::from_ptr(name) } == c"getrandom").then_some(getrandom)
}
export!(dlsym: dlsym);

pub(crate) extern "C" fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, _: usize, f: u32) -> isize {
    match number {
        libc::SYS_futex => futex::futex(a as _, b as _, c as _, d as _, f),
        libc::SYS_getrandom => getrandom(a as _, b),
        libc::SYS_clock_gettime => clock::clock_gettime(a as _, b as _),
        libc::SYS_sched_yield => futex::sched_yield(),
        libc::SYS_gettid => thread::id() as isize,
        _ => fail(libc::ENOSYS),
    }
}
export!(syscall: syscall);
