//! Black-box tests of the public API.

#[path = "../support/mod.rs"]
mod support;

// One module for each row of the behaviour table. The parts of "Handles" and "Limits" that need
// a process of their own are in `fork.rs` and `mapping.rs`.
mod backlog;
mod delivery;
mod filter;
mod full;
mod handles;
mod idle;
mod limits;
mod order;
mod panic;
mod shutdown;
mod stalls;
mod stop;
mod worker_error;

// The rest of the API.
mod batches;
mod buffers;
mod counters;
mod domain_state;
mod host_workers;
mod stress;
mod timeouts;
mod types;
