//! Junk and half-open handshakes take bounded memory, and disturb nothing else.

use fastsgx_common::internal::{Endpoint, Envelope};
use fastsgx_trusted::channel::{Server, Session};

use crate::heap::measure;
use crate::relay::{Relay, ACCEPTOR, CALLER};
use crate::services::{services, ACCOUNT};
use crate::world::*;

/// The most heap that a flood may take, which is less than 64 bytes for each of its frames.
const BOUND: usize = 512 << 10;
const ROUNDS: u32 = 100;

/// Sends the flood from the host, a little at a time.
struct Flood {
    host: Worker,
    hello: Vec<u8>,
    dice: fastrand::Rng,
    sent: u32,
}

impl Flood {
    fn new(world: &World) -> Self {
        let host = world.host();
        let hello = Session::initiate(&host, &policy(), b"").unwrap().take_outgoing().unwrap();
        Flood { host, hello, dice: fastrand::Rng::with_seed(6), sent: 0 }
    }

    fn send(&mut self, endpoint: Endpoint, bytes: &[u8]) {
        self.sent += 1;
        self.host
            .send_frame(Envelope { to: E1, endpoint, reply_to: self.sent }, bytes, NOW)
            .unwrap();
    }

    /// Sends 100 hellos, and as much junk for the port, for other ports and for no inbox.
    fn round(&mut self) {
        for _ in 0..100 {
            let mut junk = vec![0; self.dice.usize(..600)];
            self.dice.fill(&mut junk);
            // Most of it begins like a frame of some kind.
            junk.iter_mut()
                .zip([self.dice.u8(..18), 1, 0, 0, 0, 0, 0, 0])
                .for_each(|(a, b)| *a = b);
            self.send(Endpoint::Port(PORT.0), &self.hello.clone());
            let endpoints = [
                Endpoint::Port(PORT.0),
                Endpoint::Port(self.dice.u16(100..)),
                Endpoint::Inbox(self.sent % 2),
            ];
            endpoints.into_iter().for_each(|endpoint| self.send(endpoint, &junk));
        }
    }

    /// Runs the flood, with `between` after each round. Checks the heap that all of it takes.
    fn run(mut self, bound: usize, mut between: impl FnMut()) {
        let rounds = || {
            for _ in 0..ROUNDS {
                self.round();
                between();
                assert_eq!(empty(&mut self.host), 0);
            }
        };
        let heap = measure(rounds).1.heap;
        assert!(heap > 0 && heap < bound, "{heap} bytes");
    }
}

/// Checks that a channel and plain messages pass, which also makes enclave 1 pass over the flood.
fn assert_undisturbed(world: &World, a: &mut End, b: &mut End) {
    b.worker.send(E1, A, 0).unwrap();
    assert_works(b, a);
    assert_eq!(empty(&mut a.worker), 1);
    assert!(world.depth(E1) <= 256, "the connect requests that are kept");
}

/// Repeats a call that looks at a few frames, until it has found none.
fn exhaust(world: &World, mut poll: impl FnMut() -> Result<(), Error>) {
    let mut before = u64::MAX;
    while std::mem::replace(&mut before, world.depth(E1)) != world.depth(E1) {
        assert_eq!(poll(), Err(Error::TimedOut));
    }
}

/// A domain keeps as many half-open handshakes as the runtime may have workers, and 128 at least.
#[test]
fn while_the_acceptor_accepts() {
    flood_an_acceptor(config().max_workers(128), BOUND);
    flood_an_acceptor(config(), 2 * BOUND);
}

fn flood_an_acceptor(limits: Config, bound: usize) {
    let (world, mut a, mut b) = linked(limits);
    let answers = world.runtime.counters(E1).unwrap().sent;
    Flood::new(&world).run(bound, || {
        exhaust(&world, || poll(&mut a.worker).map(drop));
        assert_undisturbed(&world, &mut a, &mut b);
    });
    assert!(world.runtime.counters(E1).unwrap().sent - answers > 10_000, "it answered each hello");
    (a.channel, b.channel) = link(&mut a.worker, &mut b.worker);
    assert_works(&mut a, &mut b);
}

#[test]
fn while_the_acceptor_is_busy_with_another_channel() {
    let (world, mut a, mut b) = linked(config());
    Flood::new(&world).run(BOUND, || assert_undisturbed(&world, &mut a, &mut b));
    (a.channel, b.channel) = link(&mut a.worker, &mut b.worker);
    assert_works(&mut a, &mut b);
}

#[test]
fn half_open_handshakes_take_no_channel_slot_of_a_server() {
    let world = World::new();
    let (mut worker, (mut services, _)) = (world.worker(E1), services());
    let mut server = Server::new(&worker, PORT, &policy()).unwrap().max_channels(1);
    let mut flood = Flood::new(&world);
    (0..3).for_each(|_| flood.round());
    let serve = || server.serve_one(&mut worker, &mut services, TIMEOUT);
    let call = || End::open(&world, E2).unwrap().call(ACCOUNT.add(1));
    assert_eq!(both(serve, call), (Ok(()), Ok(1)));
}

#[test]
fn a_caller_whose_handshake_is_pushed_out_is_told() {
    let world = World::new();
    let (mut a, mut b, mut relay) = (world.worker(E1), world.worker(E2), Relay::on_queues(&world));
    let mut flood = Flood::new(&world);
    let crowd = || {
        for _ in 0..2 {
            relay.pass(CALLER);
            (0..3).for_each(|_| flood.round());
            exhaust(&world, || poll(&mut a).map(drop));
            relay.pass(ACCEPTOR);
        }
    };
    assert_eq!(both(|| connect(&mut b, HOST).map(drop), crowd).0, failed(Fault::Busy));
}
