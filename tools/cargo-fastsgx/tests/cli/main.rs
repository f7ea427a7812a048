//! `cargo fastsgx`, run as a user runs it.

mod build;
mod c_api;
mod check;
mod doctor;
mod fences;
mod keys;
mod new;
mod output;
mod signed;
mod support;
mod switchless;
