//! Frames that are sent later: by a drop, which has no worker, or when their destination is full.
//!
//! Any worker of the domain sends them when it waits, ends, or sends or receives a frame. Frames
//! with one envelope keep their order, also with those that are sent directly.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

use super::wait::Patience;
use super::Worker;
use crate::domain::Domain;
use crate::frame::Envelope;
use crate::sync::Lock;
use crate::Error;

/// Why a frame is sent, which says how many may wait before it.
#[derive(Clone, Copy)]
pub(crate) enum Urgency {
    /// It answers a stranger. Junk must not crowd out the others.
    Courtesy = 128,
    /// It is of an inbox that this domain has opened.
    Duty = 4096,
}

#[derive(Default)]
pub(crate) struct Parting {
    /// Whether there are any. The lock orders it, and whoever left a frame sees its own store.
    is_due: AtomicBool,
    frames: Lock<Vec<(Envelope, Vec<u8>)>>,
}

impl Domain {
    pub(crate) fn leave(&self, envelope: Envelope, bytes: Vec<u8>, urgency: Urgency) {
        let mut frames = self.lock(&self.parting.frames);
        if frames.len() < urgency as usize && frames.try_reserve(1).is_ok() {
            frames.push((envelope, bytes));
            self.parting.is_due.store(true, Relaxed);
        }
    }
}

impl Worker {
    /// Answers a stranger now or later, and never waits. It gives up if too many frames wait.
    ///
    /// Its only error is [`Error::Corrupt`]. That may have taken a whole bound of retries, so a loop
    /// must end on it.
    #[doc(hidden)]
    pub fn answer_frame(&mut self, envelope: Envelope, bytes: Vec<u8>) -> Result<(), Error> {
        match self.send_frame(envelope, &bytes, Duration::ZERO) {
            Err(Error::TimedOut) => self.domain.leave(envelope, bytes, Urgency::Courtesy),
            Err(error @ Error::Corrupt { .. }) => return Err(error),
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn has_parting(&self) -> bool {
        self.domain.parting.is_due.load(Relaxed)
    }

    /// Sends those that find room.
    #[inline(always)]
    pub(super) fn send_parting(&mut self) {
        if self.has_parting() {
            self.send_parting_now();
        }
    }

    #[cold]
    fn send_parting_now(&mut self) {
        let domain = alloc::sync::Arc::clone(&self.domain);
        if domain.region.check_process().is_err() {
            return;
        }
        // Held throughout, so that no other worker overtakes a frame. No push here waits.
        let mut frames = domain.lock(&domain.parting.frames);
        // One bit for each destination that was full. Two that share a bit only wait longer.
        let (mut full, mut is_corrupt) = ([0_u64; 16], false);
        frames.retain(|(envelope, bytes)| {
            let (word, bit) =
                (&mut full[envelope.to.0 as usize / 64 % 16], 1 << (envelope.to.0 % 64));
            if *word & bit == 0 && !is_corrupt {
                let pushed = self.push_frame(*envelope, bytes, Patience::None);
                // Each further frame could take a whole bound of retries too, so they are given up.
                is_corrupt = matches!(pushed, Err(Error::Corrupt { .. }));
                *word |= if pushed == Err(Error::Full) { bit } else { 0 };
            }
            *word & bit != 0 && !is_corrupt
        });
        domain.parting.is_due.store(!frames.is_empty(), Relaxed);
    }

    /// Sends those that find room, and waits until none with this envelope is left.
    #[cold]
    pub(super) fn send_parting_before(
        &mut self,
        envelope: Envelope,
        patience: Patience,
    ) -> Result<(), Error> {
        self.domain.region.check_process()?;
        let goal = self.room_in(envelope.to)?;
        self.wait(goal, &mut { patience }, |worker, _| {
            worker.send_parting_now();
            let frames = worker.domain.lock(&worker.domain.parting.frames);
            Ok(frames.iter().all(|(left, _)| *left != envelope).then_some(()))
        })
    }
}
