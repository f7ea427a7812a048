//! The enclave of `fastsgx-tlsd`.
//!
//! The first worker serves [`Control`]. Once the host has called its `start`, each further worker
//! takes one of the jobs that were asked for there: a proxy, or giving the key to other machines.

mod control;
mod sharing;
mod state;

use fastsgx_trusted::service::Dispatcher;
use fastsgx_trusted::{Error, Worker};

pub use control::{Control, ControlClient, Options, Started};
pub use sharing::{MAX_JOINING, PEER};
pub use state::{proxy_port, MAX_CONNECTIONS, MAX_WORKERS, SHARING_PORT};

use state::{Job, State};

/// Runs the next job that no worker has.
///
/// # Errors
///
/// Those of its receives, and [`Error::App`] if there is no job.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    let state = worker.shared(State::default);
    match state.take_job().ok_or(Error::App(1))? {
        Job::Control => control::dispatcher(state).serve(worker),
        Job::Proxy(server) => server.proxy(worker),
        Job::Share(server, secret) => {
            server.serve_calls(worker, sharing::dispatcher(state, secret))
        }
    }
}
fastsgx_std::enclave_main!(start_routine);
