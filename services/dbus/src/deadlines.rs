//! The timeouts of a connection's futures.
//!
//! While zbus's runtime has any timer, each of its waits costs one more system call. So a thread
//! keeps the time instead. All futures have one timeout, so they are due in the order in which they
//! began, and under load that thread wakes about once a timeout.

use std::collections::BTreeMap;
use std::sync::Weak;
use std::task::Waker;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::shared::Shared;

/// Names a future that waits. Later ones are greater.
pub(crate) type Ticket = u64;

pub(crate) struct Deadlines {
    pub(crate) timeout: Duration,
    /// When each future began to wait, until its time is up.
    waiting: BTreeMap<Ticket, (Instant, Waker)>,
    last_ticket: Ticket,
    /// What that was when the timekeeper last found nobody waiting.
    seen_ticket: Ticket,
    timekeeper: Option<Thread>,
    /// Whether the timekeeper sleeps with no timeout.
    is_idle: bool,
}

/// Runs until the connection is dropped.
pub(crate) fn keep_time(shared: &Weak<Shared>) {
    let mut due = Vec::new();
    while let Some(left) = shared.upgrade().map(|shared| shared.lock().deadlines.expire(&mut due)) {
        // Outside the lock: an executor may drop the future at once, and that takes the lock.
        due.drain(..).for_each(Waker::wake);
        left.map_or_else(thread::park, thread::park_timeout);
    }
}

impl Deadlines {
    pub(crate) fn new(timeout: Duration) -> Self {
        Deadlines {
            timeout,
            waiting: BTreeMap::new(),
            last_ticket: 0,
            seen_ticket: 0,
            timekeeper: None,
            is_idle: false,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(crate) fn begin(&mut self, waker: &Waker) -> Ticket {
        self.last_ticket += 1;
        self.waiting.insert(self.last_ticket, (Instant::now(), waker.clone()));
        if std::mem::take(&mut self.is_idle) {
            self.timekeeper.iter().for_each(Thread::unpark);
        }
        self.last_ticket
    }

    /// Says whether the future has time left, and if so has `waker` woken when it is up.
    pub(crate) fn renew(&mut self, ticket: Ticket, waker: &Waker) -> bool {
        self.waiting.get_mut(&ticket).map(|(_, old)| old.clone_from(waker)).is_some()
    }

    pub(crate) fn end(&mut self, ticket: Ticket) {
        self.waiting.remove(&ticket);
    }

    /// Moves to `due` the wakers of the futures whose time is up, and gives the time that the next has left.
    fn expire(&mut self, due: &mut Vec<Waker>) -> Option<Duration> {
        self.timekeeper.get_or_insert_with(thread::current);
        while let Some(first) = self.waiting.first_entry() {
            match self.timeout.checked_sub(first.get().0.elapsed()) {
                None => due.push(first.remove().1),
                left => return left,
            }
        }
        // Quick calls may all have ended before this thread looks, so it rests only after a quiet timeout.
        self.is_idle =
            std::mem::replace(&mut self.seen_ticket, self.last_ticket) == self.last_ticket;
        (!self.is_idle).then_some(self.timeout)
    }
}

impl Drop for Deadlines {
    fn drop(&mut self) {
        self.timekeeper.iter().for_each(Thread::unpark);
    }
}
