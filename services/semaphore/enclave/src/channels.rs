//! The channels of enclaves. Their frames travel as requests and replies, one for one.

use alloc::vec::Vec;

use fastsgx_semaphore_trusted::wire::{self, Head, Op, Reply, CONTEXT};
use fastsgx_semaphore_trusted::Refusal;
use fastsgx_trusted::channel::{Opened, Session};
use fastsgx_trusted::{Eid, Worker};

use crate::parties::{Party, Requester};
use crate::state::Server;

impl Server {
    /// Serves a request that holds a channel's number and a frame. The reply has the same form.
    pub(crate) fn serve_sealed(
        &mut self,
        worker: &mut Worker,
        from: Eid,
        mut request: Vec<u8>,
    ) -> Result<Vec<u8>, Refusal> {
        let (mut number, _) = wire::word(&request)?;
        // The number zero asks for a new channel.
        if number == 0 {
            let id = self.channels.next_id(from);
            let session = Session::respond(worker, &self.policy, CONTEXT);
            number = self.channels.insert(id, session).map_or(0, |()| id.1);
        }
        let Some(mut session) = self.channels.take((from, number)) else {
            self.counts.refused += 1;
            return Ok([0; 8].into());
        };
        let (party, mut frame) = (Party::Channel(number), Vec::new());
        let goes_on = match session.open(&[], &mut request[8..]) {
            Ok(Opened::Message(message)) => {
                let requester = Requester { party, enclave: session.peer() };
                let request = Head::decode(message);
                let reply =
                    request.and_then(|(head, tail)| self.perform(worker, requester, head, tail));
                let reply: Reply = reply.unwrap_or_else(|refusal| self.refuse(refusal));
                session.seal(&[], reply.as_bytes(), &mut frame).is_ok()
                    && request.map_or(true, |(head, _)| head.op != Op::Disconnect)
            }
            opened => {
                self.counts.refused += u64::from(opened.is_err());
                frame = session.take_outgoing().unwrap_or_default();
                opened.is_ok()
            }
        };
        self.channels.put_back((from, number), goes_on.then_some(session));
        if !goes_on {
            self.forget(worker, party);
        }
        Ok([&number.to_le_bytes()[..], &frame].concat())
    }

    /// Ends the channels of a client that has left. Its offers can go to others even if the host lies,
    /// since a waiter has no token until it has been told so over its channel.
    pub(crate) fn end_channels(&mut self, worker: &mut Worker, client: Eid) {
        for number in self.channels.remove_owner(client) {
            self.forget(worker, Party::Channel(number));
        }
    }
}
