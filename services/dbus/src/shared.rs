//! What a connection's handles share, and how they wait.

use std::future::{poll_fn, Future};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Poll, Waker};
use std::thread;

use zruntime::sync::EventListener;
use zruntime::Task;

use crate::link::{Link, Phase};
use crate::state::{Limits, Pending, State};
use crate::{Body, Error};

pub(crate) struct Shared {
    pub(crate) name: Arc<str>,
    pub(crate) limits: Limits,
    pub(crate) state: Mutex<State>,
    /// Dropping it ends the task.
    pub(crate) dispatcher: std::sync::OnceLock<Task<(), zruntime::Shared>>,
}

/// A result, or what to wait for before the next attempt.
pub(crate) enum Attempt<T> {
    Done(Result<T, Error>),
    After(EventListener),
}

/// Undoes something to the state when a future ends or is dropped.
struct Undo<'a, F: FnMut(&mut State)>(&'a Shared, F);

impl<F: FnMut(&mut State)> Drop for Undo<'_, F> {
    fn drop(&mut self) {
        self.1(&mut self.0.lock());
    }
}

/// Wakes the futures whose time is up, until the connection is dropped.
pub(crate) fn run_timers(shared: &Weak<Shared>) {
    let mut due = Vec::new();
    while let Some(left) = shared.upgrade().map(|shared| shared.lock().deadlines.expire(&mut due)) {
        // Outside the lock: an executor may drop the future at once, and that takes the lock.
        due.drain(..).for_each(Waker::wake);
        left.map_or_else(thread::park, thread::park_timeout);
    }
}

impl Shared {
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn until<T>(
        &self,
        mut attempt: impl FnMut(&mut State) -> Attempt<T>,
    ) -> Result<T, Error> {
        loop {
            let attempt = attempt(&mut self.lock());
            match attempt {
                Attempt::Done(result) => return result,
                Attempt::After(event) => event.await,
            }
        }
    }

    /// Awaits something that needs the bus to be read, for the connection's timeout at most.
    pub(crate) async fn in_time<T>(
        &self,
        future: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let (mut future, mut waiting) = (pin!(future), None);
        poll_fn(|context| {
            let poll = future.as_mut().poll(context);
            if poll.is_ready() {
                return poll;
            }
            let mut state = self.lock();
            let Some((id, _)) = &waiting else {
                if state.is_inbox_full() {
                    state.outbox.dispatcher.wake_by_ref();
                }
                let id = state.deadlines.begin(context.waker());
                waiting = Some((id, Undo(self, move |state: &mut State| state.deadlines.end(id))));
                return Poll::Pending;
            };
            match state.deadlines.renew(*id, context.waker()) {
                true => Poll::Pending,
                false => Poll::Ready(Err(Error::TimedOut(state.deadlines.timeout))),
            }
        })
        .await
    }

    /// Runs `act` once the channel is open and the socket has taken all earlier messages.
    pub(crate) async fn when_ready<T>(
        &self,
        link: &Link,
        mut act: impl FnMut(&mut State) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.until(|state| match link.phase() {
            Phase::Ended(error) => Attempt::Done(Err(error)),
            Phase::Handshake => Attempt::After(link.next_change()),
            Phase::Open if state.outbox.unwritten() != 0 => {
                Attempt::After(state.outbox.progress.listen())
            }
            Phase::Open => Attempt::Done(act(state)),
        })
        .await
    }

    /// Waits until the socket has taken all that is queued now.
    pub(crate) async fn flush(&self) -> Result<(), Error> {
        let mut goal = None;
        self.until(|state| match &state.failure {
            _ if state.outbox.written >= *goal.get_or_insert(state.outbox.queued) => {
                Attempt::Done(Ok(()))
            }
            Some(error) => Attempt::Done(Err(error.clone())),
            None => Attempt::After(state.outbox.progress.listen()),
        })
        .await
    }

    /// Forgets the call with this serial when it is dropped.
    pub(crate) fn call_guard(&self, serial: u32) -> impl Drop + '_ {
        Undo(self, move |state: &mut State| drop(state.calls.remove(&serial)))
    }

    /// Waits for the answer to a call that was [expected](State::expect).
    pub(crate) async fn answer(&self, serial: u32) -> Result<Body, Error> {
        self.until(|state| {
            let call = state.calls.get_mut(&serial).expect("only its guard removes a call");
            call.result
                .clone()
                .map_or_else(|| Attempt::After(call.answered.listen()), Attempt::Done)
        })
        .await
    }
}

impl State {
    pub(crate) fn expect(&mut self, link: Option<&Arc<Link>>, serial: u32) {
        if self.is_inbox_full() {
            self.outbox.dispatcher.wake_by_ref();
        }
        self.calls.insert(
            serial,
            Pending { link: link.cloned(), result: None, answered: Default::default() },
        );
    }
}
