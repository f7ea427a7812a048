//! A relay's thread. It gathers what the sockets have into batches, and writes out the answers.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use fastsgx_untrusted::{Error, Worker};
use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};

use super::connection::{id_of, Connection, Context, Phase, Settings, MAX_TURN_LEN};
use super::link::Link;
use crate::batch::{self, max_handshakes, Batch, Id, Kind, MAX_MESSAGE_LEN};

/// The tokens of no connection, since ids start at 1.
const LISTENER: Token = Token(0);
const WAKER: Token = Token(1);

/// While the server works on one batch, the relay gathers and sends the next.
const BATCHES_IN_FLIGHT: usize = 2;
/// A handshake takes as long as dozens of requests, and no answer leaves before its batch is done.
const HANDSHAKES_PER_BATCH: usize = 4;
/// How many clients are accepted before the others get their turn.
const ACCEPTS_PER_ROUND: usize = 64;
/// How often timeouts are checked. The server then gets a batch, even an empty one.
const TICK: Duration = Duration::from_secs(1);
/// At the limit on handshakes, one that has lasted this long makes room for a new client.
const SLOW_HANDSHAKE: Duration = Duration::from_secs(1);

pub(super) struct EventLoop {
    poll: Poll,
    /// Makes the loop send a batch. Closing it would discard a wake-up that has not been seen.
    pub(super) waker: Arc<Waker>,
    listener: TcpListener,
    context: Context,
    max_connections: usize,
    connections: HashMap<Id, Connection>,
    last_id: Id,
    /// The connections in their handshake. The lowest id is the oldest.
    handshakes: BTreeSet<Id>,
    /// Whether clients may be waiting to be accepted.
    has_clients: bool,
    /// The connections that have work, in the order of their turns.
    ready: VecDeque<Id>,
    /// The connections that the server is to forget.
    closed: Vec<Id>,
    /// The connections of each batch that has no whole answer yet.
    in_flight: VecDeque<Vec<Id>>,
    /// Whether the server gets a batch even if that is empty.
    owes_batch: bool,
    batch: Batch,
}

impl EventLoop {
    pub(super) fn new(listener: std::net::TcpListener, settings: Settings) -> io::Result<Self> {
        // The kernel lowers this to its own limit. std asks for only 128, too few for a burst.
        rustix::net::listen(&listener, i32::MAX)?;
        listener.set_nonblocking(true)?;
        let (poll, mut listener) = (Poll::new()?, TcpListener::from_std(listener));
        let registry = poll.registry().try_clone()?;
        registry.register(&mut listener, LISTENER, Interest::READABLE)?;
        Ok(EventLoop {
            poll,
            waker: Waker::new(&registry, WAKER)?.into(),
            listener,
            context: Context { settings, registry, now: Instant::now(), failure: None },
            max_connections: 0,
            connections: HashMap::new(),
            last_id: 0,
            handshakes: BTreeSet::new(),
            has_clients: false,
            ready: VecDeque::new(),
            closed: Vec::new(),
            in_flight: VecDeque::new(),
            owes_batch: false,
            batch: Batch::default(),
        })
    }

    /// Runs until its worker is stopped or its server is gone.
    pub(super) fn run(mut self, worker: &mut Worker, mut link: impl Link) -> Result<(), Error> {
        self.max_connections = link.open(worker)?.min(self.context.settings.max_connections);
        let (mut events, mut next_tick) = (Events::with_capacity(1024), Instant::now() + TICK);
        loop {
            // 1. Learn which sockets have changed. It sleeps here only if the server has no batch.
            let has_work =
                !(self.ready.is_empty() && self.closed.is_empty() && self.in_flight.is_empty());
            let timeout = match has_work || self.owes_batch || self.may_accept() {
                true => Duration::ZERO,
                false => next_tick.saturating_duration_since(self.context.now),
            };
            // With valid arguments, only a signal makes it fail, and then there are no events.
            let _ = self.poll.poll(&mut events, Some(timeout));
            self.context.now = Instant::now();
            for event in &events {
                match event.token() {
                    LISTENER => self.has_clients = true,
                    WAKER => self.owes_batch = true,
                    _ => self.update(id_of(event), |it, context| it.on_event(event, context)),
                }
            }
            if self.context.now >= next_tick {
                next_tick = self.context.now + TICK;
                self.tick();
            }
            self.accept();

            // 2. Send a batch.
            let has_sent =
                self.in_flight.len() < BATCHES_IN_FLIGHT && self.submit(worker, &mut link)?;

            // 3. Write out the answers. It waits for one unless another batch may be worth sending.
            let may_send_more =
                (has_sent || !self.ready.is_empty()) && self.in_flight.len() < BATCHES_IN_FLIGHT;
            let mut timeout = if may_send_more { Duration::ZERO } else { TICK };
            while !self.in_flight.is_empty() {
                let Some((answer, is_last)) = link.collect(worker, timeout)? else { break };
                for (id, kind, bytes) in batch::events(answer) {
                    self.update(id, |it, context| it.on_answer(kind, bytes, context));
                }
                for id in is_last.then(|| self.in_flight.pop_front()).flatten().unwrap_or_default()
                {
                    self.update(id, |it, _| it.is_scheduled = false);
                }
                timeout = Duration::ZERO;
            }
        }
    }

    /// Changes a connection if it is still there, and then queues it or drops it as need be.
    fn update(&mut self, id: Id, change: impl FnOnce(&mut Connection, &mut Context)) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let was_in_handshake = connection.phase == Phase::Handshake;
        change(connection, &mut self.context);
        connection.settle(self.context.now);
        if was_in_handshake && connection.phase != Phase::Handshake {
            self.handshakes.remove(&id);
        }
        let is_over = matches!(connection.phase, Phase::Closing | Phase::Closed);
        if is_over && std::mem::take(&mut connection.is_known_to_server) {
            self.closed.push(id);
        }
        if connection.phase == Phase::Closed {
            self.connections.remove(&id);
        } else if !connection.is_scheduled && connection.has_work() {
            connection.is_scheduled = true;
            self.ready.push_back(id);
        }
    }

    fn tick(&mut self) {
        let is_due = |it: &Connection| it.has_unsent() || it.has_timed_out(&self.context);
        let due = self.connections.iter().filter_map(|(&id, it)| is_due(it).then_some(id));
        for id in Vec::from_iter(due) {
            self.update(id, |it, context| {
                it.flush(context.now);
                if it.has_timed_out(context) {
                    it.abort();
                }
            });
        }
        if let Some(failure) = self.context.failure.take() {
            log::warn!("{failure}");
        }
        // An accept that has failed is tried again.
        (self.owes_batch, self.has_clients) = (true, true);
    }

    fn may_accept(&self) -> bool {
        let is_slow = |id| self.context.now - self.connections[id].since >= SLOW_HANDSHAKE;
        let has_room = self.handshakes.len() < max_handshakes(self.max_connections);
        self.has_clients && (has_room || self.handshakes.first().is_some_and(is_slow))
    }

    fn accept(&mut self) {
        for _ in 0..ACCEPTS_PER_ROUND {
            if !self.may_accept() {
                return;
            }
            match self.listener.accept().and_then(|(stream, _)| self.admit(stream)) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.has_clients = false,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.context.failure = Some(format!("cannot accept a client: {error}"));
                    self.has_clients = false;
                }
            }
        }
    }

    fn admit(&mut self, stream: mio::net::TcpStream) -> io::Result<()> {
        if self.handshakes.len() >= max_handshakes(self.max_connections) {
            let oldest = *self.handshakes.first().expect("the limit is not zero");
            self.update(oldest, |it, _| it.abort());
        }
        let limit = self.max_connections;
        if self.context.settings.connections.get() >= limit {
            self.context.failure =
                Some(format!("refused a client at the limit of {limit} connections"));
            return Ok(());
        }
        self.last_id += 1;
        self.connections
            .insert(self.last_id, Connection::new(self.last_id, stream, &self.context)?);
        self.handshakes.insert(self.last_id);
        Ok(())
    }

    /// Gathers a batch and sends it, and returns whether there was anything to send.
    fn submit(&mut self, worker: &mut Worker, link: &mut impl Link) -> Result<bool, Error> {
        let (mut batch, mut members) = (std::mem::take(&mut self.batch), Vec::new());
        batch.clear();
        let mut handshakes = 0;
        while batch.bytes().len() + MAX_TURN_LEN <= MAX_MESSAGE_LEN
            && handshakes < HANDSHAKES_PER_BATCH
        {
            // The closed ones go first, so that the server has room for the new ones.
            if let Some(id) = self.closed.pop() {
                batch.push(id, Kind::Close, &[]);
            } else if let Some(id) = self.ready.pop_front() {
                self.update(id, |it, context| it.take_turn(&mut batch, context.now));
                handshakes += usize::from(self.handshakes.contains(&id));
                members.push(id);
            } else {
                break;
            }
        }
        let is_wanted = std::mem::take(&mut self.owes_batch) || !batch.bytes().is_empty();
        if is_wanted {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            link.submit(worker, batch.bytes(), now)?;
            self.in_flight.push_back(members);
        } else {
            members.into_iter().for_each(|id| self.update(id, |it, _| it.is_scheduled = false));
        }
        self.batch = batch;
        Ok(is_wanted)
    }
}
