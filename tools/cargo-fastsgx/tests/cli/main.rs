//! `cargo fastsgx`, run as a user runs it.

mod build;
mod check;
mod cpuid;
mod doctor;
mod fences;
mod keys;
mod new;
mod output;
mod signed;
mod support;
mod switchless;
mod symbols;
