//! Requests that stay unanswered for as long as their semaphore has no token.

use alloc::collections::BTreeMap;

use fastsgx_semaphore_trusted::wire::{Reply, Status};
use fastsgx_semaphore_trusted::Handle;
use fastsgx_trusted::{Eid, Request, Worker};

use crate::parties::{Party, Ticket};

/// More than a runtime can have workers.
const MAX_WATCHES: usize = 4096;

const LEAST_TICKET: Ticket = (Party::Process(Eid(0)), 0);

/// Any end of a watch, an error too, only makes its process wake the server.
#[derive(Default)]
pub(crate) struct Watches {
    requests: BTreeMap<(Handle, Ticket), Request>,
    watched: BTreeMap<Ticket, Handle>,
}

impl Watches {
    /// Keeps `request` in the place of its ticket's last, unless there is no room.
    pub(crate) fn keep(&mut self, ticket: Ticket, handle: Handle, request: Request) {
        self.remove(ticket);
        if self.watched.len() < MAX_WATCHES {
            self.watched.insert(ticket, handle);
            self.requests.insert((handle, ticket), request);
        }
    }

    fn remove(&mut self, ticket: Ticket) -> Option<Request> {
        self.requests.remove(&(self.watched.remove(&ticket)?, ticket))
    }

    pub(crate) fn answer(&mut self, worker: &mut Worker, handle: Handle) {
        while let Some((&(_, ticket), _)) =
            self.requests.range((handle, LEAST_TICKET)..).next().filter(|(key, _)| key.0 == handle)
        {
            let Some(request) = self.remove(ticket) else { return };
            let _ = worker.reply(request, Reply::from(Status::Done).as_bytes());
        }
    }

    pub(crate) fn forget(&mut self, party: Party) {
        while let Some((&ticket, _)) = self.watched.range((party, 0)..=(party, u64::MAX)).next() {
            self.remove(ticket);
        }
    }
}
