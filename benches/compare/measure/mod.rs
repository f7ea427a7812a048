//! How things are compared on a machine whose speed changes from one moment to the next.
//!
//! Contenders take turns in rounds of a few milliseconds, on the same two CPUs. A ratio is taken
//! within each round, where both sides met the same conditions, and its median is reported.
//!
//! This module knows nothing of what it measures and names nothing outside itself, so another
//! benchmark can include it with `#[path]`.

pub mod cpus;
pub mod figures;
pub mod pair;
pub mod rounds;
pub mod stats;
pub mod tuning;
