//! A contender made of two threads, of which the second is parked between turns.
//!
//! A turn goes like this:
//! 1. The leader wakes the follower, and both do an eighth of the work to warm up.
//! 2. The follower spins here, outside the contender's code, while the leader reads the counters.
//! 3. Both do the timed work.
//! 4. The follower parks, and the leader reads the counters again.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;
use std::{hint, thread};

use bench_support::cpus::Pinned;
use bench_support::rounds::{Contender, IdleCounts, Turn};

/// One thread's end of the link between the two threads.
pub trait End {
    /// The totals so far for both ends, if they are counted.
    fn idle_counts(&self) -> IdleCounts {
        IdleCounts::default()
    }
}

/// What the two threads do. Operations are numbered from 1, and no number is used twice.
pub trait Work<E>: Copy + Send + Sync + 'static {
    /// The leader's part. It returns the time that counts.
    fn lead(self, end: &mut E, numbers: Range<u64>) -> Duration;
    fn follow(self, end: &mut E, numbers: Range<u64>);
}

enum Order {
    Play { warm_up: Range<u64>, timed: Range<u64> },
    Leave,
}

#[derive(Clone, Copy)]
enum Stage {
    Starting,
    Warm,
    Timing,
    Parked,
}

#[derive(Default)]
#[repr(align(128))]
struct Baton {
    stage: AtomicU8,
    order: Mutex<Option<Order>>,
    ordered: Condvar,
}

impl Baton {
    fn enter(&self, stage: Stage) {
        // Pairs with the load in `wait_for`.
        self.stage.store(stage as u8, Ordering::Release);
    }

    fn wait_for(&self, stage: Stage) {
        let mut spins = 0_u64;
        // Pairs with the store in `enter`.
        while self.stage.load(Ordering::Acquire) != stage as u8 {
            spins += 1;
            if spins < 10_000 {
                hint::spin_loop();
            } else {
                thread::yield_now();
            }
        }
    }

    fn give(&self, order: Order) {
        self.enter(Stage::Starting);
        *self.order.lock().unwrap() = Some(order);
        self.ordered.notify_one();
    }

    fn park(&self) -> Option<Order> {
        let order = self.order.lock().unwrap();
        self.enter(Stage::Parked);
        self.ordered.wait_while(order, |order| order.is_none()).unwrap().take()
    }
}

/// The second thread's job.
pub struct Follower<W> {
    baton: Arc<Baton>,
    cpu: usize,
    work: W,
}

impl<W> Follower<W> {
    /// Pins the calling thread and follows the leader until the pair is dropped.
    pub fn serve<E>(&self, end: &mut E)
    where
        W: Work<E>,
    {
        let _pinned = Pinned::to(&[self.cpu]);
        while let Some(Order::Play { warm_up, timed }) = self.baton.park() {
            self.work.follow(end, warm_up);
            self.baton.enter(Stage::Warm);
            self.baton.wait_for(Stage::Timing);
            self.work.follow(end, timed);
        }
    }
}

/// The leader's side. The caller pins the thread that plays its turns.
///
/// It is aligned so that the leader's state shares no cache line with its neighbours on the heap.
#[repr(align(128))]
pub struct Pair<E, W> {
    end: E,
    work: W,
    baton: Arc<Baton>,
    next_number: u64,
    join: Option<Box<dyn FnOnce()>>,
}

impl<E: End, W: Work<E>> Pair<E, W> {
    /// `start` has some thread call [`Follower::serve`]. It returns the leader's end, and a way to
    /// wait for that thread to finish.
    pub fn new<J: FnOnce() + 'static>(
        follower_cpu: usize,
        work: W,
        start: impl FnOnce(Follower<W>) -> (E, J),
    ) -> Self {
        let baton = Arc::<Baton>::default();
        let (end, join) = start(Follower { baton: Arc::clone(&baton), cpu: follower_cpu, work });
        baton.wait_for(Stage::Parked);
        Self { end, work, baton, next_number: 1, join: Some(Box::new(join)) }
    }

    /// Follows on a new thread, which makes its own end by calling `other`.
    pub fn on_thread(
        follower_cpu: usize,
        work: W,
        end: E,
        other: impl FnOnce() -> E + Send + 'static,
    ) -> Self {
        Self::new(follower_cpu, work, |follower| {
            let thread = thread::spawn(move || follower.serve(&mut other()));
            (end, || thread.join().expect("the follower panicked"))
        })
    }

    fn take_numbers(&mut self, count: u64) -> Range<u64> {
        self.next_number += count;
        self.next_number - count..self.next_number
    }

    fn play<T>(
        &mut self,
        count: u64,
        lead: impl FnOnce(&mut E, Range<u64>) -> T,
    ) -> (T, IdleCounts) {
        let warm_up = self.take_numbers(count.div_ceil(8));
        let timed = self.take_numbers(count);
        self.baton.give(Order::Play { warm_up: warm_up.clone(), timed: timed.clone() });
        self.work.lead(&mut self.end, warm_up);
        self.baton.wait_for(Stage::Warm);
        let before = self.end.idle_counts();
        self.baton.enter(Stage::Timing);
        let result = lead(&mut self.end, timed);
        self.baton.wait_for(Stage::Parked);
        let after = self.end.idle_counts();
        let idle =
            IdleCounts { sleeps: after.sleeps - before.sleeps, exits: after.exits - before.exits };
        (result, idle)
    }
}

impl<E: End, W: Work<E>> Contender for Pair<E, W> {
    fn turn(&mut self, count: u64) -> Turn {
        let work = self.work;
        let (elapsed, idle) = self.play(count, |end, numbers| work.lead(end, numbers));
        Turn { idle, ..Turn::new(count, elapsed) }
    }

    /// Only for work in which the follower answers each operation.
    fn sample(&mut self, count: u64) -> Vec<Duration> {
        let work = self.work;
        // Filled now, so that its pages do not fault between two samples.
        let mut times = vec![Duration::MAX; count as usize];
        self.play(count, |end, numbers| {
            for (time, number) in times.iter_mut().zip(numbers) {
                *time = work.lead(end, number..number + 1);
            }
        });
        times
    }
}

impl<E, W> Drop for Pair<E, W> {
    fn drop(&mut self) {
        self.baton.give(Order::Leave);
        if let Some(join) = self.join.take() {
            join();
        }
    }
}
