//! The caller's side of its domain's reply reserve.
//!
//! A long reply needs a buffer of the caller's domain. All of them may hold replies that will be
//! collected only after this one, so each domain has one more buffer that only replies use. Nobody
//! ever keeps it: its reply is copied to the heap when it is collected, or earlier if another
//! reply waits for the reserve and a worker of the domain has to wait.

use alloc::vec::Vec;

use super::cache::Calls;
use super::reply_slot::{reserved_len, CallId};
use crate::allocator::Pool;
use crate::domain::Buffer;
use crate::layout::REPLY_RESERVE;
use crate::memory::speculation_barrier;
use crate::tuning::DEFERRED_BYTES;
use crate::types::{Eid, Error, Invariant};

/// Says how much a worker needs the replies that wait for its domain to get through.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    /// It waits for something else, and moves replies only while they take little heap.
    Low,
    /// It may be waiting for one of them, or for a request that is held back behind them.
    Urgent,
}

/// Returns whether the heap has free blocks of all these sizes at once.
pub(super) fn heap_has<const N: usize>(sizes: [usize; N]) -> bool {
    let mut probes = sizes.map(|_| Vec::<u8>::new());
    let has_room = probes.iter_mut().zip(sizes).all(|(it, len)| it.try_reserve_exact(len).is_ok());
    core::hint::black_box(probes);
    has_room
}

impl Calls {
    fn reserve(&self) -> Pool {
        Pool::new(&self.region.layout, self.region.base, REPLY_RESERVE)
    }

    /// Moves the reserve's reply to the heap if another reply waits for the reserve, and returns
    /// whether it did. If the heap is too full, the reply stays, and an urgent need fails.
    pub(super) fn make_room(&self, need: Need) -> Result<bool, Error> {
        let (region, reserve) = (&*self.region, self.reserve());
        let (memory, longest) = (&region.memory, region.layout.limits.max_buffer_len);
        if !reserve.has_refused(memory) || !region.is_current() {
            return Ok(false);
        }
        let mut moved = self.moved.lock(|| region.exit().yield_now());
        // A writer hands the reserve over once it has answered, and then looks for a refusal itself.
        let can_spare = || moved.bytes < DEFERRED_BYTES && heap_has([longest; 4]);
        if !reserve.own.of(memory, 0).is_kept() || need == Need::Low && !can_spare() {
            return Ok(false);
        }
        // The buffer's value names its call. If that is not open, the reply was meant for an earlier
        // client or instance in this block, and is dropped.
        let id = CallId(reserve.open(memory, &region.layout, 0, 0));
        let is_open =
            id.index() < region.own().reply_slots.count && self.slots.is_taken(id.index());
        let slot = is_open.then(|| self.slot(id)).filter(|slot| slot.ended_last(memory));
        if let Some(len) = slot.and_then(|slot| reserved_len(slot.reply(memory))) {
            // The program must still be able to copy and decode the replies that it collects.
            let has_room = moved.replies.try_reserve(1).is_ok()
                && heap_has([len.min(longest), longest, longest]);
            if !has_room {
                return (need == Need::Low).then_some(false).ok_or(Error::OutOfMemory);
            }
            let reply = (id, self.copy_reserve(len)?);
            moved.bytes += len;
            match moved.replies.binary_search_by_key(&id.index(), |(id, _)| id.index()) {
                Ok(at) => moved.bytes -= core::mem::replace(&mut moved.replies[at], reply).1.len(),
                Err(at) => moved.replies.insert(at, reply),
            }
        }
        region.free_buffer(&reserve, 0);
        Ok(true)
    }

    /// Returns the reply to the call `id`, which `writer` has put in the reserve.
    pub(super) fn take_reserved(
        &self,
        id: CallId,
        len: usize,
        writer: Eid,
    ) -> Result<Buffer, Error> {
        let (region, reserve) = (&*self.region, self.reserve());
        let mut moved = self.moved.lock(|| region.exit().yield_now());
        if let Ok(at) = moved.replies.binary_search_by_key(&id.index(), |(id, _)| id.index()) {
            let (of, reply) = moved.replies.remove(at);
            moved.bytes -= reply.len();
            if of.generation() == id.generation() {
                return Ok(reply);
            }
        }
        region.accept_buffer(&reserve, 0, writer)?;
        let reply = self.copy_reserve(len);
        region.free_buffer(&reserve, 0);
        reply
    }

    fn copy_reserve(&self, len: usize) -> Result<Buffer, Error> {
        let (region, reserve, mut bytes) = (&self.region, self.reserve(), Vec::new());
        if len > region.layout.limits.max_buffer_len {
            return Err(Invariant::Buffer.into());
        }
        speculation_barrier();
        bytes.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
        region.memory.append(reserve.bytes_at(&region.layout, 0), len, &mut bytes);
        Ok(Buffer::private(bytes))
    }
}
