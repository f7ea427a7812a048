//! Receiving requests, and answering them.

use core::time::Duration;

use super::wait::Patience;
use super::Worker;
use crate::call::{Body, Cell, ReplyTo};
use crate::filter::Filter;
use crate::memory::SHORT;
use crate::queue::{Header, Slot};
use crate::{Eid, Error, Mid, Request};

/// How long a reply waits for a buffer. Those in use may hold replies that the caller will collect
/// only after this one.
const REPLY_PATIENCE: Duration = Duration::from_secs(1);

impl Worker {
    /// Waits for the first request from `from` with the identifier `mid`; `None` matches any.
    ///
    /// Requests share the domain's queue and quota with messages, and keep the same promises.
    /// This passes over messages, as [`recv`](Self::recv) passes over requests.
    ///
    /// ```
    /// # use fastsgx_common::{Error, Worker};
    /// fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    ///     loop {
    ///         let request = worker.recv_request(None, None)?;
    ///         let mut bytes = request.payload.to_vec();
    ///         bytes.reverse();
    ///         worker.reply(request, &bytes)?;
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    #[inline]
    pub fn recv_request(
        &mut self,
        from: impl Into<Option<Eid>>,
        mid: impl Into<Option<Mid>>,
    ) -> Result<Request, Error> {
        let filter = self.filter(from.into(), mid.into())?;
        self.take_request(filter.of_requests(), Patience::Endless)
    }

    /// Like [`recv_request`](Self::recv_request), but gives `None` instead of waiting.
    pub fn try_recv_request(
        &mut self,
        from: impl Into<Option<Eid>>,
        mid: impl Into<Option<Mid>>,
    ) -> Result<Option<Request>, Error> {
        let filter = self.filter(from.into(), mid.into())?;
        match self.take_request(filter.of_requests(), Patience::None) {
            Err(Error::Full) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Like [`recv_request`](Self::recv_request), but gives [`Error::TimedOut`] after `timeout`.
    pub fn recv_request_timeout(
        &mut self,
        from: impl Into<Option<Eid>>,
        mid: impl Into<Option<Mid>>,
        timeout: Duration,
    ) -> Result<Request, Error> {
        let filter = self.filter(from.into(), mid.into())?;
        self.take_request(filter.of_requests(), timeout.into())
    }

    /// Answers a request with a copy of `bytes`.
    ///
    /// It gives `false` if the reply was discarded: the caller wanted none, had given up or has
    /// failed. After `true`, collecting the call gives this reply, even if a timeout has passed.
    ///
    /// More than 64 bytes need a buffer of the caller's domain. If it has none to spare for a
    /// second, the caller gets [`Error::Full`] and this gives `false`.
    ///
    /// # Errors
    ///
    /// [`Error::TooLarge`], which the caller gets too; [`Error::OtherDomain`].
    #[inline]
    pub fn reply(&mut self, mut request: Request, bytes: &[u8]) -> Result<bool, Error> {
        drop(request.payload);
        self.answer(&mut request.reply_to, bytes)
    }

    /// Hands a request on to another domain with a new `mid` and new `bytes`. That domain's reply
    /// goes straight to the caller. It waits if the destination is full.
    ///
    /// ```
    /// # use fastsgx_common::{Eid, Error, Worker};
    /// # fn relay(worker: &mut Worker) -> Result<(), Error> {
    /// let request = worker.recv_request(Eid::HOST, None)?;
    /// let (mid, bytes) = (request.mid, request.payload.to_vec());
    /// worker.forward(request, Eid(2), mid, &bytes)?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`send_bytes`](Self::send_bytes), which fail the call too; [`Error::OtherDomain`].
    pub fn forward(
        &mut self,
        mut request: Request,
        to: Eid,
        mid: Mid,
        bytes: &[u8],
    ) -> Result<(), Error> {
        drop(request.payload);
        self.hand_on(&mut request.reply_to, to, mid, bytes)
    }

    #[inline]
    fn take_request(&mut self, filter: Filter, patience: Patience) -> Result<Request, Error> {
        if !self.serves {
            self.domain.region.check_process()?;
            self.domain.region.add_server();
            self.serves = true;
        }
        if self.consumer.reach() != 0 {
            let mut slot = self.consumer.ready(&self.memory);
            if slot.header == Header::EMPTY && patience.may_wait() {
                slot = self.await_request();
            }
            if filter.matches(slot.header) && !self.is_stopped() && self.consumer.take_fast(1) {
                self.after_take(1);
                return Request::open(&mut self.desk, slot, self.consumer.last_annex());
            }
        }
        self.receive_slowly(filter, patience)
    }

    /// Spins briefly on an empty slot, and copies it. In steady traffic every wait ends here.
    #[inline]
    fn await_request(&mut self) -> Slot {
        let annex = self.consumer.next_annex();
        // The annex is another cache line. Fetching it all along keeps it from costing a second miss.
        let has_news = || {
            self.memory.prefetch(annex);
            self.consumer.has_news(&self.memory)
        };
        if self.pace.spin_until(has_news) {
            self.pace.spinning_paid_off();
        }
        self.consumer.ready(&self.memory)
    }

    #[inline]
    pub(crate) fn answer(&mut self, reply_to: &mut ReplyTo, bytes: &[u8]) -> Result<bool, Error> {
        self.domain.region.check_process()?;
        let Some(cell) = reply_to.cell(&self.desk)? else { return Ok(false) };
        let is_delivered = if bytes.len() <= SHORT {
            cell.answer(&self.domain.region, Body::Short(bytes))
        } else {
            match self.answer_with_buffer(reply_to.caller, cell, bytes) {
                Ok(is_delivered) => is_delivered,
                Err(error @ (Error::Full | Error::PeerGone(_) | Error::Stopped)) => {
                    reply_to.fail(error);
                    false
                }
                Err(error) => return Err(reply_to.fail(error)),
            }
        };
        self.sent.add(is_delivered.into());
        reply_to.release(&mut self.desk);
        Ok(is_delivered)
    }

    #[inline(never)]
    fn answer_with_buffer(&mut self, caller: Eid, cell: Cell, bytes: &[u8]) -> Result<bool, Error> {
        if cell.has_ended(&self.memory) {
            return Ok(false);
        }
        let (pool, name) = match self.store_buffer(caller, 0, bytes, &mut REPLY_PATIENCE.into()) {
            Err(Error::TimedOut) => Err(Error::Full),
            other => other,
        }?;
        let is_delivered = cell.answer(&self.domain.region, Body::Buffer(name));
        if !is_delivered {
            self.domain.region.free_buffer(&pool, name.index);
        }
        Ok(is_delivered)
    }

    pub(crate) fn hand_on(
        &mut self,
        reply_to: &mut ReplyTo,
        to: Eid,
        mid: Mid,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let cell = reply_to.cell(&self.desk)?;
        let label = (reply_to.caller, mid, reply_to.ticket);
        let mut send = || {
            self.routes.open(&self.domain.region, self.seat, to)?;
            if let Some(cell) = cell {
                cell.begin_handing(&self.domain.region, to);
            }
            self.push_request(to, label, bytes, &mut Patience::Endless)
        };
        send().map_err(|error| reply_to.fail(error))?;
        if let Some(cell) = cell {
            cell.end_handing(&self.domain.region, to);
        }
        reply_to.release(&mut self.desk);
        Ok(())
    }
}
