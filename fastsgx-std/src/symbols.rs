//! Giving Rust functions the C library's names, and failing as C functions do.

use libc::c_int;

/// Gives a function the names that follow it, in an enclave only.
///
/// The names are aliases in assembly, so the compiler never compares them with their callers'
/// declarations. That lets one function serve many signatures, and a variadic one too: on x86-64
/// the caller passes integers in the same registers either way.
macro_rules! export {
    // A local name serves only Rust code, which is one object file, and leaves C code the SDK's function.
    (local $function:path: $($name:ident)+) => { export!(@ ".local" $function: $($name)+); };
    // `std` declares some names weak, and a name cannot be both weak and global in one file.
    (weak $function:path: $($name:ident)+) => { export!(@ ".weak" $function: $($name)+); };
    (@ $binding:literal $function:path: $($name:ident)+) => {
        #[cfg(fastsgx_libc)]
        std::arch::global_asm!(
            $(concat!($binding, " ", stringify!($name)), concat!(".set ", stringify!($name), ", {0}"),)+
            sym $function,
        );
        const _: () = _ = $function;
    };
    ($function:path: $($name:ident)+) => { export!(@ ".globl" $function: $($name)+); };
}

/// Sets `errno`, and returns the -1 that tells a caller to look at it.
pub(crate) fn fail(error: c_int) -> isize {
    // SAFETY: it takes no arguments.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: it points at this thread's `errno`.
    unsafe { *errno = error };
    -1
}
