//! The server's state.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;

use fastsgx_semaphore_trusted::wire::Reply;
use fastsgx_semaphore_trusted::{Handle, Refusal, Statistics};
use fastsgx_trusted::channel::{own_identity, Policy, SessionTable};
use fastsgx_trusted::{Eid, Error, Identity, Request, Worker};

use crate::access::Realm;
use crate::parties::{Party, Users};
use crate::table::Table;

const MAX_CHANNELS: usize = 2048;

#[derive(Default)]
pub(crate) struct Server {
    pub(crate) table: Table,
    pub(crate) names: BTreeMap<(Realm, Arc<[u8]>), Handle>,
    /// How often each party has each named semaphore open.
    pub(crate) openings: BTreeMap<(Party, Handle), u64>,
    /// The unnamed semaphores of each client, for as long as it or one of its descendants lives.
    pub(crate) created: BTreeMap<Eid, BTreeSet<Handle>>,
    /// By the number of their channel, which has one at most.
    pub(crate) waits: BTreeMap<u64, Wait>,
    pub(crate) users: Users,
    pub(crate) policy: Policy,
    pub(crate) channels: SessionTable,
    pub(crate) counts: Statistics,
}

/// A wait that was queued, and has not been settled.
pub(crate) struct Wait {
    pub(crate) handle: Handle,
    pub(crate) has_offer: bool,
    /// The request to answer when this wait is offered a token.
    pub(crate) listener: Option<Request>,
}

impl Server {
    pub(crate) fn new(worker: &Worker) -> Result<Self, Error> {
        let mut policy = Policy::new().any_enclave().allow_debug();
        if own_identity(worker)? == Identity::InsecureNative {
            policy = policy.allow_insecure_native();
        }
        Ok(Server { policy, channels: SessionTable::new(MAX_CHANNELS), ..Server::default() })
    }

    #[cold]
    pub(crate) fn refuse(&mut self, refusal: Refusal) -> Reply {
        if let Refusal::Denied | Refusal::Malformed = refusal {
            self.counts.refused += 1;
        }
        refusal.into()
    }
}
