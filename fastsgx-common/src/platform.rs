//! What a domain needs from the operating system. In an enclave, each call is an exit.

use core::time::Duration;

use crate::region::Seat;

/// Whether other threads wanted a sleeper's core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpu {
    /// None did, so spinning costs no one.
    Spare,
    /// Some did, so spinning keeps them waiting.
    Crowded,
}

/// Sleeping, waking and time. The host provides them, so every answer is only a hint.
pub trait Platform: Send + Sync {
    /// Waits until the seat's [`Bell`](crate::sleep::Bell) rings or `timeout` passes. It may
    /// return early.
    fn sleep(&self, seat: Seat, timeout: Option<Duration>) -> Cpu;
    /// Wakes the thread that is parked on the seat's bell.
    fn wake(&self, seat: Seat);
    /// The time since some fixed moment.
    fn now(&self) -> Duration;
    /// Lets another thread have the core.
    fn yield_now(&self);
}
