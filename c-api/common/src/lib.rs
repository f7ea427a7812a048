//! The calls of `fastsgx.h` that a host and an enclave share, and their error codes.

#![no_std]

mod code;
mod messages;

pub use code::{start_routine_result, Code, Failure};
pub use messages::{recv, recv_message, send, send_bytes, Message};
