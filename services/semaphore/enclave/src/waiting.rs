//! Tokens: waits, posts, and the offers to an enclave's waits.

use fastsgx_semaphore_trusted::wire::Status;
use fastsgx_semaphore_trusted::{Handle, Refusal, MAX_VALUE};
use fastsgx_trusted::{Request, Worker};

use crate::parties::Requester;
use crate::state::{Server, Wait};
use crate::table::Semaphore;

impl Wait {
    fn notify(&mut self, worker: &mut Worker) {
        if let Some(request) = self.listener.take() {
            // A waiter that no longer listens will settle, or will be reported gone.
            let _ = worker.reply(request, &[]);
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

    /// Shrinks the queue after a waiter has left, so that memory is bounded by the current waiters.
    fn trim(&mut self) {
        if self.waiters.capacity() > 4 * (self.waiters.len() + 1) {
            self.waiters.shrink_to(2 * self.waiters.len());
        }
    }
}

impl Server {
    /// Takes a token if there is one, and returns the value that is left.
    pub(crate) fn take(
        &mut self,
        requester: Requester<'_>,
        handle: Handle,
    ) -> Result<(Status, u32), Refusal> {
        let semaphore = self.table.get_for(requester, handle)?;
        if !semaphore.take() {
            return Ok((Status::Empty, 0));
        }
        self.counts.waits += 1;
        Ok((Status::Done, semaphore.value))
    }

    pub(crate) fn wait(
        &mut self,
        requester: Requester<'_>,
        handle: Handle,
    ) -> Result<Status, Refusal> {
        let channel = requester.channel()?;
        if self.waits.contains_key(&channel) {
            return Err(Refusal::Malformed);
        } else if self.take(requester, handle)?.0 == Status::Done {
            return Ok(Status::Done);
        }
        self.table.get_for(requester, handle)?.waiters.push_back(channel);
        self.waits.insert(channel, Wait { handle, has_offer: false, listener: None });
        self.counts.blocked += 1;
        Ok(Status::Queued)
    }

    /// Answers `request` once the channel's wait is offered a token or no longer exists.
    pub(crate) fn listen(&mut self, worker: &mut Worker, channel: u64, request: Request) {
        match self.waits.get_mut(&channel) {
            Some(wait) if !wait.has_offer => wait.listener = Some(request),
            _ => _ = worker.reply(request, &[]),
        }
    }

    /// Adds a token, and returns the value with it.
    #[inline]
    pub(crate) fn post(
        &mut self,
        worker: &mut Worker,
        requester: Requester<'_>,
        handle: Handle,
    ) -> Result<(Status, u32), Refusal> {
        let semaphore = self.table.get_for(requester, handle)?;
        // An offered token may be returned, so it counts too.
        if semaphore.value + semaphore.offers >= MAX_VALUE {
            return Err(Refusal::Overflow);
        }
        self.counts.posts += 1;
        semaphore.value += 1;
        let value = semaphore.value;
        if !semaphore.waiters.is_empty() {
            self.offer(worker, handle);
        }
        Ok((Status::Done, value))
    }

    /// Offers the token that has just been added to the oldest waiter, if there is one.
    fn offer(&mut self, worker: &mut Worker, handle: Handle) {
        let Some(semaphore) = self.table.get(handle) else { return };
        let oldest = semaphore.waiters.pop_front();
        let Some(wait) = oldest.and_then(|channel| self.waits.get_mut(&channel)) else { return };
        (semaphore.value, semaphore.offers) = (semaphore.value - 1, semaphore.offers + 1);
        semaphore.trim();
        wait.has_offer = true;
        wait.notify(worker);
    }

    /// Completes a wait that was offered a token. One with no offer is withdrawn, unless it `stays`.
    pub(crate) fn settle(
        &mut self,
        worker: &mut Worker,
        channel: u64,
        stays: bool,
    ) -> Result<Status, Refusal> {
        let wait = self.waits.get(&channel).ok_or(Refusal::Gone)?;
        if wait.has_offer {
            // It may have been destroyed since, which takes back no token.
            if let Some(semaphore) = self.table.get(wait.handle) {
                semaphore.offers -= 1;
            }
            self.waits.remove(&channel);
            self.counts.waits += 1;
            return Ok(Status::Done);
        } else if stays {
            return Ok(Status::Queued);
        }
        self.withdraw(worker, channel);
        Ok(Status::Empty)
    }

    /// Cancels a wait. If it was offered a token, that goes to the next waiter.
    pub(crate) fn withdraw(&mut self, worker: &mut Worker, channel: u64) {
        let Some(wait) = self.waits.remove(&channel) else { return };
        let Some(semaphore) = self.table.get(wait.handle) else { return };
        if wait.has_offer {
            (semaphore.value, semaphore.offers) = (semaphore.value + 1, semaphore.offers - 1);
            self.offer(worker, wait.handle);
        } else {
            semaphore.waiters.retain(|waiter| *waiter != channel);
            semaphore.trim();
        }
    }

    /// Removes a semaphore, and tells its waiters.
    pub(crate) fn discard(&mut self, worker: &mut Worker, handle: Handle) {
        for channel in self.table.remove(handle).into_iter().flat_map(|semaphore| semaphore.waiters)
        {
            if let Some(mut wait) = self.waits.remove(&channel) {
                wait.notify(worker);
            }
        }
    }

    /// The waits that have no offer.
    pub(crate) fn waiters(&self) -> usize {
        self.waits.values().filter(|wait| !wait.has_offer).count()
    }
}
