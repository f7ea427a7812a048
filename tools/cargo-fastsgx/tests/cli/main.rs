//! `cargo fastsgx`, run as a user runs it.

mod build;
mod c_api;
mod check;
mod cpuid;
mod debug;
mod doctor;
mod fences;
mod keys;
mod new;
mod offline;
mod output;
mod reproducible;
mod signed;
mod support;
mod switchless;
mod symbols;
mod verify;
mod with_std;
