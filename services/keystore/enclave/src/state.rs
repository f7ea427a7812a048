//! The state that the workers share.
//!
//! A worker that holds several locks takes them in the order of the fields.

use std::sync::{Mutex, OnceLock};

use fastsgx_keystore_protocol::host::Process;
use fastsgx_keystore_protocol::{Context, OwnerSecret, Refusal, Role, Sender};
use fastsgx_trusted::channel::SessionTable;
use fastsgx_trusted::Eid;
use ring::signature::Ed25519KeyPair;
use subtle::ConstantTimeEq;

use crate::host::HostChannel;
use crate::lock::lock;
use crate::logins::Logins;
use crate::store::Store;
use crate::table::{Table, Viewer};
use crate::transfer::Transfer;

#[derive(Default)]
pub(crate) struct Service {
    /// No client is served before it is set.
    pub(crate) started: OnceLock<Started>,
    /// The copy that is under way, and the client that has begun it.
    pub(crate) transfer: Mutex<Option<(Eid, Transfer)>>,
    /// Only the holder of this lock may change the token or an object.
    pub(crate) store: Mutex<Store>,
    pub(crate) table: Mutex<Table>,
    pub(crate) logins: Mutex<Logins>,
    pub(crate) channels: Mutex<SessionTable>,
    pub(crate) host: HostChannel,
}

pub(crate) struct Started {
    /// Signs the handshake of each new channel.
    pub(crate) identity: Ed25519KeyPair,
    pub(crate) owner: OwnerSecret,
}

/// Who makes a request.
pub(crate) struct Caller {
    pub(crate) client: Eid,
    pub(crate) process: Process,
    pub(crate) sender: Sender,
    pub(crate) context: Context,
}

impl Caller {
    /// Returns how it would view the objects with no login.
    pub(crate) fn anonymous(&self) -> Viewer {
        let Caller { client, sender, context, .. } = *self;
        Viewer { client, secret: sender.secret, role: None, logouts: context.logouts }
    }
}

impl Service {
    pub(crate) fn role(&self, caller: &Caller) -> Result<Option<Role>, Refusal> {
        caller.context.login_id.map(|login_id| lock(&self.logins).role(&login_id)).transpose()
    }

    pub(crate) fn viewer(&self, caller: &Caller) -> Result<Viewer, Refusal> {
        Ok(Viewer { role: self.role(caller)?, ..caller.anonymous() })
    }

    pub(crate) fn check_owner(&self, tried: Option<OwnerSecret>) -> Result<(), Refusal> {
        match self.started.get().zip(tried) {
            Some((started, tried)) if started.owner.ct_eq(&tried).into() => Ok(()),
            _ => Err(Refusal::NotOwner),
        }
    }
}
