//! Frames that are sent later: by a drop, which has no worker, or when their destination is full.
//!
//! Any worker of the domain sends them when it waits, ends, or sends or receives a frame. Frames
//! with one envelope keep their order, also with those that are sent directly. An attempt to send to
//! a destination that has no room takes the same time, however many frames wait for it.

use alloc::collections::{TryReserveError, VecDeque};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

use super::format::{handshake_limit, Endpoint, Envelope, INLINE_FRAME_LEN};
use crate::domain::Domain;
use crate::queue::{Header, Kind, Load, Slot};
use crate::sync::Lock;
use crate::types::{Eid, Error, Mid};
use crate::wake::Awaited;
use crate::worker::{SleeperSet, Timeout, Worker, LINGER};

/// The most frames for peers with no channel that wait, for all destinations together.
const MAX_ANSWERS: usize = 4096;
/// How many frames for one destination may find no buffer before an attempt ends.
const MAX_MISSES: usize = 4;

/// Why a frame is sent, which says whether it may be given up.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Priority {
    /// It is for a peer that has no channel, so it is dropped if too many such frames wait.
    BestEffort,
    /// It is of an inbox that this domain has opened. The inbox's owner bounds their number.
    Required,
}

/// The frames with one envelope, oldest first. There is at least one.
struct Stream {
    envelope: Envelope,
    frames: VecDeque<(Vec<u8>, Priority)>,
}

/// The frames for one destination, and their totals.
#[derive(Default)]
struct Outbox {
    streams: VecDeque<Stream>,
    frames: usize,
    bytes: usize,
    answers: usize,
    /// Whether an ending worker has waited for it since a frame last left.
    has_lingered: bool,
}

impl Outbox {
    fn push(
        &mut self,
        envelope: Envelope,
        bytes: Vec<u8>,
        priority: Priority,
    ) -> Result<(), TryReserveError> {
        let len = bytes.len();
        if let Some(stream) = self.streams.iter_mut().find(|stream| stream.envelope == envelope) {
            // An empty frame says nothing that the one before it has not said.
            if len == 0 && stream.frames.back().is_some_and(|(last, _)| last.is_empty()) {
                return Ok(());
            }
            stream.frames.try_reserve(1)?;
            stream.frames.push_back((bytes, priority));
        } else {
            let mut frames = VecDeque::new();
            frames.try_reserve_exact(1)?;
            self.streams.try_reserve(1)?;
            frames.push_back((bytes, priority));
            self.streams.push_back(Stream { envelope, frames });
        }
        self.frames += 1;
        self.bytes += len;
        self.answers += usize::from(priority == Priority::BestEffort);
        Ok(())
    }

    /// Removes the first frame of the first stream.
    fn pop(&mut self) {
        let Some(stream) = self.streams.front_mut() else { return };
        let Some((bytes, priority)) = stream.frames.pop_front() else { return };
        if stream.frames.is_empty() {
            self.streams.pop_front();
        }
        self.has_lingered = false;
        self.frames -= 1;
        self.bytes -= bytes.len();
        self.answers -= usize::from(priority == Priority::BestEffort);
    }
}

#[derive(Default)]
pub(crate) struct DeferredFrames {
    /// Whether there are any. The lock orders it, and whoever deferred a frame sees its own store.
    is_due: AtomicBool,
    outboxes: Lock<Vec<(Eid, Outbox)>>,
}

impl Domain {
    #[inline(always)]
    fn deferred_frames(&self) -> &DeferredFrames {
        &self.layer_state.frames
    }

    /// Keeps a frame to send later, and returns whether it could.
    pub(super) fn defer(&self, envelope: Envelope, bytes: Vec<u8>, priority: Priority) -> bool {
        let mut outboxes = self.lock(&self.deferred_frames().outboxes);
        let at = outboxes.iter().position(|(to, _)| *to == envelope.to);
        let is_crowded = || {
            let limit = handshake_limit(&self.region.layout.limits);
            at.is_some_and(|at| outboxes[at].1.answers >= limit)
                || outboxes.iter().map(|(_, outbox)| outbox.answers).sum::<usize>() >= MAX_ANSWERS
        };
        if priority == Priority::BestEffort && is_crowded() || outboxes.try_reserve(1).is_err() {
            return false;
        }
        let at = at.unwrap_or_else(|| {
            outboxes.push((envelope.to, Outbox::default()));
            outboxes.len() - 1
        });
        self.deferred_frames().is_due.store(true, Relaxed);
        outboxes[at].1.push(envelope, bytes, priority).is_ok()
    }
}

impl Worker {
    /// Sends a frame to a peer that has no channel. If its queue is full, the frame is deferred, or
    /// dropped if too many such frames are.
    ///
    /// Its only error is [`Error::Corrupt`]. That may have taken a whole retry budget, so a loop must
    /// end on it.
    #[doc(hidden)]
    pub fn send_or_defer_frame(&mut self, envelope: Envelope, bytes: Vec<u8>) -> Result<(), Error> {
        match self.send_frame(envelope, &bytes, Duration::ZERO) {
            Err(Error::TimedOut) => _ = self.domain.defer(envelope, bytes, Priority::BestEffort),
            Err(error @ Error::Corrupt { .. }) => return Err(error),
            _ => {}
        }
        Ok(())
    }

    /// Returns how many frames wait to be sent to a domain, and how many bytes they hold.
    #[doc(hidden)]
    #[inline]
    pub fn deferred_frames_to(&self, to: Eid) -> (usize, usize) {
        if !self.has_deferred_frames() || self.domain.region.check_process().is_err() {
            return (0, 0);
        }
        let outboxes = self.domain.lock(&self.domain.deferred_frames().outboxes);
        let outbox = outboxes.iter().find(|(eid, _)| *eid == to);
        outbox.map_or((0, 0), |(_, outbox)| (outbox.frames, outbox.bytes))
    }

    #[inline(always)]
    pub(super) fn has_deferred_frames(&self) -> bool {
        self.domain.deferred_frames().is_due.load(Relaxed)
    }

    /// Sends the deferred frames that find room.
    #[doc(hidden)]
    #[inline(always)]
    pub fn send_deferred_frames(&mut self) {
        if self.has_deferred_frames() {
            self.send_outboxes();
        }
    }

    #[cold]
    fn send_outboxes(&mut self) {
        let domain = alloc::sync::Arc::clone(&self.domain);
        if domain.region.check_process().is_err() {
            return;
        }
        // Held throughout, so that no other worker overtakes a frame. No push here waits.
        let mut outboxes = domain.lock(&domain.deferred_frames().outboxes);
        if outboxes.iter_mut().try_for_each(|(to, outbox)| self.send_outbox(*to, outbox)).is_err() {
            // Each further frame could take a whole retry budget too, so they are given up.
            outboxes.clear();
        }
        outboxes.retain(|(_, outbox)| outbox.frames != 0);
        domain.deferred_frames().is_due.store(!outboxes.is_empty(), Relaxed);
    }

    /// Sends one destination's frames. Its only error is [`Error::Corrupt`]. Frames for a domain that is gone are discarded.
    fn send_outbox(&mut self, to: Eid, outbox: &mut Outbox) -> Result<(), Error> {
        let mut misses = 0;
        // A push copies a long frame before it finds the queue full, so this looks first.
        while misses < outbox.streams.len().min(MAX_MISSES) && !self.must_wait_for_room(to) {
            let Stream { envelope, frames } = &outbox.streams[0];
            match self.push_frame(*envelope, &frames[0].0, Timeout::NoWait) {
                // Frames of another length may still find a buffer, so the streams take turns.
                Err(Error::Full) => {
                    outbox.streams.rotate_left(1);
                    misses += 1;
                }
                Err(error @ Error::Corrupt { .. }) => return Err(error),
                _ => outbox.pop(),
            }
        }
        Ok(())
    }

    fn must_wait_for_room(&self, to: Eid) -> bool {
        let region = &*self.domain.region;
        let is_full = |base| region.queue(base).is_full(&self.memory);
        !region.has_failed(to) && region.block(to).is_ok_and(is_full)
    }

    /// Sends frames for as long as their destinations take them, since no worker may come after this
    /// one. A worker that was stopped does not wait.
    #[cold]
    pub(super) fn finish_deferred_frames(&mut self) {
        while self.has_deferred_frames() && !self.is_stopped() {
            let (to, frames) = {
                let mut outboxes = self.domain.lock(&self.domain.deferred_frames().outboxes);
                let next = outboxes.iter_mut().find(|(_, outbox)| !outbox.has_lingered);
                let Some((to, outbox)) = next else { return };
                outbox.has_lingered = true;
                (*to, outbox.frames)
            };
            let Ok(base) = self.region().block(to) else { continue };
            let _ =
                self.wait(SleeperSet::new(base, Awaited::Room), &mut LINGER.into(), |worker, _| {
                    worker.send_outboxes();
                    Ok((worker.deferred_frames_to(to).0 < frames).then_some(()))
                });
        }
    }

    /// Sends the deferred frames that find room, and waits until none with this envelope is left.
    #[cold]
    pub(super) fn send_deferred_frames_before(
        &mut self,
        envelope: Envelope,
        timeout: Timeout,
    ) -> Result<(), Error> {
        self.domain.region.check_process()?;
        let goal = SleeperSet::new(self.region().block(envelope.to)?, Awaited::Room);
        self.wait(goal, &mut { timeout }, |worker, _| {
            worker.send_outboxes();
            let outboxes = worker.domain.lock(&worker.domain.deferred_frames().outboxes);
            let outbox = outboxes.iter().filter(|(to, _)| *to == envelope.to);
            let mut streams = outbox.flat_map(|(_, outbox)| &outbox.streams);
            Ok(streams.all(|stream| stream.envelope != envelope).then_some(()))
        })?
        .ok_or(Error::TimedOut)
    }

    /// Sends a frame, whatever frames are deferred.
    #[inline]
    pub(super) fn push_frame(
        &mut self,
        Envelope { to, endpoint, reply_to }: Envelope,
        bytes: &[u8],
        mut timeout: Timeout,
    ) -> Result<(), Error> {
        let (Endpoint::Inbox(inbox), len @ 0..=INLINE_FRAME_LEN) = (endpoint, bytes.len()) else {
            return self.send_buffer(to, endpoint.label(), reply_to.into(), bytes, timeout);
        };
        let header = Header::new(Kind::InlineFrame, self.eid, Mid(inbox));
        let load =
            Load::with_inline(Slot { header, word: u64::from(reply_to) << 32 | len as u64 }, bytes);
        if self.push_leased(to, load, false) {
            return Ok(());
        }
        self.push(self.recipient(to), load, &mut timeout).map(drop)
    }
}
