//! A map behind Intel's calls. With two enclaves the host asks one for the key's slot, and then
//! the other for that slot's value.

use baselines_enclave::{Aligned, DONE, MISSING, REFUSED};
use maps_driver::{Failure, Layout, Store};
use maps_enclave::maps::{Capacity, Key};
use maps_enclave::protocol::{Value, VALUE_LEN};
use maps_enclave::Setup;

use super::stubs::{ValueCall, WordCall};
use super::{Crossing, IntelEnclave};
use crate::kit::Kit;
use crate::player::{Counted, Counts};

pub struct IntelMap {
    keys: Option<IntelEnclave>,
    values: IntelEnclave,
    buffer: Aligned,
}

impl IntelMap {
    pub fn start(kit: &Kit, crossing: Crossing, layout: Layout, capacity: Capacity) -> Self {
        let mut enclaves = layout.roles().into_iter().rev().map(|role| {
            let mut enclave = IntelEnclave::create(kit, crossing, capacity.get());
            enclave.start(Setup { role, capacity });
            enclave
        });
        let values = enclaves.next().expect("every layout holds values");
        Self { keys: enclaves.next(), values, buffer: Aligned([0; VALUE_LEN]) }
    }

    /// Calls the value enclave with `key`, or with the slot that `look_up` gives for it.
    #[inline(always)]
    fn call(
        &mut self,
        look_up: WordCall,
        stub: ValueCall,
        key: Key,
        value: *mut Value,
    ) -> Result<u64, Failure> {
        let key = match self.keys.as_mut().map(|keys| keys.ask(look_up, key)) {
            Some(REFUSED) => return Err(Failure::Refused),
            slot => slot.unwrap_or(key),
        };
        // SAFETY: `get` passes a value that may be written, and `put` one that may be read.
        match self.values.call(|id, answer| unsafe { stub(id, answer, key, value) }) {
            answer @ (DONE | MISSING) => Ok(answer),
            _ => Err(Failure::Refused),
        }
    }
}

impl Store for IntelMap {
    fn get(&mut self, key: Key) -> Result<Option<&Value>, Failure> {
        let (calls, buffer) = (self.values.calls, &raw mut self.buffer.0);
        let answer = self.call(calls.find_slot, calls.get, key, buffer)?;
        Ok((answer == DONE).then_some(&self.buffer.0))
    }

    fn put(&mut self, key: Key, value: &Value) -> Result<(), Failure> {
        // The enclave touches the host's memory only in aligned words.
        let value: *const Value = if value.as_ptr().cast::<u64>().is_aligned() {
            value
        } else {
            self.buffer.0 = *value;
            &self.buffer.0
        };
        let calls = self.values.calls;
        self.call(calls.assign_slot, calls.put, key, value.cast_mut()).map(drop)
    }

    fn settle(&mut self) -> Result<(), Failure> {
        Ok(())
    }
}

impl Counted for IntelMap {
    fn counts(&self) -> Counts {
        let Self { keys, values, .. } = self;
        keys.iter().fold(values.counts(), |sum, keys| sum.zip(keys.counts(), |a, b| a + b))
    }
}
