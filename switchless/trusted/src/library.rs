//! Attaching to what the host has set up, and calls in both directions.

#![allow(unsafe_code)]

use core::sync::atomic::Ordering::Relaxed;

use spin::Once;
use switchless_common::{Call, ControlBlock, Endpoint, Side, Status, TaskTable, PROTOCOL};

use crate::trts::{dispatch, fence, Trts};

/// The library's state in one enclave.
#[derive(Debug)]
pub struct Library<T> {
    trts: T,
    link: Once<Link>,
}

/// Private copies of what the host said, once they are checked.
#[derive(Debug)]
struct Link {
    endpoint: Endpoint<'static>,
    /// The table of OCALLs, if the host watches it for callers that need a worker woken.
    watched: Option<&'static TaskTable>,
}

impl<T: Trts> Library<T> {
    /// A library whose OCALLs are all ordinary ones until [`init`](Self::init).
    pub const fn new(trts: T) -> Self {
        Library { trts, link: Once::new() }
    }

    /// `sl_init_switchless`. It takes any address, and succeeds at most once.
    pub fn init(&self, control: usize) -> Status {
        let mut status = Status::UNEXPECTED;
        let linked = self.link.try_call_once(|| {
            status = Status::SUCCESS;
            self.attach(self.control_at(control).ok_or(Status::INVALID_PARAMETER)?)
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

    fn control_at(&self, address: usize) -> Option<&'static ControlBlock> {
        let is_aligned = address != 0 && address.is_multiple_of(align_of::<ControlBlock>());
        let len = size_of::<ControlBlock>();
        if !is_aligned || address.checked_add(len).is_none() || !self.trts.is_outside(address, len)
        {
            return None;
        }
        fence();
        // SAFETY: the bytes are aligned and outside the enclave, and the block is all atomic words.
        Some(unsafe { &*(address as *const ControlBlock) })
    }

    fn attach(&self, control: &'static ControlBlock) -> Result<Link, Status> {
        let handshake = &control.handshake;
        if handshake.protocol.load(Relaxed) != PROTOCOL {
            return Err(Status::INVALID_VERSION);
        }
        let settings = handshake.settings();
        handshake.sdk_width.store(self.trts.sdk_width().map_or(0, |width| width as u64), Relaxed);
        handshake.answer.store(PROTOCOL, Relaxed);
        Ok(Link {
            endpoint: Endpoint::of_enclave(control, settings),
            watched: settings.ocalls_await_sleepers().then_some(&control.ocalls),
        })
    }
}

/// The enclave's side, once it is attached.
struct Inside<'a, T> {
    library: &'a Library<T>,
    link: &'a Link,
}

impl<T: Trts> Side for Inside<'_, T> {
    fn run(&self, call: Call) -> Status {
        dispatch(self.library.trts.ecalls(), call)
    }

    /// A host that does not watch wakes a worker when it sees the OCALL that fell back.
    fn wake(&self) -> bool {
        self.link.watched.map(TaskTable::request_wake).is_some()
    }

    fn failure(&self) -> Option<Status> {
        self.library.trts.has_crashed().then_some(Status::ENCLAVE_CRASHED)
    }

    /// An enclave cannot give up its core.
    fn back_off(&self) {}
}
