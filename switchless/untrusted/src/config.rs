//! Reading an `sgx_uswitchless_config_t`, with Intel's defaults and limits.

use switchless_common::{Counts, Settings, Width, MAX_POOL};

/// What zero stands for in both counts of retries.
const DEFAULT_RETRIES: u64 = 20_000;
/// The pool is given in words with a bit for each call.
const CALLS_A_QWORD: u64 = 64;
/// The most workers on one side.
const MAX_WORKERS: u64 = 1024;
/// No function lies in the first page.
const LOWEST_FUNCTION: usize = 4096;

/// An `sgx_uswitchless_worker_type_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Kind {
    /// The workers that run OCALLs.
    Untrusted,
    /// The workers that run ECALLs.
    Trusted,
}

/// An `sgx_uswitchless_worker_event_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Event {
    /// A worker's thread has started.
    Start,
    /// A worker is about to sleep.
    Idle,
    /// A call has fallen back.
    Miss,
    /// A worker's thread is about to end.
    Exit,
}

/// An `sgx_uswitchless_worker_callback_t`.
pub type Callback = Option<extern "C" fn(Kind, Event, &Counts)>;

/// An `sgx_uswitchless_config_t`, whose numbers are `u32` or `u64` depending on the SDK.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct RawConfig<N> {
    /// The calls in flight in each direction, in units of 64.
    pub pool_qwords: N,
    /// Host threads that run OCALLs.
    pub untrusted_workers: N,
    /// Enclave threads that run ECALLs.
    pub trusted_workers: N,
    /// See [`Settings::retries_before_fallback`].
    pub retries_before_fallback: N,
    /// See [`Settings::retries_before_sleep`].
    pub retries_before_sleep: N,
    /// One for each [`Event`].
    pub callbacks: [Callback; 4],
}

/// A configuration that is within the limits.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// Its numbers.
    pub settings: Settings,
    pub(crate) callbacks: [Callback; 4],
    /// The width in which the configuration was read.
    pub(crate) width: Width,
}

impl<N: Copy + Into<u64>> RawConfig<N> {
    /// Checks the settings and fills in the defaults. The error names the field and a fix.
    pub fn check(&self) -> Result<Config, String> {
        let width = if size_of::<N>() == size_of::<u32>() { Width::Narrow } else { Width::Wide };
        let or = |number: N, default| Some(number.into()).filter(|&n| n != 0).unwrap_or(default);
        let settings = Settings {
            pool: or(self.pool_qwords, 1).saturating_mul(CALLS_A_QWORD),
            untrusted_workers: self.untrusted_workers.into(),
            trusted_workers: self.trusted_workers.into(),
            retries_before_fallback: or(self.retries_before_fallback, DEFAULT_RETRIES),
            retries_before_sleep: or(self.retries_before_sleep, DEFAULT_RETRIES),
        };
        let sizes = [self.pool_qwords, self.untrusted_workers, self.trusted_workers];
        match check_sizes(sizes.map(N::into)).and_then(|()| self.check_callbacks()) {
            Ok(()) => Ok(Config { settings, callbacks: self.callbacks, width }),
            Err(mistake) if check_sizes(self.sizes_in_other_width(width)).is_ok() => {
                Err(format!("{mistake}. If the program says otherwise, {}", other_width(width)))
            }
            Err(mistake) => Err(mistake),
        }
    }

    fn check_callbacks(&self) -> Result<(), String> {
        if self.callbacks.iter().flatten().all(|&f| f as usize >= LOWEST_FUNCTION) {
            return Ok(());
        }
        Err("callback_func holds something that is no function; set unused entries to NULL".into())
    }

    /// The first three fields, if the program wrote these bytes in the width that is not `width`.
    fn sizes_in_other_width(&self, width: Width) -> [u64; 3] {
        let [first, second, third, fourth, fifth]: [u64; 5] = [
            self.pool_qwords,
            self.untrusted_workers,
            self.trusted_workers,
            self.retries_before_fallback,
            self.retries_before_sleep,
        ]
        .map(N::into);
        let low_half = |number| number & u64::from(u32::MAX);
        match width {
            Width::Narrow => [first | second << 32, third | fourth << 32, fifth],
            Width::Wide => [low_half(first), first >> 32, low_half(second)],
        }
    }
}

fn check_sizes([qwords, untrusted, trusted]: [u64; 3]) -> Result<(), String> {
    let (most, workers) = (MAX_POOL as u64 / CALLS_A_QWORD, untrusted.max(trusted));
    if qwords > most {
        Err(format!("switchless_calls_pool_size_qwords is {qwords}; make it at most {most}"))
    } else if workers == 0 {
        Err("num_uworkers and num_tworkers are both 0; ask for a worker".into())
    } else if workers > MAX_WORKERS {
        Err(format!("num_uworkers or num_tworkers is {workers}; make it at most {MAX_WORKERS}"))
    } else {
        Ok(())
    }
}

/// Returns the advice for an archive that reads the configuration in the wrong `width`.
pub(crate) fn other_width(width: Width) -> String {
    let (built, other) = match width {
        Width::Narrow => (width, Width::Wide),
        Width::Wide => (width, Width::Narrow),
    };
    format!(
        "this library was built for a {}-bit sgx_uswitchless_config_t; build it again with \
         `cargo fastsgx switchless --config-bits {}`",
        built as u32, other as u32
    )
}
