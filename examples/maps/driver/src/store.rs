//! What a workload runs against.

use maps_enclave::maps::{Key, Map, NoRoom};
use maps_enclave::protocol::{Value, VALUE_LEN};

use crate::Failure;

/// A map as its caller sees it. A get sees every earlier put, whether or not that put waited.
pub trait Store {
    /// Copies the value of `key` out of the map, and lends the copy.
    fn get(&mut self, key: Key) -> Result<Option<&Value>, Failure>;

    /// Sets the value of `key`. It may return before the map has applied the put.
    fn put(&mut self, key: Key, value: &Value) -> Result<(), Failure>;

    /// Waits until every put is applied.
    fn settle(&mut self) -> Result<(), Failure>;
}

/// A map that is called directly, with no enclave and no second thread.
#[derive(Debug)]
pub struct Direct<M> {
    map: M,
    found: Value,
}

impl<M> Direct<M> {
    /// Wraps `map`.
    pub fn new(map: M) -> Self {
        let found = [0; VALUE_LEN];
        Self { map, found }
    }
}

impl<M: Map<Value>> Store for Direct<M> {
    fn get(&mut self, key: Key) -> Result<Option<&Value>, Failure> {
        Ok(self.map.get(key).map(|value| {
            self.found = *value;
            &self.found
        }))
    }

    fn put(&mut self, key: Key, value: &Value) -> Result<(), Failure> {
        self.map.put(key, value).map_err(|NoRoom| Failure::Refused)
    }

    fn settle(&mut self) -> Result<(), Failure> {
        Ok(())
    }
}
