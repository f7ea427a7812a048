//! How a switchless call travels. ECALLs and OCALLs run the same code.
//!
//! The caller writes the call into a [`Task`] of the [`ControlBlock`], which the workers poll. One of
//! them accepts the task, runs the call and stores the status there. A caller that has waited too long
//! withdraws the task, and makes an ordinary call.

#![no_std]

mod control;
mod endpoint;
mod pool;
mod settings;
mod status;
mod task;

pub use control::{ControlBlock, Counts, Handshake, TaskTable, PROTOCOL};
pub use endpoint::{Endpoint, Side};
pub use settings::{Settings, Width, MAX_POOL};
pub use status::Status;
pub use task::{Call, Task};
