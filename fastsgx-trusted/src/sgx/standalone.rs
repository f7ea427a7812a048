//! ECALLs and OCALLs for an enclave with no EDL: the tables and stubs that `sgx_edger8r` would
//! generate.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::edge::{outside, Edge};
use super::{serve, Main};
use crate::abi::Words;

extern "C" {
    fn sgx_ocalloc(len: usize) -> usize;
    fn sgx_ocall(index: u32, frame: usize) -> u32;
    fn sgx_ocfree();
}

const SGX_SUCCESS: u32 = 0;
const SGX_ERROR_INVALID_PARAMETER: u32 = 2;

/// A call in the host's memory: its result, then its arguments.
type Frame = [AtomicU64; 6];
const FRAME_LEN: usize = core::mem::size_of::<Frame>();

/// The frame at an address that the host chose, if that lies outside the enclave.
#[inline]
fn frame_at<'a>(address: usize) -> Option<&'a Frame> {
    // SAFETY: a frame consists of atomic words.
    unsafe { outside(address) }
}

/// Makes OCALLs through the SDK's `sgx_ocall`.
#[derive(Debug)]
pub struct Standalone;

impl Edge for Standalone {
    #[inline]
    fn ocall(words: Words) -> u64 {
        // SAFETY: it reserves bytes on the host thread's stack.
        let address = unsafe { sgx_ocalloc(FRAME_LEN) };
        let result = frame_at(address).and_then(|[result, arguments @ ..]| {
            arguments.iter().zip(words).for_each(|(argument, word)| argument.store(word, Relaxed));
            // SAFETY: OCALL 0 is the only one, and takes a frame.
            (unsafe { sgx_ocall(0, address) } == SGX_SUCCESS).then(|| result.load(Relaxed))
        });
        // SAFETY: the frame is no longer used.
        unsafe { sgx_ocfree() };
        result.unwrap_or(0)
    }
}

/// The body of ECALL 0.
#[inline]
pub fn bridge(frame: usize, main: Main) -> u32 {
    let Some([result, arguments @ ..]) = frame_at(frame) else {
        return SGX_ERROR_INVALID_PARAMETER;
    };
    let words = core::array::from_fn(|at| arguments[at].load(Relaxed));
    result.store(serve::<Standalone>(words, |worker| Some(main(worker))), Relaxed);
    SGX_SUCCESS
}

/// The SDK's `g_ecall_table`, with one public ECALL.
#[derive(Debug)]
#[repr(C)]
pub struct EcallTable {
    count: usize,
    ecall: extern "C" fn(usize) -> u32,
    is_private: u8,
    is_switchless: u8,
}

impl EcallTable {
    /// A table of `ecall` alone.
    pub const fn new(ecall: extern "C" fn(usize) -> u32) -> Self {
        EcallTable { count: 1, ecall, is_private: 0, is_switchless: 0 }
    }
}

/// The SDK's `g_dyn_entry_table`, which says what ECALLs may run inside each OCALL.
#[derive(Debug)]
#[repr(C)]
pub struct OcallTable {
    count: usize,
    allows_ecall: u8,
}

impl OcallTable {
    /// One OCALL, inside which the host may not enter again.
    pub const NO_NESTING: Self = OcallTable { count: 1, allows_ecall: 0 };
}
