//! The open sessions of a server that carries their frames itself.

use alloc::{collections::BTreeMap, vec::Vec};

use fastsgx_common::{Eid, Fault};

use super::Session;

/// Names a session: the domain that carries its frames, and a number that is never used again.
pub type SessionId = (Eid, u64);

/// A bounded table of sessions, or of values that hold one. A domain can reach only its own.
#[derive(Debug)]
pub struct SessionTable<T = Session> {
    /// An entry is `None` while its session is taken.
    open: BTreeMap<SessionId, Option<T>>,
    limit: usize,
    last_number: u64,
}

impl<T> SessionTable<T> {
    /// Creates a table for `limit` sessions at most.
    pub const fn new(limit: usize) -> Self {
        SessionTable { open: BTreeMap::new(), limit, last_number: 0 }
    }

    /// Returns the most sessions that the table holds.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Returns an id that no session has had.
    pub fn next_id(&self, owner: Eid) -> SessionId {
        (owner, self.last_number.saturating_add(1))
    }

    /// Adds a session.
    ///
    /// # Errors
    ///
    /// [`Fault::Unwanted`] unless its number is above all earlier ones, and [`Fault::Busy`] if the
    /// table is full.
    pub fn insert(&mut self, id: SessionId, session: T) -> Result<(), Fault> {
        if id.1 <= self.last_number {
            return Err(Fault::Unwanted);
        } else if self.open.len() >= self.limit {
            return Err(Fault::Busy);
        }
        self.last_number = id.1;
        self.open.insert(id, Some(session));
        Ok(())
    }

    /// Takes a session out to serve it. It keeps its place until [`put_back`](Self::put_back).
    pub fn take(&mut self, id: SessionId) -> Option<T> {
        self.open.get_mut(&id)?.take()
    }

    /// Returns a taken session, or frees its place if it has ended. A session whose owner was
    /// removed meanwhile is dropped.
    pub fn put_back(&mut self, id: SessionId, session: Option<T>) {
        match self.open.get_mut(&id) {
            Some(place) if session.is_some() => *place = session,
            _ => drop(self.open.remove(&id)),
        }
    }

    /// Removes the sessions of a domain that has left, and returns their numbers.
    pub fn remove_owner(&mut self, owner: Eid) -> Vec<u64> {
        let theirs = self.open.range((owner, 0)..=(owner, u64::MAX));
        let numbers: Vec<u64> = theirs.map(|(id, _)| id.1).collect();
        numbers.iter().for_each(|&number| self.put_back((owner, number), None));
        numbers
    }
}

impl<T> Default for SessionTable<T> {
    /// Creates a table for 4,096 sessions.
    fn default() -> Self {
        Self::new(4096)
    }
}

#[test]
fn a_taken_session_keeps_its_place_and_ends_with_its_owner() {
    let mut table = SessionTable::new(1);
    let id = table.next_id(Eid(1));
    table.insert(id, 'a').unwrap();
    assert_eq!((table.take((Eid(2), id.1)), table.take(id)), (None, Some('a')));
    assert_eq!(table.insert(table.next_id(Eid(2)), 'b'), Err(Fault::Busy));
    assert_eq!(table.remove_owner(Eid(1)), [id.1]);
    table.put_back(id, Some('a'));
    assert_eq!((table.take(id), table.insert(id, 'c')), (None, Err(Fault::Unwanted)));
}
