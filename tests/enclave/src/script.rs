//! Runs scripts.

use alloc::{boxed::Box, vec};
use core::sync::atomic::{AtomicU64, Ordering};

use fastsgx_trusted::{Eid, Error, Worker};

use crate::calls::Caller;
use crate::{command, requests, services, traffic, Op, Outcome, Wire, PANIC_TEXT, REPORT};

/// The total of [`Op::Add`].
#[derive(Default)]
struct Total(AtomicU64);

impl Total {
    fn add(&self, amount: u64) -> Outcome {
        Outcome::Numbers(vec![self.0.fetch_add(amount, Ordering::Relaxed) + amount])
    }
}

/// The total of [`Op::AddStatic`].
static STATIC_TOTAL: Total = Total(AtomicU64::new(0));

/// Runs `script` as the worker of its domain with this index, and reports to the host.
pub fn run(worker: &mut Worker, index: u32, script: &[Op]) -> Result<(), Error> {
    report(worker, index, &Outcome::Started)?;
    script.iter().try_for_each(|op| step(worker, index, op))
}

fn report(worker: &mut Worker, index: u32, outcome: &Outcome) -> Result<(), Error> {
    worker.send_bytes(Eid::HOST, REPORT, index.into(), &outcome.encode())
}

fn step(worker: &mut Worker, index: u32, op: &Op) -> Result<(), Error> {
    match *op {
        Op::Serve => loop {
            let buffer = worker.recv(Eid::HOST, command(index))?.buffer;
            let op = buffer.and_then(|buffer| Op::decode(&buffer.to_vec()));
            step(worker, index, &op.expect("a command"))?;
        },
        Op::Echo(to) => echo(worker, to),
        Op::Answer => requests::answer(worker),
        Op::Dispatch => services::serve(worker),
        Op::Count => count(worker),
        Op::BusyUntil(eid, depth) => busy_until(worker, eid, depth),
        Op::Fail(code) => Err(Error::App(code)),
        Op::Panic => panic!("{PANIC_TEXT}"),
        Op::PanicInShared(eid, depth) => *worker.shared(|| {
            busy_until(worker, eid, depth)?;
            panic!("{PANIC_TEXT}")
        }),
        Op::ExhaustHeap => loop {
            core::hint::black_box(Box::leak(Box::new(0u8)));
        },
        _ => {
            let outcome = perform(worker, op);
            report(worker, index, &outcome)
        }
    }
}

/// Performs a step that has an outcome.
pub fn perform(worker: &mut Worker, op: &Op) -> Outcome {
    let done = |()| Outcome::Done;
    let result = match *op {
        Op::Send(to, mid, value, wait) => Caller(worker, wait).send(to, mid, value).map(done),
        Op::SendBytes(to, mid, value, len, wait) => {
            Caller(worker, wait).send_bytes(to, mid, value, len).map(done)
        }
        Op::SendBatch(to, ref batch, wait) => Ok(Caller(worker, wait)
            .send_batch(to, batch)
            .map_or_else(|cut| Outcome::Partial(cut.sent, cut.error.into()), done)),
        Op::Recv(from, mid, wait) => Caller(worker, wait).recv(from, mid).map(Outcome::Got),
        Op::RecvBatch(from, mid, max, wait) => {
            Caller(worker, wait).recv_batch(from, mid, max).map(Outcome::Got)
        }
        Op::Counters(eid) => worker
            .counters(eid)
            .map(|now| Outcome::Numbers(vec![now.sent, now.received, now.queue_depth])),
        Op::StartupBytes => Ok(Outcome::Bytes(worker.startup_bytes().to_vec())),
        Op::Add(amount) => Ok(worker.shared(Total::default).add(amount)),
        Op::AddStatic(amount) => Ok(STATIC_TOTAL.add(amount)),
        Op::Produce(to, producer, count) => traffic::produce(worker, to, producer, count).map(done),
        Op::Consume(from, mid) => traffic::consume(worker, from, mid, false).map(Outcome::Numbers),
        Op::Roam => traffic::consume(worker, None, None, true).map(Outcome::Numbers),
        _ => requests::perform(worker, op),
    };
    result.unwrap_or_else(|error| Outcome::Failed(error.into()))
}

pub(crate) fn echo(worker: &mut Worker, to: Option<Eid>) -> Result<(), Error> {
    loop {
        let message = worker.recv(None, None)?;
        let (to, value) = (to.unwrap_or(message.from), message.value.wrapping_add(1));
        match message.buffer.map(|buffer| buffer.to_vec()) {
            Some(bytes) => worker.send_bytes(to, message.mid, value, &bytes)?,
            None => worker.send(to, message.mid, value)?,
        }
    }
}

fn busy_until(worker: &Worker, eid: Eid, depth: u64) -> Result<(), Error> {
    while worker.counters(eid)?.queue_depth != depth {
        core::hint::spin_loop();
    }
    Ok(())
}

fn count(worker: &mut Worker) -> Result<(), Error> {
    let mut received = 0;
    loop {
        match worker.recv(None, None) {
            Ok(_) => received += 1,
            Err(Error::Stopped) => return Err(Error::App(received)),
            Err(error) => return Err(error),
        }
    }
}
