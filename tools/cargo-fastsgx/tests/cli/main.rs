//! `cargo fastsgx`, run as a user runs it.

mod build;
mod check;
mod doctor;
mod fences;
mod keys;
mod new;
mod output;
mod reproducible;
mod signed;
mod support;
mod switchless;
