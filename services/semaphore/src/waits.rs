//! A client's operations that look for a token.
//!
//! A waiter asks the server for a token, and sleeps until the next post if there is none. It holds nothing
//! while it sleeps, so one that is stopped or killed, or that leaves by `longjmp`, keeps no other waiting.

use std::time::{Duration, Instant};

use fastsgx_semaphore_trusted::wire::{Head, Op, Status, PLAIN, SERVER};
use fastsgx_untrusted::{Error, Waited};

use crate::client::{read, Result};
use crate::futex::{Sleep, Slept};
use crate::{Client, Handle};

/// How long a wait that should end still waits for the server's answer. POSIX lets no wait time out that
/// can have a token at once, so a server that is only slow must get its chance.
pub const GRACE: Duration = Duration::from_millis(250);

/// The outcome of one try for a token.
#[derive(Clone, Copy, Debug)]
pub enum Attempt {
    /// The caller has a token.
    Taken,
    /// There is no token. Try again after this sleep.
    Empty(Sleep),
    /// The timeout has passed while the server was silent.
    TimedOut,
    /// A signal handler has run, and no token was taken.
    Signal,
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
                Attempt::TimedOut | Attempt::Signal => {}
            }
        }
    }

    /// Takes a token if there is one, and returns whether there was.
    #[inline]
    pub fn try_wait(&self, semaphore: Handle) -> Result<bool> {
        loop {
            if let (Some(is_taken), _) = self.take(semaphore, None)? {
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
        let attempt = self.take_or_prepare(semaphore, timeout, slept)?;
        let will_sleep = matches!(attempt, Attempt::Empty(_)) && timeout != Some(Duration::ZERO);
        match (slept, will_sleep) {
            (None, true) => self.hints.note_blocked(self.attachment.eid()),
            (Some(_), false) => self.hints.note_unblocked(self.attachment.eid()),
            _ => {}
        }
        Ok(attempt)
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
        loop {
            let posts = hint.posts();
            if must_ask || !hint.is_empty_at(posts) {
                match self.take(semaphore, timeout)? {
                    (Some(true), _) => return Ok(Attempt::Taken),
                    (_, true) => return Ok(Attempt::Signal),
                    (None, false) => return Ok(Attempt::TimedOut),
                    (Some(false), false) => {}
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

    /// Asks the server for a token. Returns whether it gave one, or `None` if the request was given up, and
    /// whether a signal handler has run meanwhile.
    #[inline]
    fn take(&self, semaphore: Handle, timeout: Option<Duration>) -> Result<(Option<bool>, bool)> {
        let (hint, request) =
            (self.hints.of(semaphore), Head::new(Op::TryWait, semaphore, 0).encode());
        self.pool.with(&self.attachment, |pooled| {
            let posts = hint.posts();
            let call = pooled.worker.start_call(SERVER, PLAIN, &request)?;
            let waited = pooled.await_reply(&call, timeout.map(|left| left.max(GRACE)));
            // The server takes no token unless this gets its reply.
            let reply = match waited {
                Waited::Ready => pooled.worker.collect(call),
                Waited::Signal => pooled.worker.collect_timeout(call, GRACE),
                _ => pooled.worker.collect_timeout(call, Duration::ZERO),
            };
            let has_signal = waited == Waited::Signal;
            if let Err(Error::TimedOut) = reply {
                // This waiter may be the one that a post has woken.
                hint.announce_post();
                return Ok((None, has_signal));
            }
            let (status, [left]) = read(reply?)?;
            if left == 0 {
                hint.note_empty(posts);
            }
            Ok((Some(status == Status::Done), has_signal))
        })
    }
}
