//! The server's clients.

use alloc::collections::BTreeMap;

use fastsgx_semaphore_trusted::wire::User;
use fastsgx_semaphore_trusted::Refusal;
use fastsgx_trusted::{Eid, Identity};

/// An attached process, or an enclave's channel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Party {
    Process(Eid),
    Channel(u64),
}

/// The sender of a request.
#[derive(Clone, Copy)]
pub(crate) struct Requester<'a> {
    pub(crate) party: Party,
    /// What a channel's handshake has proved.
    pub(crate) enclave: Option<&'a Identity>,
}

impl Requester<'_> {
    #[inline]
    pub(crate) fn process(eid: Eid) -> Self {
        Requester { party: Party::Process(eid), enclave: None }
    }

    pub(crate) fn channel(self) -> Result<u64, Refusal> {
        let Party::Channel(number) = self.party else { return Err(Refusal::Denied) };
        Ok(number)
    }
}

/// The processes that the host has announced.
pub(crate) type Users = BTreeMap<Eid, User>;
