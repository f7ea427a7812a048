//! Black-box tests of what only a signed enclave has, in simulation.

#[path = "../support/mod.rs"]
mod support;

mod exits;
mod heap;
mod instances;
mod panic;
mod process;
mod tcs;
