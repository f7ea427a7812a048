//! Carries out one operation, for a process or for an enclave's channel.

use fastsgx_semaphore_trusted::wire::{Head, Naming, Op, Reply, Status};
use fastsgx_semaphore_trusted::{Refusal, Statistics};
use fastsgx_trusted::Worker;

use crate::parties::{Party, Requester};
use crate::state::Server;

impl Server {
    #[inline]
    pub(crate) fn perform(
        &mut self,
        worker: &mut Worker,
        requester: Requester<'_>,
        head: Head,
        tail: &[u8],
    ) -> Result<Reply, Refusal> {
        let Head { op, handle, number } = head;
        let done = |()| Status::Done.into();
        let with_value = |(status, value): (Status, u32)| Reply::new(status, &[value.into()]);
        match op {
            Op::TryWait => self.take(requester, handle).map(with_value),
            Op::Post => self.post(worker, requester, handle).map(with_value),
            Op::Value => {
                Ok(with_value((Status::Done, self.table.get_for(requester, handle)?.value)))
            }
            Op::Wait => self.wait(requester, handle).map(Reply::from),
            Op::Settle | Op::Collect => {
                self.settle(worker, requester.channel()?, op == Op::Collect).map(Reply::from)
            }
            Op::Open | Op::Create | Op::OpenOrCreate => {
                self.open(worker, requester, head, Naming::decode(tail)?).map(Reply::of_handle)
            }
            Op::Unlink => self.unlink(worker, requester, Naming::decode(tail)?).map(done),
            Op::Inherit => self.hold(requester, handle, number).map(done),
            Op::Close => self.close(worker, requester.party, handle).map(done),
            Op::Init => self.init(worker, requester.party, head).map(Reply::of_handle),
            Op::Destroy => self.destroy(worker, requester, handle).map(done),
            Op::Statistics => Ok(Reply::new(Status::Done, &self.statistics().to_words())),
            Op::Disconnect => Ok(done(())),
        }
    }

    /// Undoes the wait and the openings of a party that has gone. Tokens that it has taken stay taken.
    pub(crate) fn forget(&mut self, worker: &mut Worker, party: Party) {
        if let Party::Channel(channel) = party {
            self.withdraw(worker, channel);
        }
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
