//! An enclave that runs `cpuid` in a constructor, and for each message.

#![no_std]

use core::arch::asm;
use core::arch::x86_64::__cpuid_count;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fastsgx_trusted::{Error, Worker};

static HIGHEST_LEAF: AtomicU32 = AtomicU32::new(0);

/// 101 is the earliest priority that C code may ask for.
#[used]
#[link_section = ".init_array.00101"]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        HIGHEST_LEAF.store(__cpuid_count(0, 0).eax, Relaxed);
    }
    construct
};

/// Checks that `cpuid` changes only its four registers.
fn keeps_the_rest(value: u64) {
    for other in [value, !value] {
        let (mut general, mut vector, is_equal): (u64, u64, u8);
        (general, vector) = (value, value);
        unsafe {
            asm!(
                "mov rsi, rbx", "cmp r10, rdi", "cpuid", "sete r8b", "mov rbx, rsi",
                in("rdi") other, inout("r10") general, inout("xmm0") vector, out("r8b") is_equal,
                inout("eax") 1 => _, out("ecx") _, out("edx") _, out("rsi") _,
            );
        }
        assert_eq!((general, vector, is_equal == 1), (value, value, other == value));
    }
}

/// The value is a leaf, and the mid is a register of its first subleaf.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    assert_eq!(HIGHEST_LEAF.load(Relaxed), 7);
    loop {
        let asked = worker.recv(None, None)?;
        keeps_the_rest(asked.value);
        let answer = __cpuid_count(asked.value as u32, 0);
        let value = [answer.eax, answer.ebx, answer.ecx, answer.edx][asked.mid.0 as usize];
        worker.send(asked.from, asked.mid, value.into())?;
    }
}

fastsgx_trusted::enclave_main!(start_routine);
