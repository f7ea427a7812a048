//! The loops that turn messages into map operations.

use fastsgx_trusted::{Buffer, Eid, Error, Message, Worker};

use crate::maps::{Directory, Map, NO_SLOT};
use crate::protocol::{
    Value, APPLIED, COUNT, FOUND, GET, MISSING, PUT, PUT_AND_ACK, REFUSED, STORED, VALUE_LEN,
};

/// Answers the host from `map`, whose keys are the host's or a key enclave's slots.
pub(crate) fn values(worker: &mut Worker, mut map: impl Map<Value>) -> Result<(), Error> {
    let mut value = [0; VALUE_LEN];
    let mut applied = 0u64;
    loop {
        let Message { mid, value: key, buffer, .. } = worker.recv(None, None)?;
        match mid {
            GET => match map.get(key) {
                Some(found) => worker.send_bytes(Eid::HOST, FOUND, key, found)?,
                None => worker.send(Eid::HOST, MISSING, key)?,
            },
            PUT | PUT_AND_ACK => {
                let outcome = copy_value(buffer, &mut value).map(|value| map.put(key, value));
                if outcome != Some(Ok(())) {
                    worker.send(Eid::HOST, REFUSED, key)?;
                    continue;
                }
                applied = applied.wrapping_add(1);
                if mid == PUT_AND_ACK {
                    worker.send(Eid::HOST, STORED, key)?;
                }
            }
            COUNT => worker.send(Eid::HOST, APPLIED, applied)?,
            _ => worker.send(Eid::HOST, REFUSED, key)?,
        }
    }
}

/// Passes each request to the enclave `values`, with the key replaced by its slot there.
pub(crate) fn keys(worker: &mut Worker, map: impl Map<u64>, values: Eid) -> Result<(), Error> {
    let mut value = [0; VALUE_LEN];
    let mut slots = Directory::new(map);
    loop {
        let request = worker.recv(None, None)?;
        let key = request.value;
        match request.mid {
            GET => worker.send(values, GET, slots.find(key))?,
            PUT | PUT_AND_ACK => {
                // The value is checked first, so that no key is given a slot that stays empty.
                let put = copy_value(request.buffer, &mut value)
                    .and_then(|value| Some((slots.assign(key).ok()?, value)));
                match put {
                    Some((slot, value)) => worker.send_bytes(values, request.mid, slot, value)?,
                    None => worker.send(values, REFUSED, NO_SLOT)?,
                }
            }
            COUNT => worker.send(values, COUNT, 0)?,
            // REFUSED is no request, so the value enclave refuses it to the host in its turn.
            _ => worker.send(values, REFUSED, NO_SLOT)?,
        }
    }
}

/// Copies a put's buffer into the enclave and frees it. `None` unless it holds exactly one value.
fn copy_value(buffer: Option<Buffer>, value: &mut Value) -> Option<&Value> {
    (buffer?.copy_to(value) == Ok(VALUE_LEN)).then_some(value)
}
