//! Attaching to what the host has set up, and calls in both directions.

#![allow(unsafe_code)]

use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use fastsgx_common::internal::Seat;
use fastsgx_common::{Eid, Worker};
use fastsgx_trusted::internal::{Entry, Instance, Refusal};
use spin::Once;
use switchless_common::{Board, Call, Endpoint, Lane, NoExits, Side, Status, ENCLAVE, PROTOCOL};

use crate::trts::{dispatch, fence, Trts};

/// The library's state in one enclave.
#[derive(Debug)]
pub struct Library<T> {
    trts: T,
    instance: Instance,
    link: Once<Link>,
}

/// Private copies of what the host said, once they are checked.
#[derive(Debug)]
struct Link {
    endpoint: Endpoint<'static>,
    /// The lane of OCALLs, if the host watches it for callers that need a worker woken.
    watched: Option<&'static Lane>,
    entry: Entry,
    platform: Arc<NoExits>,
}

impl<T: Trts> Library<T> {
    /// A library whose OCALLs are all ordinary ones until [`init`](Self::init).
    pub const fn new(trts: T) -> Self {
        Library { trts, instance: Instance::new(), link: Once::new() }
    }

    /// `sl_init_switchless`. It takes any address, and succeeds at most once.
    pub fn init(&self, board: usize) -> Status {
        let mut status = Status::UNEXPECTED;
        let linked = self.link.try_call_once(|| {
            status = Status::SUCCESS;
            self.attach(self.board_at(board).ok_or(Status::INVALID_PARAMETER)?)
        });
        linked.err().unwrap_or(status)
    }

    /// `sl_run_switchless_tworker`. It returns when the worker should sleep.
    pub fn run_worker(&self) -> Status {
        let Some(link) = self.link.get() else { return Status::UNEXPECTED };
        link.endpoint.serve(&Inside { library: self, link }).err().unwrap_or(Status::SUCCESS)
    }

    /// `sgx_ocall_switchless`.
    pub fn ocall(&self, index: u32, arguments: usize) -> Status {
        if self.trts.has_crashed() {
            return Status::ENCLAVE_CRASHED;
        }
        let call = Call { index: index.into(), arguments };
        let status = (self.link.get())
            .and_then(|link| link.endpoint.call(&Inside { library: self, link }, call));
        status.unwrap_or_else(|| self.trts.ocall(index, arguments))
    }

    fn board_at(&self, address: usize) -> Option<&'static Board> {
        let is_sound = address != 0
            && address.is_multiple_of(align_of::<Board>())
            && address.checked_add(size_of::<Board>()).is_some()
            && self.trts.is_outside(address, size_of::<Board>());
        if !is_sound {
            return None;
        }
        fence();
        // SAFETY: the bytes are aligned and outside the enclave, and a board is only atomic words.
        Some(unsafe { &*(address as *const Board) })
    }

    fn attach(&self, board: &'static Board) -> Result<Link, Status> {
        let greeting = &board.greeting;
        if greeting.protocol.load(Relaxed) != PROTOCOL {
            return Err(Status::INVALID_VERSION);
        }
        let settings = greeting.settings();
        let link = Link {
            endpoint: Endpoint::new(ENCLAVE, board, settings)?,
            watched: settings.ocalls_await_sleepers().then_some(&board.ocalls),
            entry: Entry {
                region: greeting.region.load(Relaxed) as usize,
                len: greeting.region_len.load(Relaxed) as usize,
                eid: ENCLAVE,
                seat: Seat(0),
            },
            platform: Arc::new(NoExits),
        };
        let worker = self.enter(&link, link.endpoint.first_seat()).map_err(|why| match why {
            Refusal::Version(_) => Status::INVALID_VERSION,
            Refusal::SmallHeap => Status::OUT_OF_MEMORY,
            _ => Status::INVALID_PARAMETER,
        })?;
        // Each further domain would cost every worker some of the application's heap.
        if worker.counters(Eid(ENCLAVE.0 + 1)).is_ok() {
            return Err(Status::INVALID_PARAMETER);
        }
        greeting.sdk_width.store(self.trts.sdk_width().map_or(0, |width| width as u64), Relaxed);
        greeting.answer.store(PROTOCOL, Relaxed);
        Ok(link)
    }

    fn enter(&self, link: &Link, seat: Seat) -> Result<Worker, Refusal> {
        let is_outside = |address, len| self.trts.is_outside(address, len);
        // SAFETY: `Trts` promises this of whatever lies outside.
        unsafe {
            self.instance.enter(Entry { seat, ..link.entry }, is_outside, link.platform.clone())
        }
    }
}

/// The enclave's side, once it is attached.
struct Inside<'a, T> {
    library: &'a Library<T>,
    link: &'a Link,
}

impl<T: Trts> Side for Inside<'_, T> {
    fn join(&self, seat: Seat) -> Option<Worker> {
        self.library.enter(self.link, seat).ok()
    }

    fn run(&self, call: Call) -> Status {
        dispatch(self.library.trts.ecalls(), call)
    }

    /// A host that does not watch wakes a worker when it sees the OCALL that fell back.
    fn wake(&self) -> bool {
        self.link.watched.map(Lane::request_wake).is_some()
    }

    fn failure(&self) -> Option<Status> {
        self.library.trts.has_crashed().then_some(Status::ENCLAVE_CRASHED)
    }

    /// An enclave cannot give up its core.
    fn linger(&self) {}
}
