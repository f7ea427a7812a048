//! A daemon's main loop, and its notifications to the service manager.

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use fastsgx_untrusted::Mode;
use sd_notify::NotifyState;

use crate::log::forward_logs;
use crate::sys::{raise_file_limit, Signal, Signals};

/// How often the main loop checks whether the server has failed.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A process that stops at SIGTERM and SIGINT, and survives SIGHUP.
pub struct Daemon {
    signals: Signals,
    /// How many descriptors the process may have open.
    pub file_limit: usize,
}

impl Daemon {
    /// Blocks the signals, and sets up the log and the limits. Call this before any thread starts.
    pub fn init() -> Self {
        let signals = Signals::block();
        forward_logs();
        Daemon { signals, file_limit: raise_file_limit() }
    }

    /// Returns whether a signal to stop arrives within `timeout`. It discards a SIGHUP.
    pub fn is_stopped_within(&self, timeout: Duration) -> bool {
        matches!(self.signals.next(timeout), Some(Signal::Stop))
    }

    /// Reports that the daemon is ready, and blocks until a signal to stop arrives or `has_failed`
    /// holds. Then it reports that the daemon is stopping. Each SIGHUP calls `reload`.
    pub fn run(
        &self,
        address: impl Debug,
        image: Option<&Path>,
        has_failed: impl Fn() -> bool,
        mut reload: impl FnMut(),
    ) {
        match image {
            Some(_) if Mode::from_env() == Ok(Mode::Simulation) => {
                log!("serving at {address:?} in simulation, which protects nothing")
            }
            Some(image) => log!("serving at {address:?} from the enclave {image:?}"),
            None => log!("serving at {address:?} natively, which protects nothing"),
        }
        notify(NotifyState::Ready);
        while !has_failed() {
            match self.signals.next(CHECK_INTERVAL) {
                Some(Signal::Stop) => break,
                Some(Signal::Hangup) => reload(),
                None => {}
            }
        }
        notify(NotifyState::Stopping);
    }
}

/// Sends a state to the socket that `NOTIFY_SOCKET` names, if it is set.
fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(std::slice::from_ref(&state)) {
        log!("cannot send {state} to the service manager: {error}");
    }
}
