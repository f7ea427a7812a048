//! Typed calls against a raw round trip, and many in flight against one at a time.

use std::ops::Range;
use std::time::{Duration, Instant};

use bench_support::rounds::Contender;
use fastsgx_untrusted::service::{Dispatcher, Pending};
use fastsgx_untrusted::{service, Eid, Mid, Worker};

use super::Findings;
use crate::heap::allocations_during;
use crate::pair::Work;
use crate::report::{print_table, Figure};
use crate::work::RoundTrip;
use crate::Bench;

const ENCLAVE: Eid = Eid(1);
const IN_FLIGHT: usize = 32;

#[service]
trait Adder {
    fn add(&mut self, left: u64, right: u64) -> u64;
}

struct Wrapping;

impl Adder for Wrapping {
    fn add(&mut self, left: u64, right: u64) -> u64 {
        left.wrapping_add(right)
    }
}

/// Words that use all their bits, since small numbers are shorter on the wire.
fn operands(number: u64) -> (u64, u64) {
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15), !number)
}

fn check(number: u64, sum: u64) {
    let (left, right) = operands(number);
    assert!(sum == left.wrapping_add(right), "call {number} got a wrong sum");
}

#[derive(Clone, Copy, PartialEq)]
enum Typed {
    OneAtATime,
    /// Each call that is collected makes room for the next.
    Window,
    /// All are started, and then all collected.
    Bursts,
}

impl Work<Worker> for Typed {
    fn lead(self, worker: &mut Worker, numbers: Range<u64>) -> Duration {
        let add = |number| {
            let (left, right) = operands(number);
            AdderClient(ENCLAVE).add(left, right)
        };
        let mut flying: [Option<(u64, Pending<u64>)>; IN_FLIGHT] = Default::default();
        let collect = |slot: &mut Option<(u64, Pending<u64>)>, worker: &mut Worker| {
            if let Some((number, call)) = slot.take() {
                check(number, call.collect(worker).expect("collect"));
            }
        };
        let start = Instant::now();
        if self == Typed::OneAtATime {
            numbers.for_each(|number| check(number, add(number).call(worker).expect("call")));
        } else {
            for (number, index) in numbers.zip((0..IN_FLIGHT).cycle()) {
                if self == Typed::Bursts && index == 0 {
                    flying.iter_mut().for_each(|slot| collect(slot, worker));
                }
                collect(&mut flying[index], worker);
                flying[index] = Some((number, add(number).start(worker).expect("start")));
            }
            flying.iter_mut().for_each(|slot| collect(slot, worker));
        }
        start.elapsed()
    }

    fn follow(self, worker: &mut Worker, numbers: Range<u64>) {
        let mut adder = AdderDispatcher(Wrapping);
        numbers.for_each(|_| adder.serve_one(worker).expect("serve_one"));
    }
}

/// The same sums, through `call` and `reply` on bytes.
#[derive(Clone, Copy)]
struct Untyped;

impl Work<Worker> for Untyped {
    fn lead(self, worker: &mut Worker, numbers: Range<u64>) -> Duration {
        let start = Instant::now();
        for number in numbers {
            let ((left, right), mut sum) = (operands(number), [0; 8]);
            let bytes = (u128::from(left) << 64 | u128::from(right)).to_le_bytes();
            let reply = worker.call(ENCLAVE, Mid(1), &bytes).expect("call");
            reply.copy_to(&mut sum).expect("copy_to");
            check(number, u64::from_le_bytes(sum));
        }
        start.elapsed()
    }

    fn follow(self, worker: &mut Worker, numbers: Range<u64>) {
        for _ in numbers {
            let (request, mut bytes) =
                (worker.recv_request(None, None).expect("recv_request"), [0; 16]);
            request.payload.copy_to(&mut bytes).expect("copy_to");
            let both = u128::from_le_bytes(bytes);
            let sum = (both as u64).wrapping_add((both >> 64) as u64);
            worker.reply(request, &sum.to_le_bytes()).expect("reply");
        }
    }
}

pub fn run(bench: &Bench) -> Findings {
    let outcomes = bench.compare(&mut [
        bench.fastsgx("send and recv, one word", None, RoundTrip),
        bench.fastsgx("call and reply, 16 bytes", None, Untyped),
        bench.fastsgx("typed call, two words", None, Typed::OneAtATime),
        bench.fastsgx("typed calls, 32 in flight", None, Typed::Window),
        bench.fastsgx("typed calls, bursts of 32", None, Typed::Bursts),
    ]);
    let (raw, typed, many) = (&outcomes[0], &outcomes[2], &outcomes[3]);
    print_table("ns a call", &outcomes, raw);

    let mut fresh = crate::contenders::fastsgx::pair(
        bench.cpus.follower,
        Default::default(),
        Typed::OneAtATime,
    );
    let allocations = allocations_during(|| fresh.turn(bench.size(100_000, 100)));
    vec![
        Figure::ratio("Typed call: time over a raw round trip", typed.over(raw)),
        Figure::count("Heap allocations in typed calls", allocations as f64),
        Figure::ratio("32 typed calls in flight: speed over one at a time", typed.over(many)),
    ]
    .into()
}
