//! The clients' channels. A worker takes one out for as long as it serves a request of it.

use alloc::{collections::BTreeMap, vec::Vec};

use fastsgx_keystore_protocol::{decode, encode, Opening};
use fastsgx_trusted::channel::{Opened, Session};
use fastsgx_trusted::{Eid, Request, Worker};
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{Signature, SigningKey};

use crate::clerk::respond;
use crate::lock::Lock;
use crate::Service;

const MAX_CHANNELS: usize = 4096;

#[derive(Default)]
struct Open {
    /// By client and number. Each is `None` while a worker has it.
    sessions: BTreeMap<(Eid, u64), Option<Session>>,
    last: u64,
}

#[derive(Default)]
pub(crate) struct Channels {
    open: Lock<Open>,
    /// Signs each opening. No client is served before there is one.
    pub(crate) identity: Lock<Option<SigningKey>>,
}

impl Service {
    pub(crate) fn take_hello(
        &self,
        worker: &mut Worker,
        request: &Request,
        frame: &mut [u8],
    ) -> Option<Vec<u8>> {
        let identity = self.channels.identity.lock(worker).clone()?;
        let (hello, mut session) = (frame.to_vec(), respond(worker));
        session.open(&[], frame).ok()?;
        let frame = session.take_outgoing()?;
        let signature: Signature = identity.sign(&encode(&(&hello, &frame)));

        let Open { sessions: open, last } = &mut *self.channels.open.lock(worker);
        // Another worker may have heard by now that the client has left.
        if open.len() == MAX_CHANNELS || !request.is_awaited() {
            return None;
        }
        *last += 1;
        open.insert((request.from, *last), Some(session));
        Some(
            encode(&Opening { channel: *last, frame: &frame, signature: &signature.to_bytes() })
                .to_vec(),
        )
    }

    pub(crate) fn take_frame(
        &self,
        worker: &mut Worker,
        client: Eid,
        bytes: &mut [u8],
    ) -> Option<Vec<u8>> {
        let (number, frame) = bytes.split_first_chunk_mut()?;
        let name = (client, u64::from_le_bytes(*number));
        let mut session = self.channels.open.lock(worker).sessions.get_mut(&name)?.take()?;
        let reply = match session.open(&[], frame) {
            Ok(Opened::Message(message)) => {
                let answer = decode(message)
                    .and_then(|(ticket, request)| self.serve(worker, client, ticket, request));
                let mut frame = Vec::new();
                session.seal(&[], &encode(&answer), &mut frame).ok().map(|()| frame)
            }
            _ => session.take_outgoing(),
        };
        let open = &mut self.channels.open.lock(worker).sessions;
        match open.get_mut(&name) {
            Some(place) if session.is_open() => *place = Some(session),
            _ => drop(open.remove(&name)),
        }
        reply
    }

    /// Ends the channels and the logins of a client that has left.
    pub(crate) fn forget(&self, worker: &mut Worker, eid: &[u8]) -> Option<Vec<u8>> {
        let client = Eid(u32::from_le_bytes(eid.try_into().ok()?));
        self.channels.open.lock(worker).sessions.retain(|(eid, _), _| *eid != client);
        self.logins.lock(worker).end(|login| login.client == client);
        None
    }
}
