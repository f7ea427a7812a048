//! A platform for one thread. Its clock is made up, and it can write to the region in mid-call.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastsgx_common::internal::{Cpu, Platform, Reports, Sealing, WorkerIndex};

use super::pages::Pages;
use super::poke::{self, Poke};
use super::processor::{Image, Processor};

/// What every domain of this platform reports itself as.
pub const IMAGE: Image = Image::new(1);

/// Far more readings of the clock, and sleeps, than the longest timeout of the harness needs.
const MOST_WAITS: u32 = 1000;
const TICK: Duration = Duration::from_micros(20);
/// After this many, a tick is a second: as long as a reply waits for a buffer.
const SHORT_TICKS: u32 = 8;
/// A call with no timeout sleeps briefly while deferred frames find no room, and never reads the clock.
const MOST_NAPS: u32 = 4;

#[derive(Default)]
struct State {
    now: Duration,
    waits: u32,
    /// The sleeps of this call since it last read the clock.
    naps: u32,
    pending: Poke,
    /// What undoes the stop of a worker that would have slept for ever.
    resumption: Poke,
}

pub struct Host {
    pub pages: Arc<Pages>,
    state: Mutex<State>,
    processor: Processor,
}

impl Host {
    pub fn new(pages: Arc<Pages>) -> Arc<Self> {
        Arc::new(Host { pages, state: Mutex::default(), processor: Processor::new(Some(IMAGE), 0) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Keeps a write for the next time that a worker sleeps, wakes another or is in a batch.
    pub fn postpone(&self, poke: Poke) {
        self.state().pending.extend(poke);
    }

    /// Makes the writes that were postponed.
    pub fn strike(&self) {
        poke::apply(&self.pages, &std::mem::take(&mut self.state().pending));
    }

    /// Lets the worker that was stopped in a sleep with no timeout run again.
    pub fn resume(&self) {
        self.state().naps = 0;
        poke::apply(&self.pages, &std::mem::take(&mut self.state().resumption));
    }

    /// The sleeps and readings of the clock since this was last asked.
    pub fn take_waits(&self) -> u32 {
        std::mem::take(&mut self.state().waits)
    }

    fn tick(&self) -> Duration {
        let mut state = self.state();
        state.waits += 1;
        assert!(state.waits < MOST_WAITS, "a call waits on, long after its timeout");
        let tick = if state.waits <= SHORT_TICKS { TICK } else { Duration::from_secs(1) };
        state.now += tick;
        state.now
    }
}

impl Platform for Host {
    fn sleep(&self, worker_index: WorkerIndex, timeout: Option<Duration>) -> Cpu {
        self.tick();
        self.strike();
        self.state().naps += 1;
        if timeout.is_none() || self.state().naps > MOST_NAPS {
            let running = crate::map::WORKER_STATES + worker_index.0 as usize;
            self.state().resumption.push((running, self.pages.get(running)));
            self.pages.set(running, 0);
        }
        [Cpu::Crowded, Cpu::Spare][worker_index.0 as usize % 2]
    }

    fn wake(&self, _: WorkerIndex) {
        self.strike();
    }

    fn now(&self) -> Duration {
        self.state().naps = 0;
        self.tick()
    }

    fn yield_now(&self) {
        panic!("the only thread waits for a lock");
    }

    fn fill_random(&self, bytes: &mut [u8]) -> bool {
        self.processor.fill_random(bytes)
    }

    fn reports(&self) -> Option<&dyn Reports> {
        self.processor.reports()
    }

    fn sealing(&self) -> Option<&dyn Sealing> {
        None
    }
}
