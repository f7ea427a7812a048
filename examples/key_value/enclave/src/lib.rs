//! A key-value store in two enclaves. One knows only the keys and the other only the values.
//!
//! The host calls the first, which hands each call on to the second, which answers the host. Both
//! log through the host. The calls are plain, so the host can read and forge them all.

#![no_std]
extern crate alloc;

mod directory;
mod interface;
mod shelves;

use fastsgx_trusted::service::Dispatcher;
use fastsgx_trusted::{Error, Worker};

pub use interface::*;

/// One image serves as both enclaves.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    match worker.eid() {
        KEYS => StoreDispatcher(directory::Directory::default()).serve(worker),
        _ => ShelfDispatcher(shelves::Shelves::default()).serve(worker),
    }
}
fastsgx_trusted::enclave_main!(start_routine);
