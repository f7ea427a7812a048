//! Routes each request from the queue by its mid.

use fastsgx_semaphore_trusted::wire::{self, Head, Op, Reply, Status, User};
use fastsgx_semaphore_trusted::Refusal;
use fastsgx_trusted::service::Dispatcher;
use fastsgx_trusted::{Eid, Error, Mid, Request, Worker};

use crate::parties::{Party, Requester};
use crate::state::Server;

/// The longest request. It holds a name and 1,024 groups.
const MAX_REQUEST: usize = 4608;
/// More than any runtime can have attached.
const MAX_USERS: usize = 2048;

/// A dispatcher gets its request without a copy, which saves a fifth of an operation's time.
impl Dispatcher for Server {
    fn serves(&self, _: Mid) -> bool {
        true
    }

    #[inline(always)]
    fn dispatch(&mut self, worker: &mut Worker, request: Request) -> Result<(), Error> {
        // Most requests have no tail, and so need no heap.
        let mut head = [0; Head::LEN];
        let is_head = request.mid == wire::PLAIN && request.payload.len() == Head::LEN;
        if is_head && request.payload.copy_to(&mut head).is_ok() {
            self.serve_plain(worker, request, &head);
        } else {
            self.serve_other(worker, request);
        }
        Ok(())
    }
}

impl Server {
    #[inline(always)]
    fn serve_plain(&mut self, worker: &mut Worker, request: Request, bytes: &[u8]) {
        let requester = Requester::process(request.from);
        let outcome = match Head::decode(bytes) {
            // The token is taken only if the reply arrives, so a caller can give up at any moment.
            Ok((Head { op: Op::TryWait, handle, .. }, _)) => {
                match self.table.get_for(requester, handle) {
                    Ok(semaphore) if semaphore.value > 0 => {
                        let reply = Reply::new(Status::Done, &[u64::from(semaphore.value - 1)]);
                        if worker.reply(request, reply.as_bytes()) == Ok(true) {
                            semaphore.value -= 1;
                            self.counts.waits += 1;
                        }
                        return;
                    }
                    other => other.map(|_| Reply::from(Status::Empty)),
                }
            }
            other => other.and_then(|(head, tail)| self.perform(worker, requester, head, tail)),
        };
        let reply = outcome.unwrap_or_else(|refusal| self.refuse(refusal));
        let _ = worker.reply(request, reply.as_bytes());
    }

    #[inline(never)]
    fn serve_other(&mut self, worker: &mut Worker, request: Request) {
        let bytes = if request.payload.len() <= MAX_REQUEST {
            request.payload.to_vec()
        } else {
            Default::default()
        };
        let outcome = match (request.mid, wire::word(&bytes)) {
            (wire::PLAIN, _) => return self.serve_plain(worker, request, &bytes),
            (wire::SEALED, _) => self.serve_sealed(worker, request.from, bytes),
            // A longer request would hold a buffer while it waits.
            (wire::AWAIT_OFFER, Ok((channel, []))) => return self.listen(worker, channel, request),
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
            (wire::DESCENDANTS_LEFT, Ok((eid, _))) if request.from == Eid::HOST => {
                self.forget_creator(worker, Eid(eid as u32));
                Ok(Default::default())
            }
            _ => Err(Refusal::Malformed),
        };
        let reply = outcome.unwrap_or_else(|refusal| self.refuse(refusal).as_bytes().into());
        let _ = worker.reply(request, &reply);
    }
}
