//! The real crates against a region that holds what no honest domain writes.

mod harness;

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
