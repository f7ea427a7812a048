//! A platform for workers that never block.

use std::time::Duration;

use fastsgx_common::internal::{Cpu, Platform, Reports, Sealing, WorkerIndex};

/// It does not sleep, its clock stands still, and it has no random bytes.
#[derive(Debug)]
pub struct NoExits;

impl Platform for NoExits {
    fn sleep(&self, _: WorkerIndex, _: Option<Duration>) -> Cpu {
        Cpu::Spare
    }

    fn wake(&self, _: WorkerIndex) {}

    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn yield_now(&self) {}

    fn fill_random(&self, _: &mut [u8]) -> bool {
        false
    }

    fn reports(&self) -> Option<&dyn Reports> {
        None
    }

    fn sealing(&self) -> Option<&dyn Sealing> {
        None
    }
}
