//! The three services, each declared once for both of its sides.

use alloc::vec::Vec;

use fastsgx_trusted::service::{Context, Responder};
use fastsgx_trusted::{service, Eid};
use serde::{Deserialize, Serialize};

pub const KEYS: Eid = Eid(1);
pub const VALUES: Eid = Eid(2);

pub const MOST_KEYS: usize = 1024;
/// Each enclave logs a line after this many changes.
pub const LOG_EVERY: u64 = 20_000;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum StoreError {
    NoSuchKey,
    TooManyKeys { limit: usize },
}

/// A key's value, or the one that it had.
pub type Value = Result<Vec<u8>, StoreError>;

/// What the host asks of [`KEYS`]. A method that takes a `Responder` has its answer come from
/// elsewhere.
#[service(max_len = 4096)]
pub trait Store {
    fn put(
        &mut self,
        context: &mut Context,
        key: &str,
        value: &[u8],
        responder: Responder<Result<(), StoreError>>,
    );
    fn get(&self, context: &mut Context, key: &str, responder: Responder<Value>);
    fn remove(&mut self, context: &mut Context, key: &str, responder: Responder<Value>);
    fn count(&self) -> usize;
}

/// What [`KEYS`] asks of [`VALUES`].
#[service(max_len = 4096)]
pub trait Shelf {
    fn write(&mut self, context: &mut Context, place: u64, value: &[u8]) -> Result<(), StoreError>;
    fn read(&self, place: u64) -> Value;
    fn clear(&mut self, place: u64) -> Value;
}

/// What both ask of the host.
#[service(max_len = 256)]
pub trait Log {
    fn line(&mut self, context: &mut Context, text: &str);
}

/// Counts a change, and logs every [`LOG_EVERY`]th.
pub(crate) fn count_change(context: &mut Context, changes: &mut u64, what: &str) {
    *changes += 1;
    if *changes % LOG_EVERY == 0 {
        // A store need not fail with its log.
        let _ =
            LogClient(Eid::HOST).line(&alloc::format!("{changes} {what}")).call(context.worker());
    }
}
