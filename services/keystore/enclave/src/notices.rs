//! What the host tells the enclave: to start, and which clients have attached and left.

use fastsgx_keystore_protocol::host::{self, Notice};
use fastsgx_keystore_protocol::{encode, OwnerSecret};
use fastsgx_trusted::{Eid, Worker};
use ring::signature::{Ed25519KeyPair, KeyPair};

use crate::lock::lock;
use crate::random::random;
use crate::state::{Service, Started};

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
