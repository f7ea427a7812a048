//! Creating and removing unnamed semaphores, which only processes have.

use fastsgx_semaphore_trusted::wire::{Head, IS_ANONYMOUS};
use fastsgx_semaphore_trusted::{Handle, Refusal, MAX_SEMAPHORES};
use fastsgx_trusted::{Eid, Worker};

use crate::access::Realm;
use crate::parties::{Party, Requester};
use crate::state::Server;
use crate::table::Life;

/// A process can unmap semaphores without destroying them, so it may not fill the table.
const MAX_OF_ONE_CLIENT: usize = MAX_SEMAPHORES / 2;
/// The rest of the table is for named and bound semaphores.
const MAX_BEFORE_UNNAMED: usize = MAX_SEMAPHORES / 8 * 7;

impl Server {
    pub(crate) fn init(
        &mut self,
        worker: &mut Worker,
        party: Party,
        head: Head,
    ) -> Result<Handle, Refusal> {
        let Party::Process(creator) = party else { return Err(Refusal::Denied) };
        self.check_present(party)?;
        let _ = self.destroy(worker, Requester::process(creator), head.handle);
        let created = self.created.entry(creator).or_default();
        if created.len() == MAX_OF_ONE_CLIENT || self.table.len() >= MAX_BEFORE_UNNAMED {
            return Err(Refusal::Full);
        }
        let life = Life::Unnamed { creator, is_anonymous: head.number & IS_ANONYMOUS != 0 };
        let handle = self.table.insert(worker, head.number as u32, Realm::Processes, life)?;
        created.insert(handle);
        Ok(handle)
    }

    pub(crate) fn destroy(
        &mut self,
        worker: &mut Worker,
        requester: Requester<'_>,
        handle: Handle,
    ) -> Result<(), Refusal> {
        let Life::Unnamed { creator, .. } = self.table.get_for(requester, handle)?.life else {
            return Err(Refusal::Denied);
        };
        self.created.get_mut(&creator).map(|created| created.remove(&handle));
        self.discard(worker, handle);
        Ok(())
    }

    /// Removes the semaphores that only a client and its descendants could reach. All of those have left.
    pub(crate) fn forget_creator(&mut self, worker: &mut Worker, creator: Eid) {
        for handle in self.created.remove(&creator).into_iter().flatten() {
            let life = self.table.get(handle).map(|semaphore| &semaphore.life);
            if let Some(Life::Unnamed { is_anonymous: true, .. }) = life {
                self.discard(worker, handle);
            }
        }
    }
}
