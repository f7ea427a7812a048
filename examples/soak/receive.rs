//! A worker's main loop: receive with one filter after another, check, and pass runs on.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use fastsgx_untrusted::{Eid, Error, Message, Mid};

use crate::fault::{Fault, Kind};
use crate::run::{fill, index_of, Name, Run, RunId, MIDS, SHORT_BUFFER};
use crate::send::{Actor, Form, MOMENT};

/// A worker returns after at most this many messages, which bounds what it remembers.
const LONGEST_LIFE: usize = 100_000;
/// The most messages that it takes with one filter.
const LONGEST_TURN: usize = 512;
/// One turn in this many has a filter. It can send a whole queue to the backlog, so more of them
/// would leave few messages for the fast paths.
const FILTER_EVERY: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Filter {
    from: Option<Eid>,
    mid: Option<Mid>,
}

/// For each mid, the value up to which no message of one sender can remain.
type Floors = [u64; MIDS];

pub struct Receiver<'a> {
    actor: Actor<'a>,
    /// Each domain has one sweeper, which never waits with a filter and so leaves nothing behind.
    is_sweeper: bool,
    last_sender: Eid,
    floors: HashMap<Name, Floors>,
    expected: Vec<u8>,
}

impl<'a> Receiver<'a> {
    pub fn new(actor: Actor<'a>, is_sweeper: bool) -> Self {
        let (floors, expected) = Default::default();
        Receiver { actor, is_sweeper, last_sender: Eid::HOST, floors, expected }
    }

    /// Works until its time is up or it is stopped.
    pub fn live(mut self) -> Result<(), Fault> {
        let mut life = 1 + self.actor.rng.usize(..LONGEST_LIFE);
        let (mut messages, mut completed) = (Vec::new(), Vec::new());
        let mut must_widen = false;
        while life > 0 {
            self.hold_back()?;
            let filter = if must_widen { Filter::default() } else { self.choose_filter() };
            let form = self.choose_form(filter);
            let outcome = self.take(filter, form, &mut messages);

            for group in messages.chunk_by(|a, b| RunId::of(a.value) == RunId::of(b.value)) {
                let (run, is_complete) =
                    self.actor.world.ledger.tick_off(RunId::of(group[0].value), group)?;
                self.check(&run, filter, group)?;
                completed.extend(is_complete.then_some(run));
            }
            life = life.saturating_sub(messages.len());
            messages.clear();
            for run in completed.drain(..) {
                if run.shape.circulates {
                    self.actor.pass_on(run.id.page())?;
                } else {
                    self.actor.world.ledger.return_page(run.id.page());
                }
            }

            must_widen = false;
            match outcome {
                Err(Error::Stopped) => break,
                Err(Error::TimedOut) if form == Form::Timeout => {}
                Err(Error::Backlog { .. }) if filter != Filter::default() => must_widen = true,
                other => other?,
            }
        }
        Ok(())
    }

    /// During a flood of this domain, waits until its queue is full.
    fn hold_back(&self) -> Result<(), Error> {
        let (world, eid) = (self.actor.world, self.actor.worker.eid());
        let paused = &world.paused[eid.0 as usize];
        while paused.load(Relaxed) {
            let depth = self.actor.worker.counters(eid)?.queue_depth as usize;
            world.tally.deepest_queue.fetch_max(depth, Relaxed);
            thread::sleep(MOMENT);
            if depth >= world.options.scale.queue_capacity {
                paused.store(false, Relaxed);
            }
        }
        Ok(())
    }

    fn choose_filter(&mut self) -> Filter {
        let rng = &mut self.actor.rng;
        let (from, mid) = (Some(self.last_sender), Some(Mid(rng.usize(..MIDS) as u32)));
        match rng.usize(..3 * FILTER_EVERY) {
            0 => Filter { from, mid: None },
            1 => Filter { from: None, mid },
            2 => Filter { from, mid },
            _ => Filter::default(),
        }
    }

    fn choose_form(&mut self, filter: Filter) -> Form {
        match Form::random(&mut self.actor.rng) {
            _ if self.is_sweeper && filter != Filter::default() => Form::Try,
            // That domain may not send here again for a long time.
            Form::Wait if filter.from.is_some() => Form::Timeout,
            form => form,
        }
    }

    /// Takes some messages, singly or as a batch. Only the first call has the given form.
    fn take(
        &mut self,
        filter: Filter,
        form: Form,
        messages: &mut Vec<Message>,
    ) -> Result<(), Error> {
        let Actor { world, worker, rng, .. } = &mut self.actor;
        let (Filter { from, mid }, most) = (filter, 1 + rng.usize(..LONGEST_TURN));
        if rng.usize(..3) != 0 {
            let taken = match form {
                Form::Wait => worker.recv_batch(from, mid, messages, most),
                Form::Try => worker.try_recv_batch(from, mid, messages, most),
                Form::Timeout => worker.recv_batch_timeout(from, mid, messages, most, MOMENT),
            };
            world.tally.batched.fetch_add(taken? as u64, Relaxed);
            return Ok(());
        }
        match form {
            Form::Wait => messages.push(worker.recv(from, mid)?),
            Form::Try => {}
            Form::Timeout => messages.push(worker.recv_timeout(from, mid, MOMENT)?),
        }
        while messages.len() < most {
            let Some(message) = worker.try_recv(from, mid)? else { break };
            messages.push(message);
        }
        Ok(())
    }

    /// Checks the labels, the order and the bytes of some messages of one run.
    fn check(&mut self, run: &Run, filter: Filter, messages: &[Message]) -> Result<(), Fault> {
        let (eid, tally) = (self.actor.worker.eid(), &self.actor.world.tally);
        let floors = self.floors.entry(run.sender).or_default();
        let (mut buffers, mut bytes) = (0, 0);
        for message in messages {
            let &Message { from, mid, value, .. } = message;
            let fault = |kind: Kind| {
                let which = format!("number {} of {run:?}", index_of(value));
                Err(kind.fault(format!("{eid} took {message:?} with {filter:?}, {which}")))
            };
            let matches = filter.from.unwrap_or(from) == from && filter.mid.unwrap_or(mid) == mid;
            if !matches || (from, eid, mid) != (run.from, run.shape.to, run.mid(value)) {
                return fault(Kind::Label);
            }

            if value <= floors[mid.0 as usize] {
                return fault(Kind::Order);
            }
            match filter.mid {
                Some(_) => floors[mid.0 as usize] = value,
                None => *floors = floors.map(|floor| floor.max(value)),
            }

            match (&message.buffer, run.buffer_len(value)) {
                (None, None) => {}
                (Some(buffer), Some(len)) => {
                    fill(&mut self.expected, value, len);
                    if buffer.to_vec() != self.expected {
                        return fault(Kind::Contents);
                    }
                    if len > SHORT_BUFFER {
                        tally.longest_buffer.fetch_max(len, Relaxed);
                        self.expected = Vec::new();
                    }
                    (buffers, bytes) = (buffers + 1, bytes + len as u64);
                }
                _ => return fault(Kind::Contents),
            }
        }
        self.last_sender = run.from;
        let count = messages.len() as u64;
        tally.buffers.fetch_add(buffers, Relaxed);
        tally.bytes.fetch_add(bytes, Relaxed);
        tally.filtered.fetch_add(if filter == Filter::default() { 0 } else { count }, Relaxed);
        tally.checked.fetch_add(count, Relaxed);
        Ok(())
    }
}
