//! Tokens: waits, posts, and the offers between them.

use fastsgx_semaphore_trusted::wire::{Reply, Status};
use fastsgx_semaphore_trusted::{Handle, Refusal, MAX_VALUE};
use fastsgx_trusted::{Request, Worker};

use crate::parties::{Asker, Party, Ticket};
use crate::requests::Server;
use crate::table::Semaphore;

const MAX_WAITERS: usize = 8192;

/// A wait that was queued, and has not been settled.
pub(crate) struct Wait {
    handle: Handle,
    has_offer: bool,
    /// The request to answer when it gets one.
    doorbell: Option<Request>,
}

impl Wait {
    fn ring(&mut self, worker: &mut Worker, reply: Reply) {
        if let Some(request) = self.doorbell.take() {
            // A waiter that no longer listens will settle, or will be reported gone.
            let _ = worker.reply(request, reply.as_bytes());
        }
    }
}

impl Semaphore {
    #[inline]
    fn take(&mut self) -> bool {
        // Rust 1.95 optimizes away the store in `self.value -= u32::from(self.value != 0)` when the
        // caller branches on the same comparison.
        let Some(left) = self.value.checked_sub(1) else { return false };
        self.value = left;
        true
    }

    /// Follows each waiter's leaving, so that memory is bounded by the waiters that there are now.
    fn trim(&mut self) {
        if self.waiters.capacity() > 4 * (self.waiters.len() + 1) {
            self.waiters.shrink_to(2 * self.waiters.len());
        }
    }

    pub(crate) fn describe(&self, status: Status) -> Reply {
        Reply::new(status, &[self.offers.into(), self.settled, self.value.into()])
    }
}

impl Server {
    /// Takes a token if there is one.
    #[inline]
    pub(crate) fn take(&mut self, asker: Asker<'_>, handle: Handle) -> Result<Status, Refusal> {
        if !self.table.get_for(asker, handle)?.take() {
            return Ok(Status::Empty);
        }
        self.counts.waits += 1;
        Ok(Status::Done)
    }

    #[inline]
    pub(crate) fn wait(
        &mut self,
        asker: Asker<'_>,
        handle: Handle,
        number: u64,
    ) -> Result<Status, Refusal> {
        let semaphore = self.table.get_for(asker, handle)?;
        if semaphore.take() {
            self.counts.waits += 1;
            return Ok(Status::Done);
        }
        let ticket = (asker.party, number);
        if self.waits.contains_key(&ticket) {
            return Err(Refusal::Malformed);
        } else if self.waits.len() >= MAX_WAITERS {
            return Err(Refusal::Full);
        }
        semaphore.waiters.push_back(ticket);
        self.waits.insert(ticket, Wait { handle, has_offer: false, doorbell: None });
        self.counts.blocked += 1;
        Ok(Status::Queued)
    }

    /// Has `request` answered once a wait has an offer, or is no more.
    pub(crate) fn listen(&mut self, worker: &mut Worker, ticket: Ticket, request: Request) {
        match self.waits.get_mut(&ticket) {
            Some(wait) if !wait.has_offer => wait.doorbell = Some(request),
            _ => _ = worker.reply(request, Reply::from(Status::Offered).as_bytes()),
        }
    }

    #[inline]
    pub(crate) fn post(
        &mut self,
        worker: &mut Worker,
        asker: Asker<'_>,
        handle: Handle,
    ) -> Result<Status, Refusal> {
        let semaphore = self.table.get_for(asker, handle)?;
        // An offer may come back.
        if semaphore.value + semaphore.offers >= MAX_VALUE {
            return Err(Refusal::Overflow);
        }
        self.counts.posts += 1;
        semaphore.value += 1;
        let concerns_others = !semaphore.waiters.is_empty() || semaphore.is_watched;
        Ok(if concerns_others { self.offer(worker, handle) } else { Status::Done })
    }

    /// Offers the token that has just been added to the oldest waiter. With none, it tells the watchers.
    fn offer(&mut self, worker: &mut Worker, handle: Handle) -> Status {
        let Some(semaphore) = self.table.get(handle) else { return Status::Done };
        let oldest = semaphore.waiters.pop_front();
        let Some(wait) = oldest.and_then(|ticket| self.waits.get_mut(&ticket)) else {
            semaphore.is_watched = false;
            self.watches.answer(worker, handle);
            return Status::Done;
        };
        (semaphore.value, semaphore.offers) = (semaphore.value - 1, semaphore.offers + 1);
        semaphore.trim();
        wait.has_offer = true;
        wait.ring(worker, Status::Offered.into());
        Status::Offered
    }

    /// Gives a wait the token that it was offered. With none, it is withdrawn unless it `stays`.
    pub(crate) fn settle(
        &mut self,
        worker: &mut Worker,
        ticket: Ticket,
        stays: bool,
    ) -> Result<Status, Refusal> {
        let wait = self.waits.get(&ticket).ok_or(Refusal::Gone)?;
        if wait.has_offer {
            // It may have been destroyed since, which takes back no token.
            if let Some(semaphore) = self.table.get(wait.handle) {
                (semaphore.offers, semaphore.settled) =
                    (semaphore.offers - 1, semaphore.settled + 1);
            }
            self.waits.remove(&ticket);
            self.counts.waits += 1;
            return Ok(Status::Done);
        } else if stays {
            return Ok(Status::Queued);
        }
        self.withdraw(worker, ticket);
        Ok(Status::Empty)
    }

    /// Ends a wait with no token. One that it was offered goes to the next.
    fn withdraw(&mut self, worker: &mut Worker, ticket: Ticket) {
        let Some(wait) = self.waits.remove(&ticket) else { return };
        let Some(semaphore) = self.table.get(wait.handle) else { return };
        if wait.has_offer {
            (semaphore.value, semaphore.offers) = (semaphore.value + 1, semaphore.offers - 1);
            self.offer(worker, wait.handle);
        } else {
            semaphore.waiters.retain(|waiter| *waiter != ticket);
            semaphore.trim();
        }
    }

    pub(crate) fn withdraw_all(&mut self, worker: &mut Worker, party: Party) {
        while let Some((&ticket, _)) = self.waits.range((party, 0)..=(party, u64::MAX)).next_back()
        {
            self.withdraw(worker, ticket);
        }
    }

    /// Removes a semaphore, and tells its waiters.
    pub(crate) fn discard(&mut self, worker: &mut Worker, handle: Handle) {
        for ticket in self.table.remove(handle).into_iter().flat_map(|semaphore| semaphore.waiters)
        {
            if let Some(mut wait) = self.waits.remove(&ticket) {
                wait.ring(worker, Refusal::Gone.into());
            }
        }
        self.watches.answer(worker, handle);
    }

    /// The waits that have no offer.
    pub(crate) fn waiters(&self) -> usize {
        self.waits.values().filter(|wait| !wait.has_offer).count()
    }
}
