//! Anonymous mappings, which come from the enclave's heap.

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
