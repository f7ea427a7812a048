//! The enclave that holds the values.

use alloc::{collections::BTreeMap, vec::Vec};

use fastsgx_trusted::service::Context;

use crate::{count_change, Shelf, StoreError, Value, MOST_KEYS};

#[derive(Default)]
pub struct Shelves {
    values: BTreeMap<u64, Vec<u8>>,
    writes: u64,
}

impl Shelf for Shelves {
    fn write(&mut self, context: &mut Context, place: u64, value: &[u8]) -> Result<(), StoreError> {
        // The host can call this enclave too, so it keeps its own limit.
        if self.values.len() == MOST_KEYS && !self.values.contains_key(&place) {
            return Err(StoreError::TooManyKeys { limit: MOST_KEYS });
        }
        self.values.insert(place, value.to_vec());
        count_change(context, &mut self.writes, "values written");
        Ok(())
    }

    fn read(&self, place: u64) -> Value {
        self.values.get(&place).cloned().ok_or(StoreError::NoSuchKey)
    }

    fn clear(&mut self, place: u64) -> Value {
        self.values.remove(&place).ok_or(StoreError::NoSuchKey)
    }
}
