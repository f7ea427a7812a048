//! The caller's hold on a call.

use core::fmt;

use super::desk::OwnCell;
use super::{Cell, Desk, Payload, Ticket};
use crate::queue::Queue;
use crate::region::{is_alive, Health};
use crate::{Eid, Error};

/// A call that was started, and whose reply has not been collected.
///
/// Any worker of the caller's domain can [`collect`](crate::Worker::collect) it. Dropping it gives
/// the call up: the request may still be served, but its reply is discarded.
#[must_use = "dropping a call discards its reply"]
pub struct Call {
    /// `None` once the call has ended.
    own: Option<OwnCell>,
    callee: Eid,
}

impl Call {
    /// Takes a cell, and gives the ticket for its request.
    #[inline(always)]
    pub(crate) fn new(desk: &mut Desk, callee: Eid) -> Result<(Self, Ticket), Error> {
        let own = desk.cell()?;
        let ticket = Ticket::new(own.index, own.cell.round);
        Ok((Call { own: Some(own), callee }, ticket))
    }

    /// Its cell, if `desk` is of its domain.
    #[inline(always)]
    pub(crate) fn cell(&self, desk: &Desk) -> Result<Cell, Error> {
        let own = self.own.as_ref().ok_or(Error::OtherDomain)?;
        desk.check(&own.claim).map(|()| own.cell)
    }

    /// Whether [`collect`](crate::Worker::collect) would return at once, with the reply or with an
    /// error.
    pub fn is_ready(&self) -> bool {
        self.own.as_ref().map_or(true, |own| {
            own.cell.has_ended(&own.claim.region.memory) || self.check_hope().is_err()
        })
    }

    /// Says why no reply can be expected any more.
    pub(crate) fn check_hope(&self) -> Result<(), Error> {
        let Some(OwnCell { claim, cell, .. }) = &self.own else { return Ok(()) };
        let region = &*claim.region;
        region.check_process()?;
        let holders = || cell.holders(&region.memory, self.callee).into_iter().flatten();
        let is_gone = |&eid: &Eid| region.block(eid).map_or(true, |base| !region.may_serve(base));
        // A domain that has handed the request on may go, so look again at who has it.
        let gone = holders().filter(is_gone).find(|&gone| holders().any(|eid| eid == gone));
        let has_ended = |base| Queue::new(&region.layout, base).has_ended(&region.memory);
        // Workers end after a shutdown, and that is no failure of theirs.
        let is_shut = |base| has_ended(base) && region.health(base) != Health::Failed;
        match gone {
            _ if has_ended(region.base) => Err(Error::Stopped),
            Some(eid) if region.block(eid).is_ok_and(is_shut) => Err(Error::Stopped),
            Some(eid) => Err(Error::PeerGone(eid)),
            None => Ok(()),
        }
    }

    /// Reads the reply that has ended its round, and keeps the cell for the next call.
    #[inline(always)]
    pub(crate) fn take_reply(mut self, desk: &mut Desk) -> Result<Payload, Error> {
        let mut own = self.own.take().ok_or(Error::OtherDomain)?;
        let reply = own.cell.reply(&desk.stock().region.memory);
        let payload = Payload::read_reply(desk.stock(), reply);
        own.cell = own.cell.next();
        desk.keep_cell(own);
        payload
    }

    /// Ends the call. It gives the reply if that has won the race.
    #[cold]
    pub(crate) fn give_up(&mut self) -> Option<Result<Payload, Error>> {
        let own = self.own.take()?;
        let memory = &own.claim.region.memory;
        let is_answered = is_alive(memory) && !own.cell.abandon(memory);
        is_answered.then(|| Payload::read_reply(&own.claim, own.cell.reply(memory)))
    }
}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {
        if self.own.is_some() {
            self.give_up();
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("to", &self.callee).finish_non_exhaustive()
    }
}
