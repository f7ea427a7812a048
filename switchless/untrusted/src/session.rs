//! The switchless calls of one enclave.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Once, OnceLock};
use std::{ptr, thread};

use switchless_common::{Call, ControlBlock, Endpoint, Side, Status, Width, PROTOCOL};

use crate::config::other_width;
use crate::shared::Shared;
use crate::thread_pool::ThreadPool;
use crate::{Config, EnclaveId, Event, Kind, Ocall, Urts};

const MIXED: &str = "link libfastsgx_tswitchless.a and libfastsgx_uswitchless.a from one run of \
                     `cargo fastsgx switchless`";

/// What the untrusted runtime keeps for an enclave, and hands to each hook.
#[derive(Debug)]
pub struct Session<U> {
    urts: U,
    pub(crate) enclave: EnclaveId,
    width: Width,
    control: &'static ControlBlock,
    endpoint: Endpoint<'static>,
    pub(crate) untrusted: ThreadPool,
    trusted: ThreadPool,
    ocalls: OnceLock<&'static [Ocall]>,
    /// Set while the handshake with the enclave is still to be made, and no thread is making it.
    needs_handshake: AtomicBool,
    /// The trusted workers that are in the enclave.
    inside: AtomicUsize,
    /// How a trusted worker's ECALL ended, if the trusted workers are of no more use.
    failure: OnceLock<Status>,
    tcs_warning: Once,
    /// This is dropped last, because the fields above refer to its control block.
    pub(crate) shared: Shared,
}

impl<U: Urts> Session<U> {
    #[allow(unsafe_code)]
    pub(crate) fn new(urts: U, enclave: EnclaveId, config: &Config) -> Self {
        let Config { settings, callbacks, width } = *config;
        let shared = Shared::new(settings);
        // SAFETY: only fields that are dropped before `shared` keep the reference.
        let control = unsafe { shared.control() };
        Session {
            urts,
            enclave,
            width,
            control,
            endpoint: Endpoint::of_host(control, settings),
            untrusted: ThreadPool::new(
                Kind::Untrusted,
                settings.untrusted_workers,
                &control.ocalls,
                callbacks,
            ),
            trusted: ThreadPool::new(
                Kind::Trusted,
                settings.trusted_workers,
                &control.ecalls,
                callbacks,
            ),
            ocalls: OnceLock::new(),
            needs_handshake: AtomicBool::new(false),
            inside: AtomicUsize::new(0),
            failure: OnceLock::new(),
            tcs_warning: Once::new(),
            shared,
        }
    }

    /// Precedes the application's first ECALL, which brings the table of OCALLs.
    pub fn on_first_ecall(&self, ocalls: &'static [Ocall]) {
        if self.ocalls.set(ocalls).is_ok() {
            self.handshake();
        }
    }

    /// Makes a switchless ECALL. With `None` it has not run, and the runtime makes an ordinary one.
    pub fn ecall(&self, index: u32, arguments: usize) -> Option<Status> {
        let status = self.endpoint.call(self, Call { index: index.into(), arguments });
        if status.is_none() {
            self.after_miss(&self.trusted);
            // SeqCst: pairs with the store in `handshake`.
            if self.needs_handshake.swap(false, SeqCst) {
                self.handshake();
            }
        }
        status
    }

    /// Precedes each ordinary OCALL, which may be a switchless one that fell back.
    pub fn on_ocall(&self) {
        if self.control.ocalls.take_miss() {
            self.after_miss(&self.untrusted);
        }
    }

    fn after_miss(&self, pool: &ThreadPool) {
        pool.wake_one();
        pool.report(Event::Miss);
    }

    /// Passes the control block to the enclave, and starts the workers.
    fn handshake(&self) {
        let handshake = &self.control.handshake;
        let cause = match self
            .urts
            .init_switchless(self.enclave, ptr::from_ref(self.control) as usize)
        {
            Ok(Status::SUCCESS) if handshake.answer.load(Relaxed) == PROTOCOL => {
                self.check_width(handshake.sdk_width.load(Relaxed));
                return self.pools().into_iter().for_each(ThreadPool::open);
            }
            // Other threads have taken every TCS, or this one is in an OCALL.
            Err(status @ (Status::OUT_OF_TCS | Status::ECALL_NOT_ALLOWED)) => {
                if status == Status::OUT_OF_TCS {
                    self.warn_of_tcs("setting up switchless calls");
                }
                // SeqCst: pairs with the swap in `ecall`.
                return self.needs_handshake.store(true, SeqCst);
            }
            // The application's own ECALL is about to fail in the same way.
            Err(_) => return,
            Ok(Status::SUCCESS | Status::INVALID_VERSION) => {
                format!("the enclave has another switchless library; {MIXED}")
            }
            Ok(status) => format!("the enclave refused the shared memory with {status:?}; {MIXED}"),
        };
        self.urts.warn(format_args!("no call will be switchless, because {cause}"));
    }

    /// Some configurations are valid in both widths, so only the enclave's SDK reveals a wrong one.
    fn check_width(&self, sdk_width: u64) {
        if sdk_width != 0 && sdk_width != self.width as u64 {
            self.urts.warn(format_args!(
                "the settings were probably misread: the enclave's SDK has {sdk_width}-bit ones, and {}",
                other_width(self.width)
            ));
        }
    }

    fn warn_of_tcs(&self, who: &str) {
        self.tcs_warning.call_once(|| {
            self.urts.warn(format_args!(
                "{who} found no free TCS, so calls may fall back; raise TCSNum to num_tworkers ({}) \
                 plus the threads that call the enclave",
                self.trusted.size
            ));
        });
    }

    pub(crate) fn pools(&self) -> [&ThreadPool; 2] {
        [&self.untrusted, &self.trusted]
    }

    /// Serves calls until the worker is idle. If it cannot, it sleeps and callers fall back.
    pub(crate) fn serve(&self, kind: Kind) {
        if kind == Kind::Untrusted {
            let _ = self.endpoint.serve(self);
            return;
        }
        // SeqCst, here and below: pairs with `failure`.
        self.inside.fetch_add(1, SeqCst);
        match self.urts.run_worker(self.enclave) {
            Err(Status::OUT_OF_TCS) => self.warn_of_tcs("a trusted worker"),
            Ok(status @ Status::ENCLAVE_CRASHED) | Err(status) => self.give_up_ecalls(status),
            Ok(_) => {}
        }
        self.inside.fetch_sub(1, SeqCst);
    }

    /// A worker may have left in the middle of a call, and it is unknown which. So all workers
    /// leave, and any call that is still unfinished then fails with `status`.
    fn give_up_ecalls(&self, status: Status) {
        self.control.ecalls.set_open(false);
        // If the enclave is dead, every later call says so itself.
        if self.failure.set(status).is_ok() && !is_fatal(status) {
            self.urts.warn(format_args!(
                "no more ECALLs will be switchless, because a worker left the enclave with \
                 {status:?}; a switchless ECALL must return, and not call pthread_exit"
            ));
        }
    }
}

/// Whether the enclave is of no more use after an ECALL that ended so.
fn is_fatal(status: Status) -> bool {
    matches!(status, Status::ENCLAVE_CRASHED | Status::ENCLAVE_LOST | Status::STACK_OVERRUN)
}

impl<U: Urts> Side for Session<U> {
    fn run(&self, call: Call) -> Status {
        match self.ocalls.get().and_then(|ocalls| ocalls.get(call.index as usize)) {
            Some(Some(stub)) => stub(call.arguments),
            Some(None) => Status::OCALL_NOT_ALLOWED,
            None => Status::INVALID_FUNCTION,
        }
    }

    fn wake(&self) -> bool {
        self.trusted.wake_one();
        true
    }

    /// A worker that is still inside may yet write to its caller's arguments.
    fn failure(&self) -> Option<Status> {
        // SeqCst: pairs with `serve`.
        self.failure.get().copied().filter(|_| self.inside.load(SeqCst) == 0)
    }

    /// An enclave that has only lost its trusted workers still makes OCALLs.
    fn peer_exit(&self) -> Option<Status> {
        self.failure().filter(|&status| is_fatal(status))
    }

    fn is_forked(&self) -> bool {
        self.shared.is_forked()
    }

    fn back_off(&self) {
        thread::yield_now();
    }
}
