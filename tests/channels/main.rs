//! Black-box tests of the attested channels over the runtime's queues.

#[path = "../support/mod.rs"]
mod support;

mod signed;
