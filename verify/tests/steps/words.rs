//! The region as plain words, with hooks that freeze a call, kill it, or replace what it reads.

use std::cell::{Cell, RefCell};
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::layout::header::ALIVE;
use crate::layout::WorkerIndex;
use crate::platform::{Cpu, Platform, Reports, Sealing};
use crate::raw::{Memory, Update, WORDS};
use crate::types::Offset;
use crate::wake::FutexWord;

/// Gets a word's offset and its true value, and returns what the runtime reads.
pub(crate) type Liar = Box<dyn FnMut(Offset, u64) -> u64>;
type Meanwhile = Box<dyn FnOnce()>;

thread_local! {
    static MEMORY: RefCell<Vec<u64>> = RefCell::new(vec![0; WORDS + 1]);
    static WRITTEN: RefCell<Vec<Offset>> = const { RefCell::new(Vec::new()) };
    static ACCESSES: Cell<usize> = const { Cell::new(0) };
    /// The count of accesses at which to freeze, and what happens then.
    static FREEZE: RefCell<Option<(usize, Meanwhile)>> = const { RefCell::new(None) };
    /// The count of accesses at which to die.
    static DEATH: Cell<Option<usize>> = const { Cell::new(None) };
    static LIAR: RefCell<Option<Liar>> = const { RefCell::new(None) };
    static WHILE_ASLEEP: RefCell<Option<Meanwhile>> = const { RefCell::new(None) };
    /// The workers that are in the kernel.
    static PARKED: RefCell<Vec<WorkerIndex>> = const { RefCell::new(Vec::new()) };
    static CLOCK: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn reset() {
    MEMORY.with_borrow_mut(|memory| WRITTEN.take().into_iter().for_each(|at| memory[at.0] = 0));
    set_liar(None);
    PARKED.take();
}

pub(crate) fn set_liar(liar: Option<Liar>) {
    LIAR.set(liar);
}

/// Returns the number of accesses that this thread has made.
pub(crate) fn accesses() -> usize {
    ACCESSES.get()
}

/// Runs `call`, and freezes it before its access number `step` for as long as `meanwhile` runs.
/// Returns whether it got that far.
pub(crate) fn freeze_at(
    step: usize,
    call: impl FnOnce(),
    meanwhile: impl FnOnce() + 'static,
) -> bool {
    freeze_after(step, meanwhile);
    call();
    FREEZE.take().is_none()
}

/// At the end of a `meanwhile`, freezes the same call again, `steps` accesses later.
pub(crate) fn freeze_after(steps: usize, meanwhile: impl FnOnce() + 'static) {
    FREEZE.set(Some((accesses() + steps, Box::new(meanwhile))));
}

/// Like `freeze_at`, and returns the result of `meanwhile` if that ran.
pub(crate) fn during<T: 'static>(
    step: usize,
    call: impl FnOnce(),
    meanwhile: impl FnOnce() -> T + 'static,
) -> Option<T> {
    let (done, result) = std::sync::mpsc::channel();
    freeze_at(step, call, move || done.send(meanwhile()).unwrap());
    result.try_recv().ok()
}

/// Unwinds the stack of a thread that was killed.
struct Killed;

/// As in a forked child, every drop from now on leaves the region alone.
fn die() {
    set_liar(Some(Box::new(|at, _| {
        assert_eq!(at, ALIVE, "a dead process goes on");
        0
    })));
}

/// Within `kill_at`, moves the kill to `steps` accesses from now.
pub(crate) fn die_after(steps: usize) {
    DEATH.set(Some(accesses().saturating_add(steps)));
}

/// Runs `call` on a process's `state`, and kills that process before its access number `step`, or
/// else after the call. Returns the result of a call that returned.
pub(crate) fn kill_at<S, T>(
    step: usize,
    mut state: S,
    call: impl FnOnce(&mut S) -> T,
) -> Option<T> {
    die_after(step);
    let result = catch_unwind(AssertUnwindSafe(|| call(&mut state)));
    DEATH.set(None);
    die();
    drop(state);
    set_liar(None);
    result.map_err(|panic| panic.downcast::<Killed>().map_err(|other| resume_unwind(other))).ok()
}

/// Leaves the thread of a worker in the kernel, where only a system call reaches it.
pub(crate) fn park(index: WorkerIndex) {
    assert!(FutexWord::new(&Memory, index).park());
    PARKED.with_borrow_mut(|parked| parked.push(index));
}

pub(crate) fn is_parked(index: WorkerIndex) -> bool {
    PARKED.with_borrow(|parked| parked.contains(&index))
}

/// Runs `meanwhile` during the next sleep of a worker that has not been woken already.
pub(crate) fn while_asleep(meanwhile: impl FnOnce() + 'static) {
    WHILE_ASLEEP.set(Some(Box::new(meanwhile)));
}

fn step() {
    let now = ACCESSES.replace(accesses() + 1);
    if DEATH.get() == Some(now) {
        die();
        resume_unwind(Box::new(Killed));
    }
    if let Some((_, meanwhile)) =
        FREEZE.with_borrow_mut(|freeze| freeze.take_if(|(at, _)| *at == now))
    {
        meanwhile();
    }
}

/// Returns the true value of a word.
pub(crate) fn peek(at: Offset) -> u64 {
    MEMORY.with_borrow(|memory| memory[at.0])
}

pub(crate) fn poke(at: Offset, value: u64) {
    if MEMORY.with_borrow_mut(|memory| std::mem::replace(&mut memory[at.0], value)) == 0 {
        WRITTEN.with_borrow_mut(|written| written.push(at));
    }
}

pub(crate) fn load(at: Offset, _: Ordering) -> u64 {
    step();
    LIAR.with_borrow_mut(|liar| liar.as_mut().map_or(peek(at), |liar| liar(at, peek(at))))
}

pub(crate) fn store(at: Offset, value: u64, _: Ordering) {
    step();
    poke(at, value);
}

pub(crate) fn compare_exchange(
    at: Offset,
    old: u64,
    new: u64,
    order: Ordering,
    _: Ordering,
) -> Result<u64, u64> {
    let found = load(at, order);
    (found == old).then(|| poke(at, new)).map(|()| old).ok_or(found)
}

pub(crate) fn update(at: Offset, update: Update, order: Ordering) -> u64 {
    let old = load(at, order);
    poke(at, update.apply(old));
    old
}

/// Sleeps end at once, and each reading of the clock finds it a millisecond later.
#[derive(Default)]
pub(crate) struct Host(());

impl Platform for Host {
    fn sleep(&self, index: WorkerIndex, _: Option<Duration>) -> Cpu {
        if !FutexWord::new(&Memory, index).is_woken() {
            WHILE_ASLEEP.take().into_iter().for_each(|meanwhile| meanwhile());
        }
        Cpu::Spare
    }

    fn wake(&self, index: WorkerIndex) {
        step();
        PARKED.with_borrow_mut(|parked| parked.retain(|&other| other != index));
    }

    fn now(&self) -> Duration {
        Duration::from_millis(CLOCK.replace(CLOCK.get() + 1))
    }

    fn yield_now(&self) {
        panic!("a call waits for a frozen thread");
    }

    fn fill_random(&self, _: &mut [u8]) -> bool {
        unreachable!("no test here draws random bytes")
    }

    fn reports(&self) -> Option<&dyn Reports> {
        None
    }

    fn sealing(&self) -> Option<&dyn Sealing> {
        None
    }
}
