//! The server's state, and which request does what to it.

use alloc::{collections::BTreeMap, sync::Arc};

use fastsgx_semaphore_trusted::wire::{
    self, Head, Naming, Op, Reply, Status, Tokens, TokensDispatcher, User,
};
use fastsgx_semaphore_trusted::{Handle, Refusal, Statistics};
use fastsgx_trusted::service::{Context, Dispatcher};
use fastsgx_trusted::{Eid, Error, Mid, Request, Worker};

use crate::access::Realm;
use crate::channels::Channels;
use crate::parties::{Asker, Party, Ticket, Users};
use crate::table::Table;
use crate::waiting::Wait;
use crate::watches::Watches;

/// The longest request. It holds a name and 1,024 groups.
const MAX_REQUEST: usize = 4608;
/// More than any runtime can have attached.
const MAX_USERS: usize = 2048;

pub(crate) struct Server {
    pub(crate) table: Table,
    pub(crate) names: BTreeMap<(Realm, Arc<[u8]>), Handle>,
    /// How often each party has each named semaphore open.
    pub(crate) openings: BTreeMap<(Party, Handle), u64>,
    pub(crate) waits: BTreeMap<Ticket, Wait>,
    pub(crate) watches: Watches,
    pub(crate) users: Users,
    pub(crate) channels: Channels,
    pub(crate) counts: Statistics,
}

/// A server, as the runtime's loop over requests wants it.
pub(crate) struct Front(pub(crate) TokensDispatcher<Server>);

impl Dispatcher for Front {
    fn serves(&self, _: Mid) -> bool {
        true
    }

    #[inline]
    fn dispatch(&mut self, worker: &mut Worker, request: Request) -> Result<(), Error> {
        if self.0.serves(request.mid) {
            return self.0.dispatch(worker, request);
        }
        self.0 .0.serve(worker, request);
        Ok(())
    }
}

impl Tokens for Server {
    #[inline]
    fn take(&mut self, context: &mut Context<'_>, index: u32, key: u64) -> u64 {
        let outcome =
            self.take(Asker::process(context.caller_eid()), Handle::from_parts(index, key));
        wire::code_of(outcome.map_err(|refusal| self.count(refusal)))
    }

    #[inline]
    fn give(&mut self, context: &mut Context<'_>, index: u32, key: u64) -> u64 {
        let asker = Asker::process(context.caller_eid());
        let outcome = self.post(context.worker(), asker, Handle::from_parts(index, key));
        wire::code_of(outcome.map_err(|refusal| self.count(refusal)))
    }
}

impl Server {
    pub(crate) fn new(worker: &Worker) -> Result<Self, Error> {
        let (table, names, openings, waits, watches, users, counts) = Default::default();
        Ok(Server {
            table,
            names,
            openings,
            waits,
            watches,
            users,
            channels: Channels::new(worker)?,
            counts,
        })
    }

    fn serve_plain(&mut self, worker: &mut Worker, request: Request, bytes: &[u8]) {
        let asker = Asker::process(request.from);
        let outcome = match Head::decode(bytes) {
            Ok((Head { op: Op::Wait, handle, number }, _)) => {
                match self.wait(asker, handle, number) {
                    // A process's wait is its own doorbell.
                    Ok(Status::Queued) => {
                        return self.listen(worker, (asker.party, number), request)
                    }
                    other => other.map(Reply::from),
                }
            }
            // One with a tail might keep a buffer.
            Ok((Head { op: Op::Watch, handle, number }, [])) if self.begin_watch(asker, handle) => {
                return self.watches.keep((asker.party, number), handle, request)
            }
            other => other.and_then(|(head, tail)| self.perform(worker, asker, head, tail)),
        };
        let reply = outcome.unwrap_or_else(|refusal| self.refuse(refusal));
        let _ = worker.reply(request, reply.as_bytes());
    }

    /// Says whether the semaphore can be watched, which takes that it has no token.
    fn begin_watch(&mut self, asker: Asker<'_>, handle: Handle) -> bool {
        self.table.get_for(asker, handle).is_ok_and(|semaphore| {
            semaphore.is_watched = semaphore.value == 0;
            semaphore.is_watched
        })
    }

    /// Serves a request on bytes. Whether its caller still wants the reply changes nothing.
    #[inline(never)]
    fn serve(&mut self, worker: &mut Worker, request: Request) {
        // Most have no tail, and so need no heap.
        let mut head = [0; Head::LEN];
        if let (wire::PLAIN, Ok(len)) = (request.mid, request.payload.copy_to(&mut head)) {
            return self.serve_plain(worker, request, &head[..len]);
        }
        let bytes = if request.payload.len() <= MAX_REQUEST {
            request.payload.to_vec()
        } else {
            Default::default()
        };
        let outcome = match (request.mid, wire::word(&bytes)) {
            (wire::PLAIN, _) => return self.serve_plain(worker, request, &bytes),
            (wire::SEALED, _) => self.serve_sealed(worker, request.from, bytes),
            // One that is longer would keep a buffer while it waits.
            (wire::DOORBELL, Ok((channel, rest))) if rest.len() == 8 => {
                let number = wire::word(rest).map_or(0, |(number, _)| number);
                return self.listen(worker, (Party::Channel(channel), number), request);
            }
            (wire::ATTACHED, Ok((eid, user)))
                if request.from == Eid::HOST && self.users.len() < MAX_USERS =>
            {
                User::decode(user)
                    .map(|user| self.users.insert(Eid(eid as u32), user))
                    .map(|_| Default::default())
            }
            (wire::LEFT, Ok((eid, _))) if request.from == Eid::HOST => {
                let eid = Eid(eid as u32);
                self.users.remove(&eid);
                self.end_channels(worker, eid);
                self.forget(worker, Party::Process(eid));
                Ok(Default::default())
            }
            _ => Err(Refusal::Malformed),
        };
        let reply = outcome.unwrap_or_else(|refusal| self.refuse(refusal).as_bytes().into());
        let _ = worker.reply(request, &reply);
    }

    #[inline]
    pub(crate) fn perform(
        &mut self,
        worker: &mut Worker,
        asker: Asker<'_>,
        head: Head,
        tail: &[u8],
    ) -> Result<Reply, Refusal> {
        let Head { op, handle, number } = head;
        let done = |()| Status::Done.into();
        match op {
            Op::Wait => self.wait(asker, handle, number).map(Reply::from),
            Op::TryWait => match self.take(asker, handle)? {
                Status::Empty => Ok(self.table.get_for(asker, handle)?.describe(Status::Empty)),
                taken => Ok(taken.into()),
            },
            Op::Post => self.post(worker, asker, handle).map(drop).map(done),
            Op::Value => Ok(self.table.get_for(asker, handle)?.describe(Status::Done)),
            Op::Settle | Op::Collect => {
                self.settle(worker, (asker.party, number), op == Op::Collect).map(Reply::from)
            }
            Op::Open | Op::Create | Op::OpenOrCreate => {
                self.open(worker, asker, head, Naming::decode(tail)?).map(Reply::of_handle)
            }
            Op::Unlink => self.unlink(worker, asker, Naming::decode(tail)?).map(done),
            Op::Inherit => self.hold(asker, handle, number).map(done),
            Op::Close => self.close(worker, asker.party, handle).map(done),
            Op::Init if asker.enclave.is_none() => {
                self.init(worker, asker, head).map(Reply::of_handle)
            }
            Op::Init => Err(Refusal::Denied),
            Op::Destroy => self.destroy(worker, asker, handle).map(done),
            Op::Statistics => Ok(Reply::new(Status::Done, &self.statistics().to_words())),
            // A watch that comes here finds a token, or is an enclave's, and so ends at once.
            Op::Disconnect | Op::Watch => Ok(done(())),
        }
    }

    #[cold]
    fn count(&mut self, refusal: Refusal) -> Refusal {
        if let Refusal::Denied | Refusal::Malformed = refusal {
            self.counts.refused += 1;
        }
        refusal
    }

    pub(crate) fn refuse(&mut self, refusal: Refusal) -> Reply {
        self.count(refusal).into()
    }

    /// Undoes the waits and the openings of a party that has gone. Tokens that it has taken stay taken.
    pub(crate) fn forget(&mut self, worker: &mut Worker, party: Party) {
        self.watches.forget(party);
        self.withdraw_all(worker, party);
        self.close_all(worker, party);
    }

    fn statistics(&self) -> Statistics {
        let mut statistics = self.counts;
        statistics.clients = self.users.len() as u64;
        statistics.semaphores = self.table.len() as u64;
        statistics.waiters = self.waiters() as u64;
        statistics
    }
}
