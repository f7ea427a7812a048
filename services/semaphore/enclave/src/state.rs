//! The server's state.

use alloc::{collections::BTreeMap, sync::Arc};

use fastsgx_semaphore_trusted::wire::Reply;
use fastsgx_semaphore_trusted::{Handle, Refusal, Statistics};
use fastsgx_trusted::channel::{own_identity, Policy, SessionTable};
use fastsgx_trusted::{Error, Identity, Request, Worker};

use crate::access::Realm;
use crate::parties::{Party, Users, WaitId};
use crate::table::Table;
use crate::watches::Watches;

const MAX_CHANNELS: usize = 2048;

#[derive(Default)]
pub(crate) struct Server {
    pub(crate) table: Table,
    pub(crate) names: BTreeMap<(Realm, Arc<[u8]>), Handle>,
    /// How often each party has each named semaphore open.
    pub(crate) openings: BTreeMap<(Party, Handle), u64>,
    pub(crate) waits: BTreeMap<WaitId, Wait>,
    pub(crate) watches: Watches,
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
    pub(crate) fn count(&mut self, refusal: Refusal) -> Refusal {
        if let Refusal::Denied | Refusal::Malformed = refusal {
            self.counts.refused += 1;
        }
        refusal
    }

    pub(crate) fn refuse(&mut self, refusal: Refusal) -> Reply {
        self.count(refusal).into()
    }
}
