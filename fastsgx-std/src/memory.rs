//! Anonymous mappings, which come from the enclave's heap, and filling and copying memory.

use std::alloc::{GlobalAlloc, Layout, System};

use fastsgx_common::internal::Lock;
use fastsgx_trusted::internal::Edge;
use libc::c_int;

use crate::host::Host;
use crate::symbols::fail;

pub(crate) const PAGE: usize = 4096;

static MAPPINGS: Lock<Vec<(usize, Layout)>> = Lock::new(Vec::new());

/// Supports only private, anonymous memory that can be read and written.
pub(crate) extern "C" fn mmap(_hint: usize, len: usize, protection: c_int, flags: c_int) -> isize {
    if protection != libc::PROT_READ | libc::PROT_WRITE
        || flags & !libc::MAP_NORESERVE != libc::MAP_PRIVATE | libc::MAP_ANONYMOUS
    {
        return fail(libc::ENOSYS);
    }
    let (Ok(layout), 1..) = (Layout::from_size_align(len, PAGE), len) else {
        return fail(libc::EINVAL);
    };
    // SAFETY: the size is not zero.
    let address = unsafe { System.alloc_zeroed(layout.pad_to_align()) } as usize;
    if address == 0 {
        return fail(libc::ENOMEM);
    }
    MAPPINGS.lock(Host::yield_now).push((address, layout.pad_to_align()));
    address as isize
}
export!(mmap: mmap mmap64);

/// Supports only a whole mapping.
pub(crate) extern "C" fn munmap(address: usize, len: usize) -> isize {
    let mut mappings = MAPPINGS.lock(Host::yield_now);
    let wanted = (address, len.div_ceil(PAGE));
    let found = mappings.iter().position(|&(start, layout)| (start, layout.size() / PAGE) == wanted);
    let Some((_, layout)) = found.map(|at| mappings.swap_remove(at)) else {
        return fail(libc::ENOSYS);
    };
    // SAFETY: `mmap` allocated it with this layout, and it was still listed.
    unsafe { System.dealloc(address as *mut u8, layout) };
    0
}
export!(munmap: munmap);

/// Accepts the advice that an enclave follows anyway: it is never forked, and never dumped.
extern "C" fn madvise(_address: usize, _len: usize, advice: c_int) -> isize {
    match advice {
        libc::MADV_WIPEONFORK | libc::MADV_DONTFORK | libc::MADV_DONTDUMP => 0,
        _ => fail(libc::EINVAL),
    }
}
export!(madvise: madvise);

/// `memset`, for which an image's link takes this in place of the SDK's. That one starts three string
/// instructions for any length, which slows C code that clears many small objects.
pub(crate) extern "C" fn memset(start: *mut u8, byte: c_int, len: usize) -> *mut u8 {
    /// The stores are volatile, or the compiler would turn them back into a call of `memset`.
    fn fill<T: Copy>(start: *mut u8, value: T, len: usize) {
        #[repr(C, packed)]
        struct Unaligned<T>(T);
        let last = len - size_of::<T>();
        for at in (0..last).step_by(size_of::<T>()).chain([last]) {
            // SAFETY: the caller of `memset` passes `len` bytes, and the store ends within them.
            unsafe { start.wrapping_add(at).cast::<Unaligned<T>>().write_volatile(Unaligned(value)) };
        }
    }
    match len {
        0 => {}
        1..8 => fill(start, byte as u8, len),
        8..256 => fill(start, u64::from_ne_bytes([byte as u8; 8]), len),
        // SAFETY: it stores exactly the caller's bytes.
        _ => unsafe {
            std::arch::asm!(
                "rep stosb",
                inout("rdi") start => _, inout("rcx") len => _, in("al") byte as u8,
                options(nostack, preserves_flags),
            );
        },
    }
    start
}
export!(memset: __wrap_memset);

/// `memcpy`, for which an image's link takes this. An SDK that was built from its source copies byte by
/// byte unless both ends are aligned alike, which costs more than encrypting those bytes.
///
/// A copy with an end outside the enclave stays with the SDK, which guards it against INTEL-SA-00615
/// and INTEL-SA-00657.
extern "C" fn memcpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    extern "C" {
        fn __real_memcpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8;
        fn sgx_is_within_enclave(start: *const u8, len: usize) -> c_int;
    }
    // SAFETY: it only compares addresses.
    let is_inside = |start| unsafe { sgx_is_within_enclave(start, len) } != 0;
    if len < 64 || !is_inside(to) || !is_inside(from) {
        // SAFETY: the arguments are those of the caller of `memcpy`.
        return unsafe { __real_memcpy(to, from, len) };
    }
    // SAFETY: it copies exactly the caller's bytes.
    unsafe {
        std::arch::asm!(
            "rep movsb",
            inout("rdi") to => _, inout("rsi") from => _, inout("rcx") len => _,
            options(nostack, preserves_flags),
        );
    }
    to
}
export!(memcpy: __wrap_memcpy);
// Only that link defines this name, and no other calls the function above.
#[cfg(fastsgx_libc)]
std::arch::global_asm!(".weak __real_memcpy");
