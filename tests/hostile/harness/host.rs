//! A platform for one thread. Its clock is made up, and it can write to the region in mid-call.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastsgx_common::internal::{Cpu, Platform, Seat};

use super::pages::Pages;
use super::poke::{self, Poke};

/// Far more readings of the clock, and sleeps, than the longest timeout of the harness needs.
const MOST_WAITS: u32 = 1000;
const TICK: Duration = Duration::from_micros(20);

#[derive(Default)]
struct State {
    now: Duration,
    waits: u32,
    pending: Poke,
}

pub struct Host {
    pub pages: Arc<Pages>,
    state: Mutex<State>,
}

impl Host {
    pub fn new(pages: Arc<Pages>) -> Arc<Self> {
        Arc::new(Host { pages, state: Mutex::default() })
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

    /// The sleeps and readings of the clock since this was last asked.
    pub fn take_waits(&self) -> u32 {
        std::mem::take(&mut self.state().waits)
    }

    fn tick(&self) -> Duration {
        let mut state = self.state();
        state.waits += 1;
        assert!(state.waits < MOST_WAITS, "a call waits on, long after its timeout");
        state.now += TICK;
        state.now
    }
}

impl Platform for Host {
    fn sleep(&self, seat: Seat, _: Option<Duration>) -> Cpu {
        self.tick();
        self.strike();
        [Cpu::Crowded, Cpu::Spare][seat.0 as usize % 2]
    }

    fn wake(&self, _: Seat) {
        self.strike();
    }

    fn now(&self) -> Duration {
        self.tick()
    }

    fn yield_now(&self) {
        panic!("the only thread waits for a lock");
    }
}
