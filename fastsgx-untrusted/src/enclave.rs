//! An enclave to load, and a loaded one.

use std::fmt;
use std::sync::Arc;

use fastsgx_common::internal::VERSION;
use fastsgx_trusted::internal::{Entry, Instance, Refusal};

use crate::platform::HostPlatform;
use crate::roster::{catch, Ending};
use crate::{Error, Worker};

type StartRoutine = dyn Fn(&mut Worker) -> Result<(), Error> + Send + Sync;

/// An enclave to pass to [`initialize`](crate::initialize).
#[derive(Clone)]
#[must_use]
pub struct Enclave {
    start_routine: Arc<StartRoutine>,
    pub(crate) startup_bytes: Vec<u8>,
}

impl Enclave {
    /// An enclave that runs as ordinary threads of this process. It needs no SGX, and **protects
    /// nothing**. Each of its workers calls `start_routine`.
    pub fn native(
        start_routine: impl Fn(&mut Worker) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Enclave { start_routine: Arc::new(start_routine), startup_bytes: Vec::new() }
    }

    /// Up to 64 KiB that each of its workers can read with [`Worker::startup_bytes`].
    ///
    /// ```
    /// use fastsgx_untrusted::{initialize, Eid, Enclave, Mid};
    ///
    /// let enclave = Enclave::native(|worker| {
    ///     let len = worker.startup_bytes().len();
    ///     worker.send(Eid::HOST, Mid(0), len as u64)
    /// });
    /// let (runtime, mut main) = initialize([enclave.startup_bytes("role=keys")])?;
    /// runtime.new_worker(Eid(1))?;
    /// assert_eq!(main.recv(None, None)?.value, 9);
    /// # Ok::<(), fastsgx_untrusted::HostError>(())
    /// ```
    pub fn startup_bytes(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.startup_bytes = bytes.into();
        self
    }

    pub(crate) fn load(self, platform: &Arc<HostPlatform>) -> Loaded {
        Loaded {
            start_routine: self.start_routine,
            instance: Instance::new(),
            platform: Arc::clone(platform),
        }
    }
}

impl fmt::Debug for Enclave {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enclave").finish_non_exhaustive()
    }
}

/// An enclave that workers can enter.
pub(crate) struct Loaded {
    start_routine: Arc<StartRoutine>,
    instance: Instance,
    platform: Arc<HostPlatform>,
}

impl Loaded {
    /// Runs one worker on this thread, until it ends.
    pub(crate) fn run(&self, entry: Entry) -> Ending {
        // All that a native enclave has of its own is its instance.
        let own = std::slice::from_ref(&self.instance).as_ptr_range();
        #[allow(unsafe_code)]
        // SAFETY: the entry names this runtime's region, which the platform keeps mapped.
        let entered = unsafe {
            self.instance.enter(
                entry,
                own.start as usize..own.end as usize,
                Arc::clone(&self.platform),
            )
        };
        match entered {
            Ok(mut worker) => catch(move || (self.start_routine)(&mut worker)),
            Err(refusal) => Ending::Refused(explain(refusal)),
        }
    }
}

fn explain(refusal: Refusal) -> String {
    match refusal {
        Refusal::Malformed => "the region is null, misaligned, wraps around or has an impossible size".into(),
        Refusal::NotOutside => "the region overlaps the enclave".into(),
        Refusal::Version(theirs) => format!(
            "it has layout version {}, and the host has {}; build both with the same FastSGX release",
            theirs as u32, VERSION as u32
        ),
        Refusal::SecondRegion => "it already serves another runtime; create a new instance of it".into(),
        Refusal::Invalid(error) => error.to_string(),
    }
}
