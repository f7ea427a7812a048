//! The library as an archive: its C functions, and what it takes from the enclave around it.

#![allow(unsafe_code)]

use core::arch::asm;
use core::ffi::{c_char, CStr};
use core::slice;

use switchless_common::{Status, Width};

use crate::{Ecall, Library, Trts};

#[repr(C)]
struct EcallTable {
    len: usize,
    entries: [Ecall; 0],
}

extern "C" {
    static g_ecall_table: EcallTable;
    fn sgx_is_outside_enclave(address: usize, len: usize) -> i32;
    fn sgx_is_enclave_crashed() -> i32;
    fn sgx_ocall(index: u32, arguments: usize) -> Status;
    fn abort() -> !;
}

/// The trusted runtime that the enclave is linked with.
struct Linked;

// SAFETY: all Rust objects lie in the enclave. A host that unmaps its memory makes the enclave
// fault, which it can do to any page.
unsafe impl Trts for Linked {
    fn is_outside(&self, address: usize, len: usize) -> bool {
        // SAFETY: it only compares numbers.
        unsafe { sgx_is_outside_enclave(address, len) == 1 }
    }

    fn has_crashed(&self) -> bool {
        // SAFETY: it only reads the runtime's state.
        unsafe { sgx_is_enclave_crashed() != 0 }
    }

    fn ecalls(&self) -> &[Ecall] {
        let table = &raw const g_ecall_table;
        // SAFETY: `sgx_edger8r` defines the table as a constant.
        let len = unsafe { (*table).len };
        // SAFETY: that many entries follow the length.
        unsafe { slice::from_raw_parts(table.wrapping_add(1).cast(), len) }
    }

    fn ocall(&self, index: u32, arguments: usize) -> Status {
        // SAFETY: the runtime checks the index, and only hands the address to the host.
        unsafe { sgx_ocall(index, arguments) }
    }

    fn sdk_width(&self) -> Option<Width> {
        let version: *const c_char;
        // SAFETY: it loads a symbol's address. Teaclave lacks the symbol, which returns null.
        unsafe {
            asm!(
                ".weak sgx_tstdc_version",
                "mov {}, qword ptr [rip + sgx_tstdc_version@GOTPCREL]",
                "lfence",
                out(reg) version,
                options(nostack, readonly, preserves_flags),
            );
        }
        // SAFETY: Intel's C library defines it as a C string.
        let version = (!version.is_null()).then(|| unsafe { CStr::from_ptr(version) })?;
        Width::of_sdk(version.to_bytes().strip_prefix(b"SGX_TSTDC_VERSION_")?.iter().copied())
    }
}

static LIBRARY: Library<Linked> = Library::new(Linked);

#[no_mangle]
extern "C" fn sl_init_switchless(control: usize) -> Status {
    LIBRARY.init(control)
}

#[no_mangle]
extern "C" fn sl_run_switchless_tworker() -> Status {
    LIBRARY.run_worker()
}

#[no_mangle]
extern "C" fn sgx_ocall_switchless(index: u32, arguments: usize) -> Status {
    LIBRARY.ocall(index, arguments)
}

/// The prebuilt `core` names this and the next, although nothing unwinds. Packing the
/// archive makes both local, so they never stand in for those of another Rust library.
#[cfg_attr(fastsgx_archive, no_mangle)]
extern "C" fn rust_eh_personality() {}

#[cfg_attr(fastsgx_archive, export_name = "_Unwind_Resume")]
extern "C" fn crash() -> ! {
    // SAFETY: it only ends the enclave.
    unsafe { abort() }
}

#[cfg_attr(fastsgx_archive, panic_handler)]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    crash()
}
