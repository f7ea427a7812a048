//! The real crates against a region that holds what no honest domain writes.

mod channels;
mod clients;
mod forged;
mod greedy;
mod invariants;
mod live;
mod random;
mod secrets;
mod seeded;
mod typed;

use hostile_harness as harness;

#[global_allocator]
static ALLOCATOR: harness::heap::Watched = harness::heap::Watched;
