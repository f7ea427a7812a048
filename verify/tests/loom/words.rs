//! The region as loom's atomics, and the platform on loom's threads.
//!
//! loom is slow for each atomic and each step. So the words are plain numbers while a model sets
//! up or audits, and atomics only while its threads race.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, SeqCst};
use std::time::Duration;

use loom::sync::atomic::{fence, AtomicU64};
use loom::sync::{Condvar, Mutex};

use crate::layout::header::CLIENTS_USED;
use crate::layout::WorkerIndex;
use crate::memory::Memory;
use crate::platform::{Cpu, Platform, Reports, Sealing};
use crate::raw::Update;
use crate::types::Offset;
use crate::wake::FutexWord;

/// The words that a race may touch beyond those that are not zero when it starts.
const SPARE: usize = 64;
/// The same for a race with an eviction, which visits every domain.
const SPARE_WITH_CLIENTS: usize = 160;

#[derive(Default)]
struct Words {
    /// The last value written to each word.
    plain: BTreeMap<Offset, u64>,
    racing: Option<Racing>,
}

/// loom remembers only the last access to an atomic, so a thread's own load hides another's from
/// its compare-and-swap, and schedules go unexplored. Each access therefore first writes `turn`,
/// which makes it depend on all others and orders nothing.
struct Word {
    value: AtomicU64,
    turn: AtomicU64,
}

impl Deref for Word {
    type Target = AtomicU64;

    fn deref(&self) -> &AtomicU64 {
        self.turn.fetch_add(1, Ordering::Relaxed);
        &self.value
    }
}

/// loom takes the making of an atomic for a write, so all are made before the threads start.
struct Racing {
    used: BTreeMap<Offset, Rc<Word>>,
    zeros: Vec<Rc<Word>>,
}

// loom runs all threads of a model on the thread that started it.
thread_local! {
    static WORDS: RefCell<Words> = RefCell::default();
}

pub(crate) fn reset() {
    WORDS.take();
}

/// Runs `race` with every word an atomic.
pub(crate) fn racing<T>(race: impl FnOnce() -> T) -> T {
    let atomic = |value| Rc::new(Word { value: AtomicU64::new(value), turn: AtomicU64::new(0) });
    let spare = if get(CLIENTS_USED) == 0 { SPARE } else { SPARE_WITH_CLIENTS };
    WORDS.with_borrow_mut(|words| {
        let set = words.plain.iter().filter(|(_, &value)| value != 0);
        let used = set.map(|(&at, &value)| (at, atomic(value))).collect();
        words.racing = Some(Racing { used, zeros: (0..spare).map(|_| atomic(0)).collect() });
    });
    let result = race();
    WORDS.with_borrow_mut(|words| words.racing = None);
    result
}

fn atomic(at: Offset) -> Option<Rc<Word>> {
    WORDS.with_borrow_mut(|words| {
        let Racing { used, zeros } = words.racing.as_mut()?;
        Some(used.entry(at).or_insert_with(|| zeros.pop().expect("raise SPARE")).clone())
    })
}

fn get(at: Offset) -> u64 {
    WORDS.with_borrow(|words| words.plain.get(&at).copied().unwrap_or(0))
}

fn set(at: Offset, value: u64) {
    WORDS.with_borrow_mut(|words| words.plain.insert(at, value));
}

// loom treats a `SeqCst` access as acquire-release, and only a fence as `SeqCst`.
pub(crate) fn fenced_read<T>(order: Ordering, read: impl FnOnce() -> T) -> T {
    if order == SeqCst {
        fence(SeqCst);
    }
    read()
}

pub(crate) fn fenced_write<T>(order: Ordering, write: impl FnOnce() -> T) -> T {
    let result = write();
    if order == SeqCst {
        fence(SeqCst);
    }
    result
}

pub(crate) fn load(at: Offset, order: Ordering) -> u64 {
    atomic(at).map_or_else(|| get(at), |word| fenced_read(order, || word.load(order)))
}

pub(crate) fn store(at: Offset, value: u64, order: Ordering) {
    if let Some(word) = atomic(at) {
        fenced_write(order, || word.store(value, order));
    }
    set(at, value);
}

pub(crate) fn compare_exchange(
    at: Offset,
    old: u64,
    new: u64,
    success: Ordering,
    failure: Ordering,
) -> Result<u64, u64> {
    let result = match atomic(at) {
        Some(word) => fenced_write(success, || word.compare_exchange(old, new, success, failure)),
        None if get(at) == old => Ok(old),
        None => Err(get(at)),
    };
    result.inspect(|_| set(at, new))
}

pub(crate) fn update(at: Offset, update: Update, order: Ordering) -> u64 {
    let old = atomic(at).map_or_else(
        || get(at),
        |word| {
            fenced_write(order, || match update {
                Update::Swap(value) => word.swap(value, order),
                Update::Add(value) => word.fetch_add(value, order),
                Update::Or(value) => word.fetch_or(value, order),
                Update::And(value) => word.fetch_and(value, order),
            })
        },
    );
    set(at, update.apply(old));
    old
}

/// A futex for each worker, with no timeout.
#[derive(Default)]
pub(crate) struct Host([(Mutex<()>, Condvar); 4]);

impl Platform for Host {
    fn sleep(&self, index: WorkerIndex, nap: Option<Duration>) -> Cpu {
        // No model has a timeout, so this is a standby, or a caller whose reply is half written.
        if nap.is_some() {
            loom::thread::yield_now();
            return Cpu::Spare;
        }
        let (futex_word, (lock, woken)) =
            (FutexWord::new(&Memory, index), &self.0[index.0 as usize]);
        if futex_word.park() {
            let guard = lock.lock().unwrap();
            if !futex_word.is_woken() {
                drop(woken.wait(guard));
            }
        }
        Cpu::Spare
    }

    fn wake(&self, index: WorkerIndex) {
        let (lock, woken) = &self.0[index.0 as usize];
        let _guard = lock.lock().unwrap();
        woken.notify_one();
    }

    /// Each reading is a second later, so a standby finds the others slow, and a last worker gives up.
    fn now(&self) -> Duration {
        static SECONDS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        Duration::from_secs(SECONDS.fetch_add(1, std::sync::atomic::Ordering::Relaxed))
    }

    fn yield_now(&self) {
        loom::thread::yield_now();
    }

    fn fill_random(&self, _: &mut [u8]) -> bool {
        unreachable!("no model draws random bytes")
    }

    fn reports(&self) -> Option<&dyn Reports> {
        None
    }

    fn sealing(&self) -> Option<&dyn Sealing> {
        None
    }
}
