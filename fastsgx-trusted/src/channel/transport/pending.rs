//! Handshakes that have begun at a domain's ports. Any worker that accepts there can finish one.

use alloc::{collections::VecDeque, sync::Arc, vec::Vec};

use fastsgx_common::internal::{Endpoint, Frame, Lock, Platform, MAX_CONNECT_REQUEST_LEN};

use super::queues::{may_open, Address, Port};
use crate::channel::protocol::wire::{self, Kind};
use crate::channel::protocol::{Input, Session};
use crate::report::Policy;
use crate::{Error, Fault, Worker};

pub(crate) struct PendingHandshakes {
    /// Oldest first.
    waiting: Lock<VecDeque<(Port, Address, Session)>>,
    /// The most handshakes that are kept. A further one evicts the oldest.
    limit: usize,
    platform: Arc<dyn Platform>,
}

impl PendingHandshakes {
    pub(crate) fn of(worker: &Worker) -> Arc<Self> {
        worker.shared(|| PendingHandshakes {
            waiting: Lock::default(),
            limit: worker.max_handshakes(),
            platform: worker.platform(),
        })
    }

    fn take(&self, port: Port, address: Address) -> Option<Session> {
        let mut waiting = self.waiting.lock(|| self.platform.yield_now());
        let place = waiting.iter().position(|entry| (entry.0, entry.1) == (port, address))?;
        waiting.remove(place).map(|(_, _, session)| session)
    }

    fn keep(&self, port: Port, address: Address, session: Session) {
        let mut waiting = self.waiting.lock(|| self.platform.yield_now());
        if waiting.len() == self.limit {
            waiting.pop_front();
        }
        waiting.push_back((port, address, session));
    }

    /// Handles one frame of a handshake at `port`. If that completes the handshake, it returns the
    /// session, whose last frame the caller must send from its own inbox. With no `policy` the port is
    /// full, and rejects the peer.
    pub(crate) fn answer(
        &self,
        worker: &mut Worker,
        port: Port,
        policy: Option<&Policy>,
        request: Frame,
    ) -> Result<Option<(Address, Session)>, Error> {
        if request.endpoint != Endpoint::Port(port.0) {
            return Ok(None);
        }
        let (address, mut frame) = (Address::of_sender(&request), Vec::new());
        if request.len() <= MAX_CONNECT_REQUEST_LEN && request.copy_to(&mut frame).is_err() {
            return Ok(None);
        }
        drop(request);
        let policy = policy.filter(|_| may_open(worker, address.eid));
        let kind = wire::parse(&frame).map(|(kind, _)| kind);
        let answer = match (self.take(port, address), policy, kind) {
            _ if wire::is_final(&frame) => None,
            (_, None, _) | (None, _, Ok(Kind::Evidence)) => Some(wire::reject(Fault::Busy)),
            (None, _, Err(fault)) => Some(wire::reject(fault)),
            (known, Some(policy), _) => {
                let mut session =
                    known.unwrap_or_else(|| Session::respond(worker, policy, &port.context()));
                // Another worker may have begun the handshake. The policy of the worker that gets the
                // channel applies.
                session.policy.clone_from(policy);
                let input = session.receive(&[], &mut frame);
                if input == Ok(Input::Established) {
                    return Ok(Some((address, session)));
                }
                let answer = session.take_outgoing();
                if input.is_ok() {
                    self.keep(port, address, session);
                }
                answer
            }
        };
        // A peer whose queue is full must not block the port, so the frame may be deferred.
        answer.map_or(Ok(()), |answer| worker.send_or_defer_frame(address.envelope(0), answer))?;
        Ok(None)
    }
}
