//! `cargo fastsgx`, run as a user runs it.

mod build;
mod check;
mod doctor;
mod keys;
mod new;
mod signed;
mod support;
mod switchless;
