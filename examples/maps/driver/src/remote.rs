//! A map in enclaves, and the client that talks to it.
//!
//! With one worker an enclave, requests are served in the order they were sent. A put then needs
//! no answer, and the answer to a final `COUNT` shows that every put is applied.
//!
//! Several workers take requests in order but finish them in any order. There each put is
//! acknowledged, and the client keeps the keys of the puts in flight. It goes on without waiting,
//! unless its next request names one of those keys. So no two requests for one key ever race, each
//! get has one right answer, and every put is applied once none is in flight.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use fastsgx_untrusted::{initialize, Eid, Message, Runtime, Visitor, Worker, WorkerHandle};
use maps_enclave::maps::{Capacity, Key};
use maps_enclave::protocol::{
    Value, APPLIED, COUNT, FOUND, GET, MISSING, PUT, PUT_AND_ACK, REFUSED, STORED, VALUE_LEN,
};
use maps_enclave::{Role, Setup, Structure};

use crate::{Failure, Site, Store};

/// The enclave that takes the host's requests.
const FRONT: Eid = Eid(1);
/// The value enclave of a map that is split in two.
const VALUES: Eid = Eid(2);
/// The most acknowledged puts in flight. Their acknowledgements must fit in the host's queue, or
/// the host and the enclave could each wait for the other to make room.
const WINDOW: usize = 1024;
/// How many puts may wait for a visit to the value enclave.
const PUTS_A_VISIT: u64 = 256;
/// How long an answer may take, so that a lost one fails the run and does not hang it.
const TIMEOUT: Duration = Duration::from_secs(30);

/// How a map is spread over enclaves and workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One enclave with one worker.
    OneEnclave(Structure),
    /// The keys in one enclave and the values in another, with one worker each.
    TwoEnclaves(Structure),
    /// The same, but the host's thread runs the value enclave while it would otherwise wait. That
    /// takes two cores in place of three.
    TwoEnclavesOneVisited(Structure),
    /// One enclave in which this many workers share a lock-free hashmap.
    SharedHashmap(NonZeroUsize),
}

impl Layout {
    /// The role of each enclave, by eid. The last one answers the host.
    pub fn roles(self) -> Vec<Role> {
        match self {
            Self::OneEnclave(structure) => vec![Role::Whole(structure)],
            Self::TwoEnclaves(structure) => {
                vec![Role::Keys { structure, values: VALUES }, Role::Values]
            }
            Self::TwoEnclavesOneVisited(structure) => {
                vec![Role::Keys { structure, values: VALUES }, Role::VisitedValues { keys: FRONT }]
            }
            Self::SharedHashmap(_) => vec![Role::SharedHashmap],
        }
    }

    /// The number of workers in each enclave.
    pub fn workers(self) -> usize {
        match self {
            Self::OneEnclave(_) | Self::TwoEnclaves(_) | Self::TwoEnclavesOneVisited(_) => 1,
            Self::SharedHashmap(workers) => workers.get(),
        }
    }
}

/// When a put returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Puts {
    /// Once it is sent, as in the paper.
    DoNotWait,
    /// Once it is applied, as behind a blocking call.
    Wait,
}

/// How the client learns that its puts are applied.
#[derive(Debug)]
enum Tracking {
    /// It compares this count of puts with the enclave's.
    Counted { sent: u64 },
    /// It waits for each put's acknowledgement.
    Awaited,
    /// It collects the acknowledgements of these keys as they come.
    InFlight(HashSet<Key>),
}

/// A map in enclaves, with the runtime that holds them.
#[derive(Debug)]
pub struct Remote {
    runtime: Runtime,
    workers: Vec<WorkerHandle>,
    /// The value enclave's worker, if that has no thread.
    visitor: Option<Visitor>,
    host: Worker,
    /// The enclave that answers.
    back: Eid,
    tracking: Tracking,
    gets_in_flight: usize,
    found: Value,
}

impl Remote {
    /// Starts an empty map in native enclaves.
    pub fn start(layout: Layout, capacity: Capacity, puts: Puts) -> Result<Self, Failure> {
        Self::start_at(&Site::Native, layout, capacity, puts)
    }

    /// Starts the enclaves and workers of an empty map.
    pub fn start_at(
        site: &Site,
        layout: Layout,
        capacity: Capacity,
        puts: Puts,
    ) -> Result<Self, Failure> {
        let roles = layout.roles();
        let (runtime, host) = initialize(
            roles
                .iter()
                .map(|&role| site.enclave().startup_bytes(Setup { role, capacity }.encode())),
        )?;
        let back = Eid(roles.len() as u32);
        let is_visited = matches!(layout, Layout::TwoEnclavesOneVisited(_));
        let visitor = is_visited.then(|| runtime.visitor(back)).transpose()?;
        let workers = (FRONT.0..=if is_visited { FRONT.0 } else { back.0 })
            .flat_map(|eid| (0..layout.workers()).map(move |_| Eid(eid)))
            .map(|eid| runtime.new_worker(eid))
            .collect::<Result<_, _>>()?;
        let tracking = match puts {
            Puts::Wait => Tracking::Awaited,
            Puts::DoNotWait if layout.workers() == 1 => Tracking::Counted { sent: 0 },
            Puts::DoNotWait => Tracking::InFlight(HashSet::with_capacity(WINDOW)),
        };
        Ok(Self {
            runtime,
            workers,
            visitor,
            host,
            back,
            tracking,
            gets_in_flight: 0,
            found: [0; VALUE_LEN],
        })
    }

    /// How often the workers have left their enclaves so far.
    pub fn exits(&self) -> Result<u64, Failure> {
        (FRONT.0..=self.back.0).map(|eid| Ok(self.runtime.counters(Eid(eid))?.exits)).sum()
    }

    /// Shuts the runtime down, and fails if a worker did.
    pub fn finish(self) -> Result<(), Failure> {
        for worker in self.workers {
            worker.stop();
            worker.join()?;
        }
        self.runtime.shutdown()?;
        Ok(())
    }

    /// Sends a get, and does not wait for its answer. Several can be in flight if each enclave has one
    /// worker and puts do not wait, since the answers then come in order.
    pub(crate) fn start_get(&mut self, key: Key) -> Result<(), Failure> {
        self.wait_while(|keys| keys.contains(&key))?;
        self.gets_in_flight += 1;
        Ok(self.host.send(FRONT, GET, key)?)
    }

    /// Waits for the answer to the oldest get in flight.
    pub(crate) fn finish_get(&mut self) -> Result<Option<&Value>, Failure> {
        let answer = self.answer()?;
        self.gets_in_flight -= 1;
        match (answer.mid, answer.buffer) {
            (FOUND, Some(buffer)) if buffer.len() == VALUE_LEN => {
                buffer.copy_to(&mut self.found)?;
                Ok(Some(&self.found))
            }
            (MISSING, None) => Ok(None),
            (mid, _) => Err(Failure::Unexpected(mid)),
        }
    }

    /// Receives one message. `None` if it acknowledged a put in flight.
    fn receive(&mut self) -> Result<Option<Message>, Failure> {
        let message = loop {
            let Some(visitor) = &mut self.visitor else {
                break self.host.recv_timeout(self.back, None, TIMEOUT)?;
            };
            match self.host.try_recv(self.back, None)? {
                Some(message) => break message,
                None => visitor.visit()?,
            }
        };
        match (message.mid, &mut self.tracking) {
            (REFUSED, _) => Err(Failure::Refused),
            (STORED, Tracking::InFlight(keys)) => match keys.remove(&message.value) {
                true => Ok(None),
                false => Err(Failure::Unexpected(STORED)),
            },
            _ => Ok(Some(message)),
        }
    }

    /// The answer to the oldest request that has none yet.
    fn answer(&mut self) -> Result<Message, Failure> {
        loop {
            if let Some(message) = self.receive()? {
                return Ok(message);
            }
        }
    }

    /// Collects acknowledgements for as long as `blocked` holds of the keys in flight.
    fn wait_while(&mut self, blocked: impl Fn(&HashSet<Key>) -> bool) -> Result<(), Failure> {
        while matches!(&self.tracking, Tracking::InFlight(keys) if blocked(keys)) {
            if let Some(message) = self.receive()? {
                return Err(Failure::Unexpected(message.mid));
            }
        }
        Ok(())
    }
}

impl Store for Remote {
    fn get(&mut self, key: Key) -> Result<Option<&Value>, Failure> {
        self.start_get(key)?;
        self.finish_get()
    }

    fn put(&mut self, key: Key, value: &Value) -> Result<(), Failure> {
        self.wait_while(|keys| keys.len() == WINDOW || keys.contains(&key))?;
        let is_counted = matches!(self.tracking, Tracking::Counted { .. });
        self.host.send_bytes(FRONT, if is_counted { PUT } else { PUT_AND_ACK }, key, value)?;
        match &mut self.tracking {
            Tracking::Counted { sent } => {
                *sent += 1;
                if self.visitor.is_some() && *sent % PUTS_A_VISIT == 0 && self.gets_in_flight == 0 {
                    self.settle()?;
                }
            }
            Tracking::InFlight(keys) => _ = keys.insert(key),
            Tracking::Awaited => match self.answer()?.mid {
                STORED => {}
                mid => return Err(Failure::Unexpected(mid)),
            },
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<(), Failure> {
        let Tracking::Counted { sent } = self.tracking else {
            return self.wait_while(|keys| !keys.is_empty());
        };
        self.host.send(FRONT, COUNT, 0)?;
        let answer = self.answer()?;
        match (answer.mid, answer.value) {
            (APPLIED, applied) if applied == sent => Ok(()),
            (APPLIED, applied) => Err(Failure::PutCount { sent, applied }),
            (mid, _) => Err(Failure::Unexpected(mid)),
        }
    }
}
