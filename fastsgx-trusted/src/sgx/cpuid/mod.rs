//! Answering `cpuid`, which faults in an enclave, from an exception handler.

mod table;

use core::arch::asm;

use super::Edge;
use crate::abi::Ocall;
use table::Table;

/// The symbol of the constructor that `enclave_main!` writes. `cargo fastsgx` leaves it out of an
/// enclave that has no `cpuid`, and the linker then drops this module.
pub const CONSTRUCTOR_SYMBOL: &str = "fastsgx_cpuid";
/// The demangled symbol of `FAULT`.
pub const FAULT_SYMBOL: &str = "fastsgx_trusted::sgx::cpuid::FAULT";

/// The two bytes of `cpuid`, and the vector of the exception that it raises (#UD). For a simulation
/// image, `cargo fastsgx` replaces all three with those of an instruction that faults there.
static FAULT: [u8; 3] = [0x0f, 0xa2, 6];
static TABLE: Table = Table::new();

/// The start of Intel's `sgx_exception_info_t` and of Teaclave's `ExceptionInfo`.
#[repr(C)]
struct Exception {
    rax: u64,
    rcx: u64,
    rdx: u64,
    rbx: u64,
    other_registers: [u64; 13],
    rip: usize,
    vector: u32,
}

const CONTINUE_SEARCH: i32 = 0;
const CONTINUE_EXECUTION: i32 = -1;

extern "C" {
    fn sgx_register_exception_handler(
        is_first: i32,
        handler: extern "C" fn(&mut Exception) -> i32,
    ) -> usize;
    fn sgx_is_within_enclave(address: usize, len: usize) -> i32;
}

/// Asks the host for the processor's features, once, and registers the handler. It is the enclave's
/// first constructor, so it runs before any other code that could need it.
pub extern "C" fn install<E: Edge>() {
    let ask =
        |leaf, subleaf, register| E::ocall(Ocall::Cpuid { leaf, subleaf, register }.encode(0));
    TABLE.fill(|leaf, subleaf, register| ask(leaf, subleaf, register) as u32, counts_zeros());
    // SAFETY: the handler has the SDK's signature. If this fails, a `cpuid` ends the enclave.
    unsafe { sgx_register_exception_handler(0, handle) };
}

/// Whether `lzcnt` and `tzcnt` work. A processor without them runs `bsr` and `bsf` in their place
/// and does not fault, so a host that falsely claimed them could make results wrong.
#[inline]
fn counts_zeros() -> bool {
    let (mut leading, mut trailing) = (1u64, 0u64);
    // SAFETY: either way, each instruction changes only its register and the flags.
    unsafe {
        asm!("lzcnt {0}, {0}", "tzcnt {1}, {1}", inout(reg) leading, inout(reg) trailing, options(nomem, nostack));
    }
    (leading, trailing) == (63, 64)
}

#[inline]
extern "C" fn handle(exception: &mut Exception) -> i32 {
    // SAFETY: it only compares numbers.
    let is_inside = unsafe { sgx_is_within_enclave(exception.rip, 2) == 1 };
    // SAFETY: the processor saved `rip`, which then points at the enclave's own code.
    if is_inside && unsafe { emulate(exception, &TABLE) } {
        CONTINUE_EXECUTION
    } else {
        CONTINUE_SEARCH
    }
}

/// Does the work of a `cpuid` that has faulted. For any other exception it returns false.
///
/// Not every SDK saves the vector registers around a handler. So this makes no OCALL, and its
/// accesses are volatile, which keeps the compiler from merging them into vector moves.
///
/// # Safety
///
/// Two bytes can be read at `rip`.
#[inline]
unsafe fn emulate(exception: &mut Exception, table: &Table) -> bool {
    // SAFETY: it is a reference.
    let fault = |at: usize| unsafe { (&FAULT[at] as *const u8).read_volatile() };
    // SAFETY: the caller vouches for it.
    let code = |at: usize| unsafe { ((exception.rip + at) as *const u8).read_volatile() };
    if exception.vector != u32::from(fault(2)) || code(0) != fault(0) || code(1) != fault(1) {
        return false;
    }
    let (leaf, subleaf) = (exception.rax as u32, exception.rcx as u32);
    let answer = |target: &mut u64, register| {
        // SAFETY: it is a reference.
        unsafe { (target as *mut u64).write_volatile(table.get(leaf, subleaf, register).into()) }
    };
    answer(&mut exception.rax, 0);
    answer(&mut exception.rbx, 1);
    answer(&mut exception.rcx, 2);
    answer(&mut exception.rdx, 3);
    exception.rip += 2;
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The registers and the distance that `rip` has moved, if the exception was handled.
    fn raise(code: [u8; 2], vector: u32) -> Option<([u64; 4], usize)> {
        let table = Table::new();
        table.fill(|_, _, _| 0, true);
        let (rip, junk) = (code.as_ptr() as usize, 0xdead << 32);
        let other_registers = [junk; 13];
        let mut e =
            Exception { rax: junk, rcx: junk, rdx: junk, rbx: junk, other_registers, rip, vector };
        // SAFETY: `rip` points at `code`.
        let is_handled = unsafe { emulate(&mut e, &table) };
        let after = ([e.rax, e.rbx, e.rcx, e.rdx], e.rip - rip);
        assert_eq!(e.other_registers, other_registers);
        assert!(is_handled || after == ([junk; 4], 0));
        is_handled.then_some(after)
    }

    #[test]
    fn only_an_invalid_opcode_at_a_cpuid_is_handled() {
        let [b, d, c] = [*b"Genu", *b"ineI", *b"ntel"].map(|word| u32::from_le_bytes(word).into());
        assert_eq!(raise([0x0f, 0xa2], 6), Some(([7, b, c, d], 2)));
        for vector in (0..32).chain([0x106]) {
            assert_eq!(raise([0x0f, 0xa2], vector).is_some(), vector == 6);
            // These are `ud2`, `syscall`, `rdtsc`, a store and the simulator's stand-in.
            for code in [[0x0f, 0x0b], [0x0f, 0x05], [0x0f, 0x31], [0x88, 0xa2], [0xf4, 0xf4]] {
                assert_eq!(raise(code, vector), None);
            }
        }
    }

    #[test]
    fn the_probe_agrees_with_this_processor() {
        extern crate std;
        let has = std::is_x86_feature_detected!("lzcnt") && std::is_x86_feature_detected!("bmi1");
        assert_eq!(counts_zeros(), has);
    }
}
