//! The state that the workers share.

use alloc::{string::String, vec::Vec};

use fastsgx_keystore_protocol::{LoginId, Refusal, Role};
use fastsgx_trusted::channel::SessionTable;
use fastsgx_trusted::{Eid, Mutex, Worker};
use p256::ecdsa::SigningKey;

use crate::log::Log;
use crate::logins::Logins;
use crate::table::Table;

#[derive(Default)]
pub(crate) struct Service {
    pub(crate) table: Table,
    pub(crate) store: Mutex<Store>,
    pub(crate) log: Log,
    pub(crate) channels: Mutex<SessionTable>,
    /// Signs the handshake of each new channel. No client is served before it exists.
    pub(crate) identity: Mutex<Option<SigningKey>>,
    pub(crate) logins: Mutex<Logins>,
}

/// The state of the store's files. Only the holder of its lock may change the table.
#[derive(Default)]
pub(crate) struct Store {
    /// The token's intact files, with their revisions. A damaged file is never touched.
    pub(crate) token_files: Vec<(String, u64)>,
    pub(crate) has_started: bool,
}

pub(crate) struct Caller {
    pub(crate) client: Eid,
    pub(crate) login_id: Option<LoginId>,
}

impl Service {
    pub(crate) fn role(
        &self,
        worker: &mut Worker,
        caller: &Caller,
    ) -> Result<Option<Role>, Refusal> {
        caller.login_id.map(|login_id| self.logins.lock(worker).role(&login_id)).transpose()
    }

    pub(crate) fn check_user(&self, worker: &mut Worker, caller: &Caller) -> Result<(), Refusal> {
        (self.role(worker, caller)? == Some(Role::User)).then_some(()).ok_or(Refusal::NotLoggedIn)
    }
}
