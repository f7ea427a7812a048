//! Streams with several senders or receivers, and so with more threads than CPUs.

use std::sync::{mpsc, Mutex};
use std::thread;
use std::time::Instant;

use bench_support::cpus::Pinned;
use bench_support::rounds::{Contender, Turn};
use bench_support::tuning::Setting;
use fastsgx_untrusted::{initialize, Eid, Enclave, Mid, Runtime};

use super::Findings;
use crate::contenders::{channel, combinations};
use crate::field::Role;
use crate::report::{lead, print_table};
use crate::work::Packet;
use crate::Bench;

const ENCLAVE: Eid = Eid(1);
const CAPACITIES: [Option<usize>; 4] = [Some(256), Some(4096), Some(65_536), None];

#[derive(Clone, Copy)]
struct Shape {
    senders: u32,
    receivers: u32,
}

/// A thread's end of its orders: it gets a number of messages, and answers with their values' sum.
struct Orders(mpsc::Receiver<u64>, mpsc::Sender<u64>);

impl Orders {
    /// Sends the numbers from one on. The mid names the sender.
    fn send(self, sender: u32, mut send: impl FnMut(Packet)) {
        let mut sent = 0;
        for count in self.0 {
            let values = sent + 1..sent + 1 + count;
            values.clone().for_each(|value| send(Packet { from: 0, mid: sender, value }));
            sent += count;
            self.1.send(values.sum()).expect("the stream has ended");
        }
    }

    /// Receives, and checks that each sender's numbers rise.
    fn receive(self, senders: u32, mut receive: impl FnMut() -> Packet) {
        let mut latest = vec![0; senders as usize];
        for count in self.0 {
            let mut next = |_| {
                let Packet { mid, value, .. } = receive();
                let before = std::mem::replace(&mut latest[mid as usize], value);
                assert!(before < value, "a message has overtaken another");
                value
            };
            self.1.send((0..count).map(&mut next).sum()).expect("the stream has ended");
        }
    }
}

/// The senders' threads and the receivers', which block between turns and end with it.
#[derive(Default)]
struct Stream {
    sides: [Vec<(mpsc::Sender<u64>, mpsc::Receiver<u64>)>; 2],
    _runtime: Option<Runtime>,
}

impl Stream {
    const SENDERS: usize = 0;
    const RECEIVERS: usize = 1;

    fn add(&mut self, side: usize) -> Orders {
        let ((order, orders), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        self.sides[side].push((order, answers));
        Orders(orders, answer)
    }

    fn of_fastsgx(shape: Shape) -> Self {
        let mut stream = Stream::default();
        let orders = (0..shape.receivers).map(|_| stream.add(Self::RECEIVERS));
        let orders = Mutex::new(Vec::from_iter(orders));
        let enclave = Enclave::native(move |worker| {
            let orders = orders.lock().expect("lock").pop().expect("each worker has orders");
            orders.receive(shape.senders, || Packet::from(&worker.recv(None, None).expect("recv")));
            Ok(())
        });
        let (runtime, _) = initialize([enclave]).expect("initialize");
        (0..shape.receivers).for_each(|_| drop(runtime.new_worker(ENCLAVE).expect("new_worker")));
        for sender in 0..shape.senders {
            let (orders, mut worker) =
                (stream.add(Self::SENDERS), runtime.host_worker().expect("host_worker"));
            let send = move |it: Packet| worker.send(ENCLAVE, Mid(it.mid), it.value).expect("send");
            thread::spawn(move || orders.send(sender, send));
        }
        Stream { _runtime: Some(runtime), ..stream }
    }

    fn of_peer(
        shape: Shape,
        send: impl FnMut(Packet) + Clone + Send + 'static,
        receive: impl FnMut() -> Packet + Clone + Send + 'static,
    ) -> Self {
        let mut stream = Stream::default();
        for sender in 0..shape.senders {
            let (orders, send) = (stream.add(Self::SENDERS), send.clone());
            thread::spawn(move || orders.send(sender, send));
        }
        for _ in 0..shape.receivers {
            let (orders, receive) = (stream.add(Self::RECEIVERS), receive.clone());
            thread::spawn(move || orders.receive(shape.senders, receive));
        }
        stream
    }
}

impl Contender for Stream {
    fn turn(&mut self, count: u64) -> Turn {
        let count = count.next_multiple_of((self.sides[0].len() * self.sides[1].len()) as u64);
        let start = Instant::now();
        for side in &self.sides {
            let share = count / side.len() as u64;
            side.iter().for_each(|(order, _)| order.send(share).expect("a thread has ended"));
        }
        let [sent, received] = self.sides.each_ref().map(|side| {
            side.iter().map(|(_, sum)| sum.recv().expect("a thread has ended")).sum::<u64>()
        });
        let elapsed = start.elapsed();
        assert_eq!(sent, received, "a message was lost or doubled");
        Turn::new(count, elapsed)
    }
}

/// Repeats `attempt`, and gives up the core after each failure.
#[inline(always)]
fn yielding<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(result) => return result,
            None => thread::yield_now(),
        }
    }
}

/// A peer's settings: each capacity, with its blocking calls and with tries between which it yields.
macro_rules! settings {
    ($plan:expr, $shape:expr, $open:expr, $has_sent:expr, $received:expr) => {
        combinations(&CAPACITIES, &["blocking", "yielding"]).into_iter().map(|(capacity, wait)| {
            let slots = capacity.map_or("unbounded".into(), |slots| format!("{slots} slots"));
            Setting::new($plan, format!("{slots}, {wait}"), || match ($open(capacity), wait) {
                ((sender, receiver), "blocking") => Stream::of_peer(
                    $shape,
                    move |packet| sender.send(packet).expect("the channel closed"),
                    move || receiver.recv().expect("the channel closed"),
                ),
                ((sender, receiver), _) => Stream::of_peer(
                    $shape,
                    move |packet| yielding(|| $has_sent(sender.try_send(packet)).then_some(())),
                    move || yielding(|| $received(receiver.try_recv())),
                ),
            })
        })
    };
}

pub fn run(bench: &Bench) -> Findings {
    let _confined = Pinned::to(&[bench.cpus.leader, bench.cpus.follower]);
    let plan = &bench.plan.for_many_threads();
    let bench = &Bench { plan: *plan, ..*bench };
    let shapes = [Shape { senders: 4, receivers: 1 }, Shape { senders: 2, receivers: 2 }];
    let figures = shapes.map(|shape| {
        let ours = Setting::new(plan, "default", || Stream::of_fastsgx(shape));
        let crossbeam = settings!(plan, shape, channel::open, |it| Result::is_ok(&it), Result::ok);
        let open = |capacity: Option<usize>| capacity.map_or_else(flume::unbounded, flume::bounded);
        let flume = settings!(plan, shape, open, |it| Result::is_ok(&it), Result::ok);
        let open = |capacity: Option<usize>| capacity.map_or_else(kanal::unbounded, kanal::bounded);
        let kanal =
            settings!(plan, shape, open, |it| it == Ok(true), |it| Result::unwrap_or(it, None));
        let outcomes = bench.compare(&mut [
            bench.enter("FastSGX", Role::FastSgx, [ours]),
            bench.enter("crossbeam-channel", Role::Peer, crossbeam),
            bench.enter("flume", Role::Peer, flume),
            bench.enter("kanal", Role::Peer, kanal),
        ]);
        let name = format!("{} to {}", shape.senders, shape.receivers);
        print_table(&format!("ns a message, {name}"), &outcomes, &outcomes[0]);
        lead(&format!("Stream, {name}"), &outcomes[0], &outcomes[1..])
    });
    Vec::from(figures).into()
}
