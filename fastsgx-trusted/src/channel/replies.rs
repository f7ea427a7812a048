//! How a server answers its clients.

use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::time::Duration;

use fastsgx_common::service::__private::{DeferredCall, SealedCall};

use super::calls::{write_error, NO_REPLY};
use super::deferred::{Caller, Deferred, Tray};
use super::transport::Address;
use super::wire::Kind;
use super::Session;
use crate::{Error, Fault, Worker};

/// How long a reply waits for room in its caller's domain, while every other client waits too.
const REPLY_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Client {
    pub(super) session: Session,
    /// Replaced when the channel ends or is reset, which voids the calls that are still open.
    pub(super) epoch: Arc<()>,
}

/// The sending half of a server.
pub(super) struct Outlet {
    pub(super) tray: Arc<Tray>,
    pub(super) outgoing: Vec<u8>,
}

impl Outlet {
    /// Sends the session's own frame, if it has one. One that finds no room goes later.
    #[inline]
    pub(super) fn flush(&self, worker: &mut Worker, address: Address, session: &mut Session) {
        let Some(frame) = session.take_outgoing() else { return };
        let envelope = address.envelope(self.tray.inbox.number());
        if worker.send_frame(envelope, &frame, Duration::ZERO) == Err(Error::TimedOut) {
            self.tray.inbox.leave(envelope, frame);
        }
    }

    /// Sends a call's result, or its error. If it cannot send the result, it sends why.
    pub(super) fn reply(
        &mut self,
        worker: &mut Worker,
        (address, number): (Address, u32),
        Client { session, epoch }: &mut Client,
        reply: Result<&[u8], Error>,
    ) {
        let number = number.to_le_bytes();
        let limit = worker.max_frame_len().saturating_sub(Session::OVERHEAD + number.len());
        let mut seal = |kind, bytes: &[u8]| match bytes.len() {
            len if len > limit => Err(Error::too_large(len, limit)),
            _ => session.seal_data(kind, &[], [&number, bytes], &mut self.outgoing),
        };
        let sent = reply
            .and_then(|bytes| seal(Kind::Reply, bytes))
            .or_else(|error| seal(Kind::Failure, &write_error(error)))
            .and_then(|()| {
                let envelope = address.envelope(self.tray.inbox.number());
                worker.send_frame(envelope, &self.outgoing, REPLY_PATIENCE)
            });
        if sent.is_err() {
            session.fail(Fault::Unsent);
            *epoch = Arc::new(());
            self.flush(worker, address, session);
        }
    }
}

/// A call whose method is running.
pub(super) struct Running<'a> {
    pub(super) outlet: &'a mut Outlet,
    pub(super) client: &'a mut Client,
    pub(super) address: Address,
    /// [`NO_REPLY`] once it has been answered or deferred.
    pub(super) number: u32,
}

impl Running<'_> {
    pub(super) fn reply(&mut self, worker: &mut Worker, reply: Result<&[u8], Error>) {
        let number = core::mem::replace(&mut self.number, NO_REPLY);
        if number != NO_REPLY {
            self.outlet.reply(worker, (self.address, number), self.client, reply);
        }
    }
}

impl SealedCall for Running<'_> {
    fn answer(&mut self, worker: &mut Worker, reply: &[u8]) {
        self.reply(worker, Ok(reply));
    }

    fn defer(&mut self) -> Box<dyn DeferredCall> {
        let number = core::mem::replace(&mut self.number, NO_REPLY);
        let caller =
            Caller { address: self.address, number, epoch: Arc::downgrade(&self.client.epoch) };
        let tray = Arc::downgrade(&self.outlet.tray);
        Box::new(Deferred { tray, caller: (number != NO_REPLY).then_some(caller) })
    }
}
