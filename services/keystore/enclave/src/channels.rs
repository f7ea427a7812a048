//! The clients' channels. A worker takes one out for as long as it serves a request of it.

use alloc::vec::Vec;

use fastsgx_keystore_protocol::{decode, encode, Opening};
use fastsgx_trusted::channel::{Opened, Session};
use fastsgx_trusted::{Eid, Request, Worker};
use p256::ecdsa::signature::Signer;
use p256::ecdsa::Signature;

use crate::log::respond;
use crate::state::Service;

impl Service {
    pub(crate) fn take_hello(
        &self,
        worker: &mut Worker,
        request: &Request,
        frame: &mut [u8],
    ) -> Option<Vec<u8>> {
        let identity = self.identity.lock(worker).clone()?;
        let (hello, mut session) = (frame.to_vec(), respond(worker));
        session.open(&[], frame).ok()?;
        let frame = session.take_outgoing()?;
        let signature: Signature = identity.sign(&encode(&(&hello, &frame)));

        let mut channels = self.channels.lock(worker);
        // Another worker may have heard by now that the client has left.
        let id = request.is_awaited().then(|| channels.next_id(request.from))?;
        channels.insert(id, session).ok()?;
        let opening = Opening { channel: id.1, frame: &frame, signature: &signature.to_bytes() };
        Some(encode(&opening).to_vec())
    }

    pub(crate) fn take_frame(
        &self,
        worker: &mut Worker,
        client: Eid,
        bytes: &mut [u8],
    ) -> Option<Vec<u8>> {
        let (number, frame) = bytes.split_first_chunk_mut()?;
        let id = (client, u64::from_le_bytes(*number));
        let mut session = self.channels.lock(worker).take(id)?;
        let reply = match session.open(&[], frame) {
            Ok(Opened::Message(message)) => {
                let answer = decode(message)
                    .and_then(|(login_id, request)| self.serve(worker, client, login_id, request));
                let mut frame = Vec::new();
                session.seal(&[], &encode(&answer), &mut frame).ok().map(|()| frame)
            }
            _ => session.take_outgoing(),
        };
        self.channels.lock(worker).put_back(id, Some(session).filter(Session::is_open));
        reply
    }

    /// Ends the channels and the logins of a client that has left.
    pub(crate) fn forget(&self, worker: &mut Worker, eid: &[u8]) -> Option<Vec<u8>> {
        let client = Eid(u32::from_le_bytes(eid.try_into().ok()?));
        self.channels.lock(worker).remove_owner(client);
        self.logins.lock(worker).end(|login| login.client == client);
        None
    }
}
