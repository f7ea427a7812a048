//! The loops that turn messages into map operations.

use core::time::Duration;

use fastsgx_trusted::{Buffer, Eid, Error, Message, Worker};

use crate::maps::{Directory, Map, NO_SLOT};
use crate::protocol::{
    Value, APPLIED, COUNT, FOUND, GET, MISSING, PUT, PUT_AND_ACK, REFUSED, STORED, VALUE_LEN,
};

/// How long a visit waits for a request, so that a lost one does not hang the host.
const VISIT_TIMEOUT: Duration = Duration::from_secs(30);

/// Answers the host from a map, whose keys are the host's or a key enclave's slots.
pub(crate) struct Values<M> {
    map: M,
    /// The number of puts that were applied.
    applied: u64,
    value: Value,
}

impl<M: Map<Value>> Values<M> {
    pub(crate) fn new(map: M) -> Self {
        Values { map, applied: 0, value: [0; VALUE_LEN] }
    }

    /// Serves requests until the worker is stopped.
    pub(crate) fn serve(mut self, worker: &mut Worker) -> Result<(), Error> {
        loop {
            let request = worker.recv(None, None)?;
            self.handle(worker, request)?;
        }
    }

    /// Serves the requests of the enclave `keys` until the host has an answer, and none is waiting.
    pub(crate) fn serve_visit(&mut self, worker: &mut Worker, keys: Eid) -> Result<(), Error> {
        let mut has_answered = false;
        while !has_answered {
            let request = worker.recv_timeout(keys, None, VISIT_TIMEOUT)?;
            has_answered = self.handle(worker, request)?;
        }
        while let Some(request) = worker.try_recv(keys, None)? {
            self.handle(worker, request)?;
        }
        Ok(())
    }

    /// Serves one request, and returns whether it had an answer.
    #[inline(always)]
    fn handle(&mut self, worker: &mut Worker, request: Message) -> Result<bool, Error> {
        let Message { mid, value: key, buffer, .. } = request;
        let (answer, word) = match mid {
            GET => match self.map.get(key) {
                Some(found) => {
                    return worker.send_bytes(Eid::HOST, FOUND, key, found).map(|()| true)
                }
                None => (MISSING, key),
            },
            PUT | PUT_AND_ACK => {
                let value = copy_value(buffer, &mut self.value);
                let is_applied = value.is_some_and(|value| self.map.put(key, value).is_ok());
                self.applied = self.applied.wrapping_add(is_applied.into());
                if is_applied && mid == PUT {
                    return Ok(false);
                }
                (if is_applied { STORED } else { REFUSED }, key)
            }
            COUNT => (APPLIED, self.applied),
            _ => (REFUSED, key),
        };
        worker.send(Eid::HOST, answer, word).map(|()| true)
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
