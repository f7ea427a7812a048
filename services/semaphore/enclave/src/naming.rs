//! Creating, opening, closing and unlinking named semaphores.

use alloc::sync::Arc;

use fastsgx_semaphore_trusted::wire::{Head, Naming, Op, User};
use fastsgx_semaphore_trusted::{Binding, Handle, Refusal};
use fastsgx_trusted::Worker;

use crate::access::{effective, Permissions, Realm};
use crate::parties::{Party, Requester};
use crate::state::Server;
use crate::table::{Life, Semaphore};

/// The most pairs of a client and a semaphore that it has open.
const MAX_OPENINGS: usize = 262_144;

impl Server {
    /// Where a request looks for its name, and as whom. Within its realm, an enclave may do anything.
    fn identify(&self, requester: Requester<'_>, claim: &[u8]) -> Result<(Realm, User), Refusal> {
        match (requester.party, requester.enclave) {
            (_, Some(enclave)) => {
                Ok((Realm::of(enclave, Binding::decode(claim)?)?, User::default()))
            }
            (Party::Process(eid), None) => {
                let attached = self.users.get(&eid).ok_or(Refusal::Denied)?;
                Ok((Realm::Processes, effective(attached, User::decode(claim)?)))
            }
            (Party::Channel(_), None) => Err(Refusal::Denied),
        }
    }

    fn permissions(&mut self, handle: Handle) -> Result<Permissions, Refusal> {
        match self.table.get(handle) {
            Some(Semaphore { life: Life::Named { permissions, .. }, .. }) => Ok(*permissions),
            _ => Err(Refusal::Gone),
        }
    }

    pub(crate) fn open(
        &mut self,
        worker: &mut Worker,
        requester: Requester<'_>,
        head: Head,
        naming: Naming<'_>,
    ) -> Result<Handle, Refusal> {
        let (realm, user) = self.identify(requester, naming.requester)?;
        let key = (realm, Arc::from(naming.name));
        let handle = match (self.names.get(&key).copied(), head.op) {
            (Some(_), Op::Create) => return Err(Refusal::Exists),
            (None, Op::Open) => return Err(Refusal::NotFound),
            (Some(handle), _) if self.permissions(handle)?.lets_open(&user) => handle,
            (Some(_), _) => return Err(Refusal::Denied),
            (None, _) if self.openings.len() >= MAX_OPENINGS => return Err(Refusal::Full),
            (None, _) => {
                let permissions = Permissions::new(&user, (head.number >> 32) as u32);
                let life = Life::Named { name: Some(Arc::clone(&key.1)), permissions, openers: 0 };
                let handle = self.table.insert(worker, head.number as u32, realm, life)?;
                self.names.insert(key, handle);
                handle
            }
        };
        self.hold(requester, handle, 1).map(|()| handle)
    }

    /// Counts `times` more openings by `requester`.
    pub(crate) fn hold(
        &mut self,
        requester: Requester<'_>,
        handle: Handle,
        times: u64,
    ) -> Result<(), Refusal> {
        self.check_present(requester.party)?;
        let Life::Named { openers, .. } = &mut self.table.get_for(requester, handle)?.life else {
            return Err(Refusal::Gone);
        };
        if let Some(count) = self.openings.get_mut(&(requester.party, handle)) {
            *count = count.saturating_add(times);
        } else if self.openings.len() >= MAX_OPENINGS {
            return Err(Refusal::Full);
        } else {
            self.openings.insert((requester.party, handle), times.max(1));
            *openers += 1;
        }
        Ok(())
    }

    pub(crate) fn close(
        &mut self,
        worker: &mut Worker,
        party: Party,
        handle: Handle,
    ) -> Result<(), Refusal> {
        let count = self.openings.get_mut(&(party, handle)).ok_or(Refusal::Gone)?;
        *count -= 1;
        if *count == 0 {
            self.release(worker, party, handle);
        }
        Ok(())
    }

    pub(crate) fn close_all(&mut self, worker: &mut Worker, party: Party) {
        let theirs = (party, Handle::NONE)..=(party, Handle::from_bytes([u8::MAX; 12]));
        while let Some((&(_, handle), _)) = self.openings.range(theirs.clone()).next() {
            self.release(worker, party, handle);
        }
    }

    fn release(&mut self, worker: &mut Worker, party: Party, handle: Handle) {
        self.openings.remove(&(party, handle));
        self.drop_reference(worker, handle, |_, openers| *openers -= 1);
    }

    pub(crate) fn unlink(
        &mut self,
        worker: &mut Worker,
        requester: Requester<'_>,
        naming: Naming<'_>,
    ) -> Result<(), Refusal> {
        let (realm, user) = self.identify(requester, naming.requester)?;
        let key = (realm, Arc::from(naming.name));
        let handle = *self.names.get(&key).ok_or(Refusal::NotFound)?;
        if !self.permissions(handle)?.lets_unlink(&user) {
            return Err(Refusal::Denied);
        }
        self.names.remove(&key);
        self.drop_reference(worker, handle, |name, _| *name = None);
        Ok(())
    }

    /// Takes a name or an opener from a semaphore, and removes it if it has neither left.
    fn drop_reference(
        &mut self,
        worker: &mut Worker,
        handle: Handle,
        take: impl FnOnce(&mut Option<Arc<[u8]>>, &mut usize),
    ) {
        if let Some(Semaphore { life: Life::Named { name, openers, .. }, .. }) =
            self.table.get(handle)
        {
            take(name, openers);
            if name.is_none() && *openers == 0 {
                self.discard(worker, handle);
            }
        }
    }

    /// Refuses a process that the host has not announced, since nothing would clean up after it.
    pub(crate) fn check_present(&self, party: Party) -> Result<(), Refusal> {
        match party {
            Party::Process(eid) if !self.users.contains_key(&eid) => Err(Refusal::Denied),
            _ => Ok(()),
        }
    }
}
