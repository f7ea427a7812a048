//! What `std` needs before any other code runs, and the ways in which an enclave can end.

use std::cell::Cell;
use std::ptr;

use fastsgx_trusted::internal::{bare, output};

use crate::host::Host;

/// A function of `.init_array`. glibc passes it `argc`, `argv` and `envp`, but the SDK passes nothing.
type Constructor = extern "C" fn(isize, usize, usize);

// The linker sorts constructors by these numbers, and `std`'s own has 99.
#[used]
#[cfg_attr(fastsgx_libc, link_section = ".init_array.00098")]
static BEFORE_STD: Constructor = nothing;
#[used]
#[cfg_attr(fastsgx_libc, link_section = ".init_array.00100")]
static AFTER_STD: Constructor = start;

extern "C" fn nothing(_: isize, _: usize, _: usize) {}

extern "C" fn start(_: isize, _: usize, _: usize) {
    // `std`'s constructor has just taken whatever the registers held for the program's arguments.
    // Running it again makes them empty.
    let [first, end] = [&raw const BEFORE_STD, &raw const AFTER_STD].map(|entry| entry as usize);
    for entry in (std::hint::black_box(first)..end).step_by(size_of::<Constructor>()) {
        // SAFETY: both statics lie in `.init_array`, which holds only constructors.
        unsafe { ptr::with_exposed_provenance::<Constructor>(entry).read()(0, 0, 0) };
    }
    std::panic::set_hook(Box::new(|info| bare::panic::<Host>(info)));
    output::install_logger::<Host>();
}

/// Fails the enclave as a panic does. The SDK's `abort` would end the host too in simulation.
extern "C" fn abort() -> ! {
    thread_local!(static HAS_ABORTED: Cell<bool> = const { Cell::new(false) });
    if HAS_ABORTED.replace(true) {
        // The host has resumed a thread that was abandoned, which leads here again.
        // SAFETY: it only faults, and the SDK then refuses every entry.
        unsafe { std::arch::asm!("ud2", options(noreturn)) };
    }
    bare::panic::<Host>(&"it called `abort` or `exit`")
}
// `std` calls `pause` in each further thread that exits.
export!(abort: __assert_fail _exit exit pause);
// Nothing unwinds, but the prebuilt `std` names the unwinder.
export!(local abort:
    abort _Unwind_FindEnclosingFunction _Unwind_GetCFA _Unwind_GetDataRelBase _Unwind_GetIP
    _Unwind_GetIPInfo _Unwind_GetLanguageSpecificData _Unwind_GetRegionStart _Unwind_GetTextRelBase
    _Unwind_Resume _Unwind_SetGR _Unwind_SetIP
);

/// Finds no frames, so `Backtrace` has the status `Unsupported`.
extern "C" fn no_backtrace() -> libc::c_int {
    const END_OF_STACK: libc::c_int = 5;
    END_OF_STACK
}
export!(local no_backtrace: _Unwind_Backtrace);
