//! The thread that waits on a worker's futex word and wakes async tasks.
//!
//! A task does what a blocking worker does: it tries, registers the worker as a sleeper, and tries
//! again. Then it stores its waker here. The thread only signals when to retry, so a dropped future
//! has consumed nothing. Wakers run the executor's code, so none is woken or dropped under the
//! lock.
//!
//! A wake-up does not say which call has ended. Among many calls the thread therefore looks at the
//! recent ones first, and if one of those has ended, it puts off the others for a moment.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fastsgx_common::internal::{Interest, WakeHandle};

use crate::{Call, Error, HostError, Worker};

/// Identifies a pending future. Lower keys are woken first.
type Key = u64;

/// Up to this many calls are all looked at after each wake-up.
const FEW_CALLS: usize = 64;
/// The longest that a look at the older calls is put off. A call stays recent for at least this long.
const PERIOD: Duration = Duration::from_millis(10);

struct State {
    worker: Worker,
    /// The sends and receives that wait, for each set of sleepers that the worker is in.
    watches: Vec<(Interest, BTreeMap<Key, Waker>)>,
    /// A call that is ready has no waker any more.
    calls: BTreeMap<Key, (Call, Option<Waker>)>,
    next_key: Key,
    /// The keys at the start of the last period and of this one. Calls after the first are recent.
    period_keys: [Key; 2],
    period_start: Instant,
    is_closed: bool,
}

impl State {
    fn watch(&mut self, interest: Interest, key: Key, waker: Waker) {
        self.worker.watch(interest);
        match self.watches.iter_mut().find(|(watched, _)| *watched == interest) {
            Some((_, wakers)) => wakers.extend([(key, waker)]),
            None => self.watches.push((interest, [(key, waker)].into())),
        }
    }

    fn unwatch(&mut self, key: Key) -> Option<Waker> {
        let position = self.watches.iter().position(|(_, wakers)| wakers.contains_key(&key))?;
        let waker = self.watches[position].1.remove(&key);
        if self.watches[position].1.is_empty() {
            self.worker.unwatch(self.watches.swap_remove(position).0);
        }
        waker
    }

    /// Removes and returns the wakers of the calls among `keys` that are ready.
    fn take_ready(&mut self, keys: impl RangeBounds<Key>) -> Vec<Waker> {
        let calls = self.calls.range_mut(keys).map(|(_, entry)| entry);
        let ready = calls.filter(|(call, waker)| waker.is_some() && self.worker.watch_call(call));
        ready.filter_map(|(_, waker)| waker.take()).collect()
    }

    /// Removes and returns the wakers of the tasks that should retry after a wake-up. If it has put
    /// off some calls, it also returns when to come back.
    fn take_due(&mut self) -> (Vec<Waker>, Option<Duration>) {
        let [old, current] = self.period_keys;
        let (mut due, now) = (self.take_ready(old + 1..), Instant::now());
        let left = PERIOD.checked_sub(now - self.period_start);
        if left.is_none() {
            (self.period_keys, self.period_start) = ([current, self.next_key], now);
        }
        let put_off = left.filter(|_| !due.is_empty() && self.calls.len() > FEW_CALLS);
        if put_off.is_none() {
            due.splice(..0, self.take_ready(..=old));
        }
        for (interest, wakers) in self.watches.drain(..) {
            self.worker.unwatch(interest);
            due.extend(wakers.into_values());
        }
        (due, put_off)
    }
}

struct Shared {
    state: Mutex<State>,
    wake_handle: WakeHandle,
}

impl Shared {
    fn lock(&self) -> Result<MutexGuard<'_, State>, Error> {
        if self.wake_handle.is_forked() {
            return Err(Error::Forked);
        }
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn listen(&self) {
        let mut longest = None;
        loop {
            self.wake_handle.wait(longest);
            let Some(mut state) = self.lock().ok().filter(|state| !state.is_closed) else { return };
            let due;
            (due, longest) = state.take_due();
            drop(state);
            due.into_iter().for_each(Waker::wake);
        }
    }
}

/// A future's entry in the state, which is removed when the future is dropped.
struct Entry<'a> {
    shared: &'a Shared,
    /// `None` until it has had to wait.
    key: Option<Key>,
}

impl Entry<'_> {
    fn key(&mut self, state: &mut State) -> Key {
        *self.key.get_or_insert_with(|| {
            state.next_key += 1;
            state.next_key
        })
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let remove = |key| {
            self.shared.lock().ok().map(|mut state| (state.unwatch(key), state.calls.remove(&key)))
        };
        drop(self.key.and_then(remove));
    }
}

pub(super) struct Reactor {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Reactor {
    pub(super) fn start(worker: Worker) -> Result<Self, HostError> {
        let wake_handle = worker.wake_handle();
        let state = State {
            worker,
            watches: Vec::new(),
            calls: BTreeMap::new(),
            next_key: 0,
            period_keys: [0; 2],
            period_start: Instant::now(),
            is_closed: false,
        };
        let shared = Arc::new(Shared { state: Mutex::new(state), wake_handle });
        let listener = Arc::clone(&shared);
        let thread = crate::sys::spawn("fastsgx-async".into(), move || listener.listen())?;
        Ok(Reactor { shared, thread: Some(thread) })
    }

    /// Repeats `attempt` while it fails with [`Error::Full`]. `interest` returns what to wait for.
    pub(super) async fn retry<T>(
        &self,
        mut attempt: impl FnMut(&mut Worker) -> Result<T, Error>,
        interest: impl Fn(&Worker) -> Interest,
    ) -> Result<T, Error> {
        let mut entry = Entry { shared: &self.shared, key: None };
        let is_full = |outcome: &Result<T, Error>| matches!(outcome, Err(Error::Full));
        poll_fn(|context| {
            // Declared before the guard, and so dropped after it.
            let _old_waker;
            let mut state = self.shared.lock()?;
            let outcome = attempt(&mut state.worker);
            if !is_full(&outcome) {
                return Poll::Ready(outcome);
            }
            let (key, lacking) = (entry.key(&mut state), interest(&state.worker));
            _old_waker = state.unwatch(key);
            state.watch(lacking, key, context.waker().clone());
            let outcome = attempt(&mut state.worker);
            if !is_full(&outcome) {
                return Poll::Ready(outcome);
            }
            if interest(&state.worker) != lacking {
                self.shared.wake_handle.wake();
            }
            Poll::Pending
        })
        .await
    }

    /// Passes `call` to `collect` once collecting it will not block.
    pub(super) async fn when_ready<T>(
        &self,
        call: Call,
        collect: impl Fn(&mut Worker, Call) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (mut entry, mut new) = (Entry { shared: &self.shared, key: None }, Some(call));
        poll_fn(|context| {
            let (call, _old_waker);
            let mut state = self.shared.lock()?;
            let key = entry.key(&mut state);
            let is_ready;
            (is_ready, call, _old_waker) = match new.take() {
                Some(call) => {
                    state.worker.await_briefly(&call);
                    (state.worker.watch_call(&call), call, None)
                }
                None => {
                    let (call, waker) =
                        state.calls.remove(&key).expect("only its future takes a call");
                    (state.worker.watch_call(&call), call, waker)
                }
            };
            if is_ready {
                entry.key = None;
                return Poll::Ready(collect(&mut state.worker, call));
            }
            state.calls.insert(key, (call, Some(context.waker().clone())));
            Poll::Pending
        })
        .await
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        let Ok(mut state) = self.shared.lock() else {
            // The thread is the parent's.
            return mem::forget(self.thread.take());
        };
        state.is_closed = true;
        drop(state);
        self.shared.wake_handle.wake();
        // An executor may drop a task in the very call that wakes it.
        let is_other = |thread: &JoinHandle<()>| thread.thread().id() != thread::current().id();
        if let Some(thread) = self.thread.take().filter(is_other) {
            // Only a waker can have panicked there, and that was reported then.
            let _ = thread.join();
        }
    }
}
