//! Locks, channels and thread-local values, across workers.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Barrier, Condvar, Mutex, OnceLock, RwLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use fastsgx_trusted::{Eid, Mid, Worker};

use crate::WORKERS;

/// An allocator behind a lock, which must not be needed to wait for that lock.
struct Locked(Mutex<()>);

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Locked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let _guard = self.0.lock();
        // SAFETY: the caller vouches for it.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let _guard = self.0.lock();
        // SAFETY: the caller vouches for it.
        unsafe { System.dealloc(block, layout) }
    }
}

#[allow(dead_code)]
#[cfg_attr(fastsgx_enclave = "standalone", global_allocator)]
static ALLOCATOR: Locked = Locked(Mutex::new(()));

crate::cases!(allocations mutex rwlock condvar channels once_lock park timeouts thread_locals uncontended blocked);

const ROUNDS: usize = 20_000;
const MOMENT: Duration = Duration::from_millis(20);

/// Waits for the other workers, and returns a number from zero on that none of them has.
fn meet(worker: &Worker) -> usize {
    let meeting = worker.shared(|| (Barrier::new(WORKERS), AtomicUsize::new(0)));
    let number = meeting.1.fetch_add(1, SeqCst) % WORKERS;
    meeting.0.wait();
    number
}

fn allocations(worker: &mut Worker) {
    meet(worker);
    (0..ROUNDS * 10).for_each(|round| assert_eq!(*std::hint::black_box(Box::new(round)), round));
}

fn mutex(worker: &mut Worker) {
    let count = worker.shared(|| Mutex::new(0));
    meet(worker);
    for round in 0..ROUNDS {
        let mut count = count.lock().unwrap();
        let before = *count;
        if round % 2000 == 0 {
            thread::sleep(Duration::from_micros(300));
        }
        *count = before + 1;
    }
    meet(worker);
    assert_eq!(*count.lock().unwrap(), WORKERS * ROUNDS);
}

fn rwlock(worker: &mut Worker) {
    let pair = worker.shared(|| RwLock::new([0; 2]));
    let reading = pair.read().unwrap();
    meet(worker);
    assert!(pair.try_write().is_err());
    meet(worker);
    drop(reading);
    for _ in 0..ROUNDS / 10 {
        let mut writing = pair.write().unwrap();
        writing[0] += 1;
        thread::yield_now();
        writing[1] += 1;
        drop(writing);
        let [first, second] = *pair.read().unwrap();
        assert_eq!(first, second);
    }
    meet(worker);
    assert_eq!(*pair.read().unwrap(), [WORKERS * ROUNDS / 10; 2]);
}

/// The workers take turns, so one lost wake-up stops them all.
fn condvar(worker: &mut Worker) {
    let (turn, changed) = &*worker.shared(|| (Mutex::new(0), Condvar::new()));
    let number = meet(worker);
    for mine in (number..ROUNDS / 4).step_by(WORKERS) {
        *changed.wait_while(turn.lock().unwrap(), |turn| *turn != mine).unwrap() += 1;
        changed.notify_all();
    }
}

fn channels(worker: &mut Worker) {
    let (sender, receiver) = &*worker.shared(|| {
        let (sender, receiver) = mpsc::sync_channel(2);
        (sender, Mutex::new(receiver))
    });
    match meet(worker) {
        0 => {
            let (receiver, mut next) = (receiver.lock().unwrap(), [0; WORKERS]);
            for (from, round) in receiver.iter().take((WORKERS - 1) * ROUNDS / 10) {
                let next: &mut usize = &mut next[from];
                assert_eq!(round, std::mem::replace(next, round + 1));
            }
        }
        number => (0..ROUNDS / 10).for_each(|round| sender.send((number, round)).unwrap()),
    }
}

fn once_lock(worker: &mut Worker) {
    let (value, runs) = &*worker.shared(|| (OnceLock::new(), AtomicUsize::new(0)));
    meet(worker);
    let init = || {
        thread::sleep(MOMENT);
        runs.fetch_add(1, SeqCst)
    };
    assert_eq!((*value.get_or_init(init), runs.load(SeqCst)), (0, 1));
}

fn park(worker: &mut Worker) {
    let (threads, is_released) =
        &*worker.shared(|| (Mutex::<Vec<Thread>>::default(), OnceLock::<()>::new()));
    threads.lock().unwrap().push(thread::current());
    if meet(worker) == 0 {
        thread::sleep(MOMENT);
        is_released.set(()).unwrap();
        threads.lock().unwrap().iter().for_each(Thread::unpark);
    }
    while is_released.get().is_none() {
        thread::park();
    }
    assert_eq!(
        HashSet::<_>::from_iter(threads.lock().unwrap().iter().map(Thread::id)).len(),
        WORKERS
    );
}

fn timeouts(_: &mut Worker) {
    let (lock, never, (_sender, receiver)) =
        (Mutex::new(()), Condvar::new(), mpsc::channel::<()>());
    let waits: [&dyn Fn(); 3] = [
        &|| thread::sleep(MOMENT),
        &|| {
            assert!(never
                .wait_timeout_while(lock.lock().unwrap(), MOMENT, |()| true)
                .unwrap()
                .1
                .timed_out())
        },
        &|| assert_eq!(receiver.recv_timeout(MOMENT), Err(RecvTimeoutError::Timeout)),
    ];
    for wait in waits {
        let start = Instant::now();
        wait();
        assert!(start.elapsed() >= MOMENT);
    }
    thread::park_timeout(MOMENT);
}

/// Each worker tells the host how many values the workers before it have dropped, and its thread's id.
fn thread_locals(worker: &mut Worker) {
    struct Counted(Arc<AtomicUsize>, bool);
    impl Drop for Counted {
        fn drop(&mut self) {
            self.0.fetch_add(1, SeqCst);
            if self.1 {
                LATE.set(Some(Counted(Arc::clone(&self.0), false)));
            }
        }
    }
    thread_local! {
        static PLAIN: Cell<u64> = const { Cell::new(7) };
        static EARLY: RefCell<Option<Counted>> = const { RefCell::new(None) };
        static LATE: RefCell<Option<Counted>> = const { RefCell::new(None) };
    }
    let dropped = worker.shared(AtomicUsize::default);
    assert_eq!(PLAIN.replace(8), 7);
    assert!(EARLY.replace(Some(Counted(Arc::clone(&dropped), true))).is_none());
    let ids = worker.shared(Mutex::<HashSet<_>>::default);
    assert!(ids.lock().unwrap().insert(thread::current().id()));
    worker.send(Eid::HOST, Mid(0), dropped.load(SeqCst) as u64).unwrap();
}

fn uncontended(worker: &mut Worker) {
    let exits = |worker: &Worker| worker.counters(worker.eid()).unwrap().exits;
    let (before, mutex, rwlock, condvar) =
        (exits(worker), Mutex::new(0), RwLock::new(0), Condvar::new());
    for _ in 0..ROUNDS {
        *std::hint::black_box(&mutex).lock().unwrap() += *rwlock.read().unwrap();
        *std::hint::black_box(&rwlock).write().unwrap() += 1;
        condvar.notify_one();
    }
    assert_eq!(exits(worker), before);
}

/// The first worker holds a lock until the host sends a message, and panics if that is not zero.
fn blocked(worker: &mut Worker) {
    let lock = worker.shared(Mutex::<()>::default);
    let first = lock.try_lock();
    meet(worker);
    match first {
        Ok(_guard) => assert_eq!(worker.recv(None, None).unwrap().value, 0),
        Err(_) => drop(lock.lock()),
    }
}
