//! The host sends any bytes to an enclave's dispatcher, and answers its client with any bytes.

use std::thread;
use std::time::Duration;

use fastsgx_common::internal::{Layout, Limits, Seat};
use fastsgx_common::service::{Dispatcher, Invocation};
use fastsgx_common::{Eid, Error, Mid, Worker};
use serde::de::DeserializeOwned;
use serde::Serialize;

use super::heap::{self, Usage};
use super::input::Input;
use super::region::{World, SMALL};
use super::zoo::{Keeper, ZooClient, ZooDispatcher, MAX_LEN};

/// The stack of an enclave's worker.
const STACK: usize = 256 << 10;
/// The most heap that one request or reply may hold at once, in multiples of the service's
/// `max_len`. It depends on the types, so it holds for [`super::zoo`] only.
pub(super) const HEAP_MULTIPLE: usize = 20;

const ENCLAVE: Eid = Eid(1);
/// The hash of a method's name, and that of its types.
const PREFIX: usize = 8;
const LONGEST: usize = MAX_LEN + 64;

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Add,
    Tree,
    Rows,
    Maps,
    Empties,
    Boxes,
    Borrowed,
    Later,
}

/// Where the bytes go.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    Arguments,
    Result,
    /// A whole request with this identifier. It keeps this many bytes of the method's prefix.
    Request(Mid, usize),
}

/// What became of some bytes.
#[derive(Debug)]
pub struct Verdict {
    pub outcome: Result<(), Error>,
    pub usage: Usage,
}

pub struct Stage {
    host: Worker,
    enclave: Worker,
    world: World,
}

impl Stage {
    /// Runs `play` on a stack no larger than an enclave's. An overflow ends the process.
    pub fn with<T: Send>(play: impl FnOnce(&mut Stage) -> T + Send) -> T {
        let run = || {
            let limits = Limits { enclaves: 1, max_buffer_len: LONGEST, ..SMALL };
            let world = World::new(&Layout::new(limits).unwrap());
            let [host, enclave] = [0, 1].map(|number| world.worker(Eid(number), Seat(number)));
            play(&mut Stage { host, enclave, world })
        };
        let small = thread::Builder::new().stack_size(STACK);
        thread::scope(|scope| small.spawn_scoped(scope, run).unwrap().join().unwrap())
    }

    /// Gives the enclave `bytes`, and then checks that it still serves a good call.
    pub fn feed(&mut self, method: Method, role: Role, bytes: &[u8]) -> Verdict {
        let zoo = ZooClient(Eid::HOST);
        let verdict = match method {
            Method::Add => self.feed_to(zoo.add(0, 0), role, bytes),
            Method::Tree => self.feed_to(zoo.tree(Default::default()), role, bytes),
            Method::Rows => self.feed_to(zoo.rows(vec![]), role, bytes),
            Method::Maps => self.feed_to(zoo.maps(vec![]), role, bytes),
            Method::Empties => self.feed_to(zoo.empties(Default::default()), role, bytes),
            Method::Boxes => self.feed_to(zoo.boxes(vec![]), role, bytes),
            Method::Borrowed => self.feed_to(zoo.borrowed("", &[], &[]), role, bytes),
            Method::Later => self.feed_to(zoo.later(vec![]), role, bytes),
        };
        let held = verdict.usage.heap;
        assert!(held <= HEAP_MULTIPLE * MAX_LEN, "{method:?} held {held} bytes of heap");

        let sum = ZooClient(ENCLAVE).add(held as u32, 7).try_start(&mut self.host).unwrap();
        self.dispatch().outcome.unwrap();
        assert_eq!(sum.collect_timeout(&mut self.host, Duration::ZERO), Ok(held as u32 + 7));
        assert_eq!(self.world.host.take_waits(), 0, "a buffer was not freed");
        verdict
    }

    fn feed_to<A: Serialize, R: DeserializeOwned>(
        &mut self,
        call: Invocation<A, R>,
        role: Role,
        bytes: &[u8],
    ) -> Verdict {
        let (mid, kept) = match role {
            Role::Arguments => (ZooClient::MID, PREFIX),
            Role::Request(mid, kept) => (mid, kept),
            Role::Result => return self.reply_to(call, bytes),
        };
        let request = call.__send(|_, _, good| Ok([&good[..kept], bytes].concat())).unwrap();
        let call = self.host.try_start_call(ENCLAVE, mid, &request).unwrap();
        let verdict = self.dispatch();
        assert!(call.is_ready(), "the caller was left waiting");
        let told = self.host.collect(call).map(drop);
        assert!(verdict.outcome.is_ok() || told == verdict.outcome, "the caller heard {told:?}");
        verdict
    }

    fn dispatch(&mut self) -> Verdict {
        let request = self.enclave.try_recv_request(None, None).unwrap().unwrap();
        let (outcome, usage) =
            heap::measure(|| ZooDispatcher(Keeper).dispatch(&mut self.enclave, request));
        Verdict { outcome, usage }
    }

    fn reply_to<A: Serialize, R: DeserializeOwned>(
        &mut self,
        call: Invocation<A, R>,
        bytes: &[u8],
    ) -> Verdict {
        let pending = call.try_start(&mut self.enclave).unwrap();
        let request = self.host.try_recv_request(None, None).unwrap().unwrap();
        assert_eq!(self.host.reply(request, bytes), Ok(true));
        let (outcome, usage) = heap::measure(|| pending.collect(&mut self.enclave).map(drop));
        assert!(matches!(outcome, Ok(()) | Err(Error::BadReply { .. })), "it gave {outcome:?}");
        Verdict { outcome, usage }
    }
}

/// A length or a variant. On the wire both are a `u32`, so the runtime's own encoder can write it.
pub fn number(number: usize) -> Vec<u8> {
    let twice = ZooClient(ENCLAVE).add(number as u32, number as u32);
    twice.__send(|_, _, bytes| Ok(bytes[(PREFIX + bytes.len()) / 2..].to_vec())).unwrap()
}

/// A few pieces, so that a short input can stand for a long or a deep value.
pub(super) fn compose(input: &mut Input) -> Vec<u8> {
    let mut bytes = Vec::new();
    for _ in 0..=input.below(6) {
        let token = |input: &mut Input| match input.below(10) {
            byte @ 0..=2 => vec![byte as u8],
            other => number(other - 3),
        };
        let pattern = Vec::from_iter((0..=input.below(4)).flat_map(|_| token(input)));
        let end = input.pick([4, 200, MAX_LEN, 9 * MAX_LEN]);
        let count = input.around(end) as usize;
        let run = pattern.repeat(count.min(LONGEST));
        bytes.extend(match input.below(6) {
            0 => input.bytes(64),
            1 => number(count),
            2 => [number(count), run].concat(),
            3 => run,
            _ => pattern,
        });
    }
    bytes.truncate(input.pick([MAX_LEN, MAX_LEN + 1, LONGEST - PREFIX]));
    bytes
}

pub fn run(bytes: &[u8]) -> Vec<Verdict> {
    use Method::*;
    Stage::with(|stage| {
        let (input, mut verdicts) = (&mut Input(bytes), Vec::new());
        while !input.is_empty() {
            let method = input.pick([Tree, Tree, Add, Rows, Maps, Empties, Boxes, Borrowed, Later]);
            let role = match input.below(8) {
                0..=3 => Role::Arguments,
                4..=6 => Role::Result,
                _ => Role::Request(input.pick([ZooClient::MID, Mid(0)]), input.below(PREFIX)),
            };
            verdicts.push(stage.feed(method, role, &compose(input)));
        }
        verdicts
    })
}
