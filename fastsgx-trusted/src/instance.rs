//! The way into an enclave. Native and signed enclaves both enter here.

#![allow(unsafe_code)]

use alloc::{boxed::Box, sync::Arc};
use core::ops::Range;

use fastsgx_common::internal::{Domain, Layout, Lock, Memory, Platform, Region, Seat, VERSION};
use fastsgx_common::{Eid, Error, Worker};

/// What the host says when it starts a worker. None of it is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The address of the region.
    pub region: usize,
    /// Its length in bytes.
    pub len: usize,
    /// The enclave's own eid.
    pub eid: Eid,
    /// The new worker's seat.
    pub seat: Seat,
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
    /// The region's limits, the eid or the seat are wrong.
    Invalid(Error),
}

/// One running copy of an enclave.
#[derive(Debug, Default)]
pub struct Instance {
    /// The first entry that was accepted, and the domain made from it.
    attached: Lock<Option<(Entry, Arc<Domain>)>>,
}

impl Instance {
    /// An instance that has no region yet.
    pub const fn new() -> Self {
        Instance { attached: Lock::new(None) }
    }

    /// Checks what the host says, and gives a worker. `enclave` is the enclave's own addresses.
    ///
    /// # Safety
    ///
    /// Every Rust object that the worker can reach lies in `enclave`, or else the host is honest.
    /// The region stays mapped while `platform` lives.
    pub unsafe fn enter<P: Platform + 'static>(
        &self,
        entry: Entry,
        enclave: Range<usize>,
        platform: Arc<P>,
    ) -> Result<Worker, Refusal> {
        let mut attached = self.attached.lock(|| platform.yield_now());
        let domain = match &*attached {
            Some((first, domain)) if (Entry { seat: first.seat, ..entry }) == *first => domain,
            Some(_) => return Err(Refusal::SecondRegion),
            None => {
                let end = entry.region.checked_add(entry.len).ok_or(Refusal::Malformed)?;
                if entry.region < enclave.end && enclave.start < end {
                    return Err(Refusal::NotOutside);
                }
                // SAFETY: the bytes lie outside the enclave, and the caller vouches for the rest.
                let memory =
                    unsafe { Memory::new(entry.region as *mut u8, entry.len, platform.clone()) };
                let memory = memory.ok_or(Refusal::Malformed)?;
                if Layout::version(&memory) != VERSION {
                    return Err(Refusal::Version(VERSION));
                }
                let region =
                    Region::attach(memory, entry.eid, platform).map_err(Refusal::Invalid)?;
                &attached
                    .insert((entry, Domain::new(Arc::new(region)).map_err(Refusal::Invalid)?))
                    .1
            }
        };
        domain.worker(entry.seat, Box::new(())).map_err(Refusal::Invalid)
    }
}
