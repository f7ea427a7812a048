//! The buffer through which a signed enclave passes its storage requests.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastsgx_trusted::internal::storage::MAX_LEN;

use crate::platform::HostPlatform;

thread_local! {
    /// The enclave reads and writes it between this thread's OCALLs.
    static BUFFER: RefCell<Vec<AtomicU64>> = const { RefCell::new(Vec::new()) };
}

/// Makes this thread's buffer hold `len` bytes, and returns its address.
pub(super) fn buffer(len: u64) -> u64 {
    if len > MAX_LEN as u64 {
        return 0;
    }
    BUFFER.with_borrow_mut(|words| {
        words.resize_with(len.div_ceil(8) as usize, AtomicU64::default);
        words.as_ptr() as u64
    })
}

/// Replaces the request of `len` bytes in this thread's buffer with its answer, and returns the
/// answer's length.
pub(super) fn serve(platform: &HostPlatform, len: u64) -> u64 {
    let words = BUFFER.take();
    let bytes = words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes());
    let answer = platform.serve_storage(&Vec::from_iter(bytes.take(len as usize)));
    let word = |chunk: &[u8]| chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    BUFFER.set(answer.chunks(8).map(word).map(AtomicU64::new).collect());
    answer.len() as u64
}
