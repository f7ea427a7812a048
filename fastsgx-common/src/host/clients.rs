//! Clients: domains in other processes, which come and go.
//!
//! A client has a block like an enclave's until it dies or detaches. The host then *evicts* it and
//! gives the block to a later client, whose eid differs in its high bits. Nobody waits for an
//! eviction, and an eviction waits for nobody.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::control::Control;
use crate::allocator::{Owner, Role};
use crate::call::ReplySlot;
use crate::layout::{block, header, WorkerIndex, LINE};
use crate::types::{Eid, Error, Offset};
use crate::wake::{Awaited, FutexWord};

impl Control {
    /// Sets the host's robust futex, and returns its address.
    pub fn set_host_word(&self, value: u32) -> *mut u64 {
        self.memory.store(header::HOST, value.into(), Relaxed);
        self.memory.address(header::HOST)
    }

    /// Returns the address of the host's robust futex and what it holds, unless the host has died.
    #[inline]
    pub fn host_futex(&self) -> Option<(*mut u64, u32)> {
        Some((self.memory.address(header::HOST), self.host_word()?))
    }

    /// Gives `client` its block, which must be vacant. A block may be used for the first time only
    /// after all below it. The host calls this and `evict` from one thread.
    pub fn admit(&self, client: Eid) -> Result<(), Error> {
        let (base, rank) = (self.block(client)?, client.index().0 - self.layout.eids.residents);
        if self.memory.load(header::CLIENTS_USED, Relaxed) <= rank.into() {
            self.format_queue(base);
            self.memory.store(header::CLIENTS_USED, u64::from(rank) + 1, Relaxed);
        }
        // SeqCst: pairs with `has_left`.
        self.memory.store(base + block::CLIENT, client.0.into(), SeqCst);
        Ok(())
    }

    /// Takes back all that `client` had, wherever its threads have stopped for good. It uses the
    /// hazards of the index `spare`, which has no worker.
    pub fn evict(&self, client: Eid, spare: WorkerIndex) -> Result<(), Error> {
        let (memory, base) = (&self.memory, self.block(client)?);
        // SeqCst: pairs with `has_left`.
        memory.store(base + block::CLIENT, 0, SeqCst);

        // Undo what its workers were doing in every block, and free their indices.
        let is_theirs =
            |it: &WorkerIndex| memory.load(it.claimant(), Relaxed) == u64::from(client.0) + 1;
        let workers = Vec::from_iter(self.workers().filter(is_theirs));
        self.blocks_in_use().for_each(|base| self.clear_traces(base, client, &workers));
        for worker in workers {
            memory.store(worker.awaited_slot(), 0, Relaxed);
            self.release_worker_index(worker);
        }

        let emptied = self.empty_block(base, spare);
        self.clear_hazard(base, Role::Revoker);
        memory.store(base + block::HEALTH, 0, Relaxed);

        // Any worker may wait for the client, for what it held, or for a wake-up that it owed.
        for worker in self.workers() {
            // SeqCst: pairs with `Worker::wake_only_for`.
            let at = memory.load(worker.awaited_slot(), SeqCst) as usize;
            let is_slot = at != 0 && at % LINE == 0 && at < memory.words();
            let is_unconcerned = is_slot && ReplySlot::is_local(memory, Offset(at));
            if !is_unconcerned || FutexWord::new(memory, worker).is_woken() {
                self.wake_again(worker);
            }
        }
        emptied
    }

    /// Undoes what a dead client's workers were doing in the block at `base`.
    fn clear_traces(&self, base: Offset, client: Eid, workers: &[WorkerIndex]) {
        self.settle_segments(base, client);
        for role in workers.iter().flat_map(|&it| [Role::Sender(it), Role::Receiver(it)]) {
            self.clear_hazard(base, role);
        }
        for awaited in [Awaited::Message, Awaited::Room, Awaited::Buffer] {
            let sleepers = self.sleepers(base, awaited);
            workers.iter().filter(|&&it| sleepers.has(it)).for_each(|&it| _ = sleepers.remove(it));
            sleepers.recount();
        }
        self.sweep_buffers(base, |owner: Owner| owner.is_held_by(client));
    }
}
