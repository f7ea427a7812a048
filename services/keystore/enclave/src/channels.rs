//! The clients' channels. A worker takes one out for as long as it serves a request of it.

use fastsgx_keystore_protocol::host::Process;
use fastsgx_keystore_protocol::{decode, encode, Answer, Opening, Refusal, Sender};
use fastsgx_trusted::channel::{Opened, Session};
use fastsgx_trusted::{Eid, Request, Worker};

use crate::host::respond;
use crate::lock::lock;
use crate::state::{Caller, Service};

impl Service {
    pub(crate) fn take_hello(
        &self,
        worker: &Worker,
        request: &Request,
        frame: &mut [u8],
    ) -> Option<Vec<u8>> {
        let identity = &self.started.get()?.identity;
        let (hello, mut session) = (frame.to_vec(), respond(worker));
        session.open(&[], frame).ok()?;
        let frame = session.take_outgoing()?;
        let signature = identity.sign(&encode(&(&hello, &frame)));

        let mut channels = lock(&self.channels);
        // Another worker may have heard by now that the client has left.
        let id = request.is_awaited().then(|| channels.next_id(request.from))?;
        channels.insert(id, session).ok()?;
        let opening = Opening { channel: id.1, frame: &frame, signature: signature.as_ref() };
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
        let mut session = lock(&self.channels).take(id)?;
        let reply = match session.open(&[], frame) {
            Ok(Opened::Message(message)) => {
                let (answer, mut frame) = (self.answer(worker, client, message), Vec::new());
                session.seal(&[], &encode(&answer), &mut frame).ok().map(|()| frame)
            }
            _ => session.take_outgoing(),
        };
        lock(&self.channels).put_back(id, Some(session).filter(Session::is_open));
        reply
    }

    fn answer(&self, worker: &mut Worker, client: Eid, message: &[u8]) -> Result<Answer, Refusal> {
        let (sender, context, request): (Sender, _, _) = decode(message)?;
        let Process { pid, uid } = lock(&self.table).process(client).ok_or(Refusal::Malformed)?;
        // A web server's worker attaches as root, and then becomes another user.
        let process = Process { pid, uid: if uid == 0 { sender.uid } else { uid } };
        self.serve_audited(worker, &Caller { client, process, sender, context }, request)
    }
}
