//! The semaphores, by handle.

use alloc::{collections::VecDeque, sync::Arc, vec::Vec};

use fastsgx_semaphore_trusted::{Handle, Refusal, MAX_SEMAPHORES, MAX_VALUE};
use fastsgx_trusted::{fill_random, Eid, Worker};

use crate::access::{Permissions, Realm};
use crate::parties::Requester;

/// What keeps a semaphore alive.
pub(crate) enum Life {
    /// Its name while it has one, and those who have it open.
    Named { name: Option<Arc<[u8]>>, permissions: Permissions, openers: usize },
    /// It lasts until it is destroyed. One that only its creator and that process's descendants can have
    /// mapped is anonymous, and is also removed once they have all ended.
    Unnamed { creator: Eid, is_anonymous: bool },
}

pub(crate) struct Semaphore {
    pub(crate) handle: Handle,
    pub(crate) value: u32,
    /// Tokens that were offered to waiters which have not settled yet.
    pub(crate) offers: u32,
    /// The channels that wait, oldest first. There are some only while the value is zero.
    pub(crate) waiters: VecDeque<u64>,
    pub(crate) realm: Realm,
    pub(crate) life: Life,
}

#[derive(Default)]
pub(crate) struct Table {
    places: Vec<Option<Semaphore>>,
    vacant: Vec<u32>,
}

impl Table {
    pub(crate) fn len(&self) -> usize {
        self.places.len() - self.vacant.len()
    }

    pub(crate) fn insert(
        &mut self,
        worker: &Worker,
        value: u32,
        realm: Realm,
        life: Life,
    ) -> Result<Handle, Refusal> {
        if value > MAX_VALUE {
            return Err(Refusal::Overflow);
        } else if self.len() == MAX_SEMAPHORES {
            return Err(Refusal::Full);
        }
        let mut key = [0; 8];
        fill_random(worker, &mut key).map_err(|_| Refusal::Full)?;
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.places.push(None);
            self.places.len() as u32 - 1
        });
        let handle = Handle::from_parts(index, u64::from_le_bytes(key));
        let semaphore =
            Semaphore { handle, value, offers: 0, waiters: VecDeque::new(), realm, life };
        self.places[index as usize] = Some(semaphore);
        Ok(handle)
    }

    #[inline]
    pub(crate) fn get(&mut self, handle: Handle) -> Option<&mut Semaphore> {
        // The index is untrusted. Clamping keeps it in bounds even while the CPU speculates.
        let place = (handle.parts().0 as usize).min(self.places.len().checked_sub(1)?);
        self.places[place].as_mut().filter(|semaphore| semaphore.handle == handle)
    }

    /// A semaphore that `requester` may use.
    #[inline]
    pub(crate) fn get_for(
        &mut self,
        requester: Requester<'_>,
        handle: Handle,
    ) -> Result<&mut Semaphore, Refusal> {
        let semaphore = self.get(handle).ok_or(Refusal::Gone)?;
        if !semaphore.realm.has(requester.enclave) {
            return Err(Refusal::Denied);
        }
        Ok(semaphore)
    }

    pub(crate) fn remove(&mut self, handle: Handle) -> Option<Semaphore> {
        self.get(handle)?;
        let (index, _) = handle.parts();
        self.vacant.push(index);
        self.places[index as usize].take()
    }
}
