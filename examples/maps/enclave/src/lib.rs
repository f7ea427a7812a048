//! The enclave side of the maps example: the data structures of the FastSGX paper's evaluation.
//!
//! [`maps`] holds the data structures, which know nothing of messages. [`start_routine`] serves
//! one of them over the [`protocol`], in the [`Role`] that the enclave's start-up bytes name.
//!
//! Messages and start-up bytes come from the host, so none of them may cause a panic or make a map
//! outgrow its [`Capacity`]. Keys and values travel in the clear, as they do in the paper.

#![no_std]

extern crate alloc;
#[cfg(test)]
extern crate std;

pub mod maps;
pub mod protocol;
mod serve;
mod setup;

use fastsgx_trusted::{Eid, Error, Mutex, Worker};

#[cfg(doc)]
use maps::Capacity;
use maps::{ChainedMap, SharedMap, Slots, TreeMap};
use serve::Values;
pub use setup::{Role, Setup, Structure};

/// What [`start_routine`] returns when the start-up bytes are not a usable [`Setup`].
pub const BAD_SETUP: Error = Error::App(1);

/// Serves requests until the worker is stopped, or for [`Role::VisitedValues`] until the host has
/// an answer.
///
/// Only [`Role::SharedHashmap`] takes several workers. In any other role each worker would have a
/// map of its own.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    let Setup { role, capacity } = Setup::decode(worker.startup_bytes()).ok_or(BAD_SETUP)?;
    match role {
        Role::Whole(Structure::Hashmap) => Values::new(ChainedMap::new(capacity)).serve(worker),
        Role::Whole(Structure::Treemap) => Values::new(TreeMap::new(capacity)).serve(worker),
        Role::SharedHashmap => {
            let map = worker.shared(|| SharedMap::new(capacity));
            Values::new(map.handle()).serve(worker)
        }
        Role::Keys { values, .. } if values == Eid::HOST || values == worker.eid() => {
            Err(BAD_SETUP)
        }
        Role::Keys { structure, values } => match structure {
            Structure::Hashmap => serve::keys(worker, ChainedMap::new(capacity), values),
            Structure::Treemap => serve::keys(worker, TreeMap::new(capacity), values),
        },
        Role::Values => Values::new(Slots::new(capacity)).serve(worker),
        Role::VisitedValues { keys } => {
            let values = worker.shared(|| Mutex::new(Values::new(Slots::new(capacity))));
            let mut values = values.lock(worker);
            values.serve_visit(worker, keys)
        }
    }
}

fastsgx_trusted::enclave_main!(start_routine);
