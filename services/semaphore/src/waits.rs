//! A client's operations that look for a token.
//!
//! A waiter asks the server for a token, and sleeps until the next post if there is none. It holds nothing
//! while it sleeps, so one that is stopped or killed, or that leaves by `longjmp`, keeps no other waiting.

use std::thread;
use std::time::{Duration, Instant};

use fastsgx_semaphore_trusted::wire::{Head, Op, Status, PLAIN, SERVER};
use fastsgx_untrusted::Error;

use crate::client::{read, Result};
use crate::futex::{Sleep, Slept};
use crate::{Client, Handle};

/// How long a request for a token waits for its answer, even if the wait's deadline has passed. POSIX lets
/// no wait time out that can have a token at once, so a server that is only slow must get its chance.
pub const GRACE: Duration = Duration::from_millis(250);
/// How long a request waits before it tries a full queue again.
const FULL_QUEUE_NAP: Duration = Duration::from_millis(5);

/// The outcome of one try for a token.
#[derive(Clone, Copy, Debug)]
pub enum Attempt {
    /// The caller has a token.
    Taken,
    /// There is no token. Try again after this sleep.
    Empty(Sleep),
    /// The server has not answered in time, and the request is withdrawn.
    Unanswered,
}

impl Client {
    /// Takes a token. Waiters are woken by their priority, and a running thread can overtake them.
    #[inline]
    pub fn wait(&self, semaphore: Handle) -> Result<()> {
        self.wait_until(semaphore, None).map(drop)
    }

    /// Like [`wait`](Self::wait), but returns `false` after `timeout`.
    pub fn wait_timeout(&self, semaphore: Handle, timeout: Duration) -> Result<bool> {
        self.wait_until(semaphore, Instant::now().checked_add(timeout))
    }

    #[inline]
    fn wait_until(&self, semaphore: Handle, deadline: Option<Instant>) -> Result<bool> {
        let left = || deadline.map(|end| end.saturating_duration_since(Instant::now()));
        let mut slept = None;
        loop {
            match self.attempt(semaphore, left(), slept)? {
                Attempt::Taken => return Ok(true),
                _ if left() == Some(Duration::ZERO) => return Ok(false),
                Attempt::Empty(sleep) => slept = Some(sleep.run(left(), false)),
                Attempt::Unanswered => slept = Some(Slept::Unanswered),
            }
        }
    }

    /// Takes a token if there is one, and returns whether there was.
    #[inline]
    pub fn try_wait(&self, semaphore: Handle) -> Result<bool> {
        loop {
            if let Some(is_taken) = self.take(semaphore, GRACE)? {
                return Ok(is_taken);
            }
        }
    }

    /// Tries for a token. `slept` tells how this wait's last sleep has ended.
    #[doc(hidden)]
    #[inline]
    pub fn attempt(
        &self,
        semaphore: Handle,
        timeout: Option<Duration>,
        slept: Option<Slept>,
    ) -> Result<Attempt> {
        let attempt = self.take_or_prepare(semaphore, timeout, slept);
        if slept == Some(Slept::Woken) && matches!(attempt, Ok(Attempt::Unanswered) | Err(_)) {
            // This waiter may give up, so it passes its wake-up on.
            self.hints.of(semaphore).announce_post();
        }
        let goes_on =
            !matches!(attempt, Ok(Attempt::Taken) | Err(_)) && timeout != Some(Duration::ZERO);
        match (slept, goes_on) {
            (None, true) => self.hints.note_blocked(self.attachment.eid()),
            (Some(_), false) => self.hints.note_unblocked(self.attachment.eid()),
            _ => {}
        }
        attempt
    }

    #[inline]
    fn take_or_prepare(
        &self,
        semaphore: Handle,
        timeout: Option<Duration>,
        slept: Option<Slept>,
    ) -> Result<Attempt> {
        let hint = self.hints.of(semaphore);
        // A process that was killed in a post may not have counted it, so the hints are not believed for ever.
        let mut must_ask =
            slept == Some(Slept::TimedOut) && timeout.is_none_or(|left| left > GRACE);
        let was_unanswered = slept == Some(Slept::Unanswered);
        let answer_within =
            timeout.filter(|_| was_unanswered).map_or(GRACE, |left| left.min(GRACE));
        loop {
            let posts = hint.posts();
            if must_ask || !hint.is_empty_at(posts) {
                match self.take(semaphore, answer_within)? {
                    Some(true) => return Ok(Attempt::Taken),
                    None => return Ok(Attempt::Unanswered),
                    Some(false) => {}
                }
            }
            // The server's stop is looked at last, since it wakes only those who have prepared to sleep.
            let (word, host) = (hint.prepare_sleep(posts), self.host_futex());
            must_ask = host.is_none();
            if let Some((word, host)) = word.zip(host) {
                return Ok(Attempt::Empty(Sleep::new(word, host)));
            }
        }
    }

    /// Asks the server for a token. Returns whether it gave one, or `None` if the request was withdrawn
    /// after `timeout`. The server takes no token for a request that is withdrawn.
    #[doc(hidden)]
    #[inline]
    pub fn take(&self, semaphore: Handle, mut timeout: Duration) -> Result<Option<bool>> {
        let (hint, request) =
            (self.hints.of(semaphore), Head::new(Op::TryWait, semaphore, 0).encode());
        self.pool.with(&self.attachment, |pooled| {
            let posts = hint.posts();
            let call = loop {
                match pooled.worker.try_start_call(SERVER, PLAIN, &request) {
                    Err(Error::Full) if timeout.is_zero() => return Ok(None),
                    Err(Error::Full) => thread::sleep(FULL_QUEUE_NAP),
                    started => break started?,
                }
                timeout = timeout.saturating_sub(FULL_QUEUE_NAP);
            };
            let reply = match pooled.await_reply(&call, Some(timeout)) {
                true => pooled.worker.collect(call),
                false => pooled.worker.collect_timeout(call, Duration::ZERO),
            };
            if let Err(Error::TimedOut) = reply {
                return Ok(None);
            }
            let (status, [left]) = read(reply?)?;
            if left == 0 {
                hint.note_empty(posts);
            }
            Ok(Some(status == Status::Done))
        })
    }
}
