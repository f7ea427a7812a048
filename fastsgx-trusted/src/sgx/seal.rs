//! Sealing keys from the processor, and the OCALLs that carry storage requests.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastsgx_common::internal::{ExchangeError, KeyName, Report, Sealing};

use super::{is_outside, Edge, Host};
use crate::abi::storage::MAX_LEN;
use crate::abi::Ocall;

/// An `sgx_key_request_t`.
#[repr(C)]
struct KeyRequest {
    key_name: u16,
    key_policy: u16,
    isv_svn: [u8; 2],
    reserved1: u16,
    cpu_svn: [u8; 16],
    attribute_mask: [u64; 2],
    key_id: [u8; 32],
    misc_mask: u32,
    config_svn: [u8; 2],
    reserved2: [u8; 434],
}
const _: () = assert!(core::mem::size_of::<KeyRequest>() == 512);

const KEYSELECT_SEAL: u16 = 4;
const KEYPOLICY_MRENCLAVE: u16 = 1;
const KEYPOLICY_MRSIGNER: u16 = 2;

extern "C" {
    fn sgx_self_report() -> *const u64;
    fn sgx_get_key(request: &KeyRequest, key: &mut [u8; 16]) -> u32;
}

impl<E: Edge> Sealing for Host<E> {
    fn is_insecure(&self) -> bool {
        false
    }

    fn versions(&self) -> Option<[u8; 20]> {
        // SAFETY: it takes no arguments.
        let report = unsafe { sgx_self_report() };
        // SAFETY: the report lasts as long as the enclave.
        let report = unsafe { report.cast::<Report>().as_ref() }?;
        // A report has `ISVSVN` and `CONFIGSVN` at 258, and starts with `CPUSVN`.
        Some(core::array::from_fn(|at| if at < 4 { report[258 + at] } else { report[at - 4] }))
    }

    fn derive_key(&self, name: &KeyName, is_of_build: bool, key: &mut [u8; 16]) -> bool {
        let request = KeyRequest {
            key_name: KEYSELECT_SEAL,
            // A build's key also depends on the signer, or the host could sign the build anew with
            // any security version.
            key_policy: KEYPOLICY_MRSIGNER | if is_of_build { KEYPOLICY_MRENCLAVE } else { 0 },
            isv_svn: [name[0], name[1]],
            config_svn: [name[2], name[3]],
            cpu_svn: core::array::from_fn(|at| name[4 + at]),
            key_id: core::array::from_fn(|at| name[20 + at]),
            // The masks of the SDK's `sgx_seal_data`. They bind the key to the debug flag.
            attribute_mask: [0xff00_0000_0000_000b, 0],
            misc_mask: 0xf000_0000,
            reserved1: 0,
            reserved2: [0; 434],
        };
        // SAFETY: both have the size of the SDK's types, and lie inside the enclave.
        unsafe { sgx_get_key(&request, key) == 0 }
    }

    fn exchange(&self, request: &[u8]) -> Result<Vec<u8>, ExchangeError> {
        // SAFETY: all Rust objects lie in the enclave. A host that unmaps its buffer makes the
        // enclave fault, which it can do to any page.
        unsafe { exchange(|call| E::ocall(call.encode(self.word)), is_outside, request) }
    }
}

/// Copies `request` to a buffer of the host, and the answer from there, in whole words.
///
/// # Safety
///
/// Memory for which `is_outside(address, len)` holds has no Rust object in it.
unsafe fn exchange(
    ocall: impl Fn(Ocall) -> u64,
    is_outside: impl Fn(usize, usize) -> bool,
    request: &[u8],
) -> Result<Vec<u8>, ExchangeError> {
    let buffer = |len: usize| {
        if !(1..=MAX_LEN).contains(&len) {
            return Err(ExchangeError::BadAnswer);
        }
        let (address, words) = (ocall(Ocall::StorageBuffer(len as u64)) as usize, len.div_ceil(8));
        let wraps = address.checked_add(8 * words).is_none();
        if address == 0 || address % 8 != 0 || wraps || !is_outside(address, 8 * words) {
            return Err(ExchangeError::BadAnswer);
        }
        // The fence follows the checks, so that the processor cannot use the address speculatively.
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has SSE2.
        unsafe {
            core::arch::x86_64::_mm_lfence();
        }
        // SAFETY: the words are aligned, hold no Rust object, and are only accessed atomically.
        Ok(unsafe { core::slice::from_raw_parts(address as *const AtomicU64, words) })
    };
    for (word, chunk) in buffer(request.len())?.iter().zip(request.chunks(8)) {
        let mut bytes = [0; 8];
        bytes[..chunk.len()].copy_from_slice(chunk);
        word.store(u64::from_le_bytes(bytes), Relaxed);
    }
    let len = ocall(Ocall::Storage(request.len() as u64)) as usize;
    let (words, mut answer) = (buffer(len)?, Vec::new());
    answer.try_reserve_exact(8 * words.len()).map_err(|_| ExchangeError::OutOfMemory)?;
    words.iter().for_each(|word| answer.extend(word.load(Relaxed).to_le_bytes()));
    answer.truncate(len);
    Ok(answer)
}

#[cfg(test)]
mod tests {
    use core::cell::Cell;

    use super::*;

    /// Exchanges `request` with a host that has `words` outside the enclave, and that gives these
    /// answers to the three OCALLs.
    fn run(
        words: &[AtomicU64],
        answers: [u64; 3],
        request: &[u8],
    ) -> Result<Vec<u8>, ExchangeError> {
        let (outside, calls) = (words.as_ptr_range(), Cell::new(0));
        // Like a careless SDK, it lets a range wrap around, and takes null to be outside.
        let is_outside = |address: usize, len| {
            let end = address.wrapping_add(len);
            address == 0 || address >= outside.start as usize && end <= outside.end as usize
        };
        // SAFETY: `words` are atomic, and `exchange` must refuse the other ranges that pass.
        unsafe { exchange(|_| answers[calls.replace(calls.get() + 1)], is_outside, request) }
    }

    #[test]
    fn a_request_is_padded_with_zeros_and_an_answer_is_cut_to_its_length() {
        let words = [u64::MAX; 3].map(AtomicU64::new);
        let at = words.as_ptr() as u64;
        assert_eq!(
            run(&words, [at, 18, at], b"123456789").unwrap(),
            b"123456789\0\0\0\0\0\0\0\xff\xff"
        );
    }

    #[test]
    fn a_buffer_that_is_not_wholly_outside_is_refused() {
        let memory = [0; 6].map(AtomicU64::new);
        let at = memory[1..].as_ptr() as u64;
        for bad in [0, at + 1, at + 4, at - 8, at + 24, u64::MAX - 7, u64::MAX] {
            for answers in [[bad, 9, at], [at, 9, bad]] {
                assert_eq!(run(&memory[1..5], answers, &[1; 9]), Err(ExchangeError::BadAnswer));
            }
        }
        assert_eq!([&memory[0], &memory[5]].map(|word| word.load(Relaxed)), [0, 0]);
    }

    #[test]
    fn an_answer_of_an_impossible_length_is_refused() {
        let words = Vec::from_iter((0..MAX_LEN / 8 + 2).map(|_| AtomicU64::new(0)));
        let (at, most) = (words.as_ptr() as u64, MAX_LEN as u64);
        for len in [0, most + 1, 1 << 63, u64::MAX] {
            assert_eq!(run(&words, [at, len, at], &[1]), Err(ExchangeError::BadAnswer));
        }
        assert_eq!(run(&words, [at, most, at], &[1]).map(|answer| answer.len()), Ok(MAX_LEN));
    }
}
