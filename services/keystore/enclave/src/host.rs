//! The channel to the host, which tells of the clients and writes the audit log.

use std::sync::Mutex;

use fastsgx_keystore_protocol::host::{self, Entry, Notice, AUDIT};
use fastsgx_keystore_protocol::{decode, encode, OwnerSecret, Refusal};
use fastsgx_trusted::channel::{Opened, Session};
use fastsgx_trusted::{Eid, Worker};
use ring::signature::{Ed25519KeyPair, KeyPair};

use crate::channels::respond;
use crate::random::random;
use crate::state::{lock, Service, Started};

#[derive(Default)]
pub(crate) struct HostChannel(Mutex<Option<Session>>);

impl HostChannel {
    pub(crate) fn handshake(&self, worker: &Worker, frame: &mut [u8]) -> Option<Vec<u8>> {
        let mut session = lock(&self.0);
        let session = session.get_or_insert_with(|| respond(worker));
        session.open(&[], frame).ok()?;
        session.take_outgoing()
    }

    fn open(&self, frame: &mut [u8]) -> Option<Notice> {
        match lock(&self.0).as_mut()?.open(&[], frame) {
            Ok(Opened::Message(notice)) => decode(notice).ok(),
            _ => None,
        }
    }

    /// The lock lasts until the frame is in the queue, so frames arrive in order.
    pub(crate) fn audit(&self, worker: &mut Worker, entry: &Entry<'_>) -> Result<(), Refusal> {
        let (message, mut frame) = (encode(entry), Vec::new());
        let mut session = lock(&self.0);
        let sealed = session.as_mut().ok_or(Refusal::Unavailable)?.seal(&[], &message, &mut frame);
        let sent = sealed.and_then(|()| worker.notify(Eid::HOST, AUDIT, &frame));
        sent.map_err(|_| Refusal::Unavailable)
    }
}

impl Service {
    pub(crate) fn take_notice(&self, worker: &Worker, frame: &mut [u8]) -> Option<Vec<u8>> {
        match self.host.open(frame)? {
            Notice::Start(owner) => return Some(encode(&self.start(worker, owner)).to_vec()),
            Notice::Attached { client, process } => lock(&self.table).attach(Eid(client), process),
            Notice::Left { client } => self.forget(Eid(client)),
        }
        Some(Vec::new())
    }

    fn start(&self, worker: &Worker, owner: OwnerSecret) -> host::Started {
        let mut store = lock(&self.store);
        if self.started.get().is_some() {
            return Err("the server has started already".into());
        }
        let seed = random::<32>().map_err(|refusal| refusal.to_string())?;
        let identity = Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed");
        let public = identity.public_key().as_ref().try_into().expect("it has 32 bytes");
        let contents = store.load(worker)?;
        lock(&self.table).replace(contents);
        self.started.get_or_init(|| Started { identity, owner });
        Ok(public)
    }

    /// Ends all that a client has begun.
    fn forget(&self, client: Eid) {
        // A copy that is busy is dropped when the next one begins.
        if let Ok(mut transfer) = self.transfer.try_lock() {
            transfer.take_if(|(owner, _)| *owner == client);
        }
        lock(&self.table).detach(client);
        lock(&self.logins).end(|login| login.client == client);
        lock(&self.channels).remove_owner(client);
    }
}
