//! The enclave that knows where each key's value lies.

use alloc::{collections::BTreeMap, string::String};

use fastsgx_trusted::service::{Context, Responder};

use crate::{count_change, ShelfClient, Store, StoreError, Value, MOST_KEYS, VALUES};

const SHELF: ShelfClient = ShelfClient(VALUES);

#[derive(Default)]
pub struct Directory {
    places: BTreeMap<String, u64>,
    /// It also serves as the next place, so none is used twice.
    additions: u64,
}

impl Store for Directory {
    fn put(
        &mut self,
        context: &mut Context,
        key: &str,
        value: &[u8],
        responder: Responder<Result<(), StoreError>>,
    ) {
        let place = match self.places.get(key) {
            Some(&place) => place,
            None if self.places.len() == MOST_KEYS => {
                responder
                    .reply(context.worker(), &Err(StoreError::TooManyKeys { limit: MOST_KEYS }));
                return;
            }
            None => {
                count_change(context, &mut self.additions, "keys added");
                self.places.insert(key.into(), self.additions);
                self.additions
            }
        };
        responder.forward(context.worker(), SHELF.write(place, value));
    }

    fn get(&self, context: &mut Context, key: &str, responder: Responder<Value>) {
        match self.places.get(key) {
            Some(&place) => responder.forward(context.worker(), SHELF.read(place)),
            None => responder.reply(context.worker(), &Err(StoreError::NoSuchKey)),
        };
    }

    fn remove(&mut self, context: &mut Context, key: &str, responder: Responder<Value>) {
        match self.places.remove(key) {
            Some(place) => responder.forward(context.worker(), SHELF.clear(place)),
            None => responder.reply(context.worker(), &Err(StoreError::NoSuchKey)),
        };
    }

    fn count(&self) -> usize {
        self.places.len()
    }
}
