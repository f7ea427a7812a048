//! What Rust needs in an enclave that has no `std`: a heap and a panic handler.

use core::alloc::{GlobalAlloc, Layout};
use core::fmt::{self, Write};
use core::marker::PhantomData;
use core::sync::atomic::Ordering::SeqCst;

use super::{Edge, INSTANCE, PANICKED};
use crate::abi::Ocall;

extern "C" {
    fn memalign(align: usize, len: usize) -> *mut u8;
    fn free(block: *mut u8);
    /// The enclave's own `sgx_report_t`, as words, or null.
    fn sgx_self_report() -> *const u64;
}

/// The SDK's heap.
#[derive(Debug)]
pub struct Heap;

// SAFETY: the SDK's allocator is thread-safe, and gives aligned blocks or null.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the alignment is a power of two.
        unsafe { memalign(layout.align(), layout.size()) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller got the block from `alloc`.
        unsafe { free(block) }
    }
}

/// Reads the debug flag from the enclave's own report, since the host could lie about it.
#[inline]
pub fn is_debug_enclave() -> bool {
    /// The word of `body.attributes.flags` in a report, and its debug bit.
    const FLAGS: usize = 6;
    const DEBUG: u64 = 2;
    // SAFETY: it takes no arguments.
    let report = unsafe { sgx_self_report() };
    // SAFETY: a report has 54 words.
    !report.is_null() && unsafe { report.wrapping_add(FLAGS).read_unaligned() } & DEBUG != 0
}

/// Passes text to the host without using the heap, which may be what ran out.
struct Text<E>(PhantomData<E>);

impl<E: Edge> Write for Text<E> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for chunk in text.as_bytes().chunks(24) {
            let mut padded = [0; 24];
            padded[..chunk.len()].copy_from_slice(chunk);
            E::ocall(Ocall::Text(padded).encode(0));
        }
        Ok(())
    }
}

/// Stores RIP, RSP and RBP of the calling function after the first word.
#[inline(always)]
fn save_registers(_words: &mut [usize; 4]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it only copies registers.
    unsafe {
        core::arch::asm!(
            "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") _words[1], out("rcx") _words[2], out("rdx") _words[3],
        );
    }
}

/// Fails the enclave. Only a debug enclave tells the host why.
pub fn panic<E: Edge>(info: &dyn fmt::Display) -> ! {
    INSTANCE.fail();
    // The host reads these, and the stack above them, during the last OCALL.
    let mut registers = [sgx_self_report as *const () as usize, 0, 0, 0];
    // Only the first panic is formatted, so a panic while formatting cannot recurse.
    if !PANICKED.swap(true, SeqCst) && is_debug_enclave() {
        save_registers(&mut registers);
        E::ocall(Ocall::Stack(registers.as_ptr() as u64).encode(0));
        let _ = write!(Text::<E>(PhantomData), "{info}");
    }
    E::abandon()
}
