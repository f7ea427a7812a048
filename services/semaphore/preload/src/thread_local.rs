//! One variable for each thread, which a signal handler can use. Rust's own can call `malloc` in a shared
//! library.

use std::arch::{asm, global_asm};

/// The variable's length in bytes.
pub(crate) const LEN: usize = 32;

global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".globl fastsgx_sem_thread",
    ".hidden fastsgx_sem_thread",
    ".balign 8",
    "fastsgx_sem_thread: .zero {len}",
    ".popsection",
    len = const LEN,
);

/// Returns the word at this offset in the thread's control block.
#[inline]
fn control_word<const OFFSET: usize>() -> usize {
    let word;
    // SAFETY: glibc and Intel's SDK both have such a block.
    unsafe { asm!("mov {}, fs:[{}]", out(reg) word, const OFFSET, options(nostack, readonly)) };
    word
}

/// glibc's block holds its own address twice. A thread inside a simulated enclave has another kind.
pub(crate) fn is_in_simulated_enclave() -> bool {
    control_word::<0>() != control_word::<16>()
}

/// Returns this thread's variable, which starts as zeros and is aligned to 8 bytes. There is none
/// [in a simulated enclave](is_in_simulated_enclave).
#[inline]
pub(crate) fn address() -> *const () {
    let offset: usize;
    // SAFETY: it reads where the loader has put the variable.
    unsafe {
        asm!("mov {}, [rip + fastsgx_sem_thread@GOTTPOFF]", out(reg) offset, options(nostack))
    };
    control_word::<0>().wrapping_add(offset) as *const ()
}
