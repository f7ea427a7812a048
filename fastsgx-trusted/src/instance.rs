//! The entry point of an enclave, for native and signed enclaves alike.

#![allow(unsafe_code)]

use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastsgx_common::internal::{
    Domain, Layout, Lock, Memory, Platform, Region, WorkerIndex, MAX_STARTUP_LEN, VERSION,
};
use fastsgx_common::{Eid, Error, Worker};

/// The arguments with which the host starts a worker. None of them is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The address of the region.
    pub region: usize,
    /// Its length in bytes.
    pub len: usize,
    /// The enclave's own eid.
    pub eid: Eid,
    /// The new worker's index.
    pub worker_index: WorkerIndex,
}

/// Why an enclave did not start a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The region is null, misaligned, wraps around or has an impossible size.
    Malformed,
    /// Part of the region lies inside the enclave.
    NotOutside,
    /// The enclave was built for this other layout version.
    Version(u64),
    /// The enclave already serves another region, or under another eid.
    SecondRegion,
    /// The region's limits, the eid or the worker index are invalid.
    Invalid(Error),
    /// The region allows buffers that the enclave's heap could not hold a copy of.
    SmallHeap,
    /// A worker has panicked, so the enclave's state may be broken.
    Failed,
}

/// One running copy of an enclave.
#[derive(Debug, Default)]
pub struct Instance {
    /// The first entry that was accepted, and the domain made from it.
    attached: Lock<Option<(Entry, Arc<Domain>)>>,
    failed: AtomicBool,
}

impl Instance {
    /// An instance that has no region yet.
    pub const fn new() -> Self {
        Instance { attached: Lock::new(None), failed: AtomicBool::new(false) }
    }

    /// Refuses every later entry, whatever the host says.
    pub fn fail(&self) {
        self.failed.store(true, SeqCst);
    }

    /// Stops objects that outlive a native instance from touching the region. All its workers must have
    /// ended.
    pub fn detach(&self) {
        self.attached.lock(|| ()).iter().for_each(|(_, domain)| domain.detach());
    }

    /// Counts an exit from the enclave, once it has a region.
    pub(crate) fn count_exit(&self, yield_now: impl Fn()) {
        self.attached.lock(yield_now).iter().for_each(|(_, domain)| domain.count_exit());
    }

    /// Validates `entry`, attaches to the region on the first call, and returns a worker.
    ///
    /// # Safety
    ///
    /// If `is_outside(address, len)` holds for the region, it holds no Rust object and stays
    /// mapped while `platform` lives.
    pub unsafe fn enter<P: Platform + 'static>(
        &self,
        entry: Entry,
        is_outside: impl Fn(usize, usize) -> bool,
        platform: Arc<P>,
    ) -> Result<Worker, Refusal> {
        if self.failed.load(SeqCst) {
            return Err(Refusal::Failed);
        }
        let mut attached = self.attached.lock(|| platform.yield_now());
        let domain = match &*attached {
            Some((first, domain))
                if (Entry { worker_index: first.worker_index, ..entry }) == *first =>
            {
                domain
            }
            Some(_) => return Err(Refusal::SecondRegion),
            None => {
                entry.region.checked_add(entry.len).ok_or(Refusal::Malformed)?;
                if !is_outside(entry.region, entry.len) {
                    return Err(Refusal::NotOutside);
                }
                // SAFETY: the bytes lie outside the enclave, and the caller vouches for the rest.
                let memory =
                    unsafe { Memory::new(entry.region as *mut u8, entry.len, platform.clone()) };
                &attached
                    .insert((
                        entry,
                        attach(memory.ok_or(Refusal::Malformed)?, entry.eid, platform)?,
                    ))
                    .1
            }
        };
        domain.worker(entry.worker_index, Box::new(())).map_err(Refusal::Invalid)
    }
}

fn attach(memory: Memory, eid: Eid, platform: Arc<dyn Platform>) -> Result<Arc<Domain>, Refusal> {
    if Layout::version(&memory) != VERSION {
        return Err(Refusal::Version(VERSION));
    }
    let region = Region::attach(memory, eid, platform).map_err(Refusal::Invalid)?;
    // The host sets the limit, so without this one message could make `Buffer::to_vec` panic,
    // and so could the start-up bytes.
    let mut largest = Vec::<u8>::new();
    largest
        .try_reserve_exact(region.layout().limits().max_buffer_len.max(MAX_STARTUP_LEN))
        .map_err(|_| Refusal::SmallHeap)?;
    drop(core::hint::black_box(largest));
    Domain::new(Arc::new(region)).map_err(Refusal::Invalid)
}
