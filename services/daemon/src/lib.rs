//! What the daemons share: options, the log, signals, statistics and the service manager's protocols.
//! It may change in any release.

#![doc(hidden)]
#![allow(missing_docs, missing_debug_implementations)]

/// Writes a line to standard error. It never blocks, even if nobody reads the log.
#[macro_export]
macro_rules! log {
    ($($text:tt)*) => { $crate::write_line(::std::format_args!($($text)*)) };
}

mod activation;
mod admission;
mod lifecycle;
mod log;
mod program;
mod stats;
mod sys;

pub use activation::{passed_tcp_socket, UnixSocket};
pub use admission::{event_log, Admission};
pub use lifecycle::Daemon;
pub use log::write_line;
pub use program::main;
pub use stats::{print_stats, Format, Metric};
pub use sys::raise_file_limit;
