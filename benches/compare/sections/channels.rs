//! Channels against plain messages, and against the cryptography that they run.

use std::hint::black_box;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bench_support::rounds::{Contender, Turn};
use bench_support::tuning::Setting;
use curve25519_dalek::MontgomeryPoint;
use fastsgx_trusted::channel::{Channel, Policy, Port};
use fastsgx_untrusted::{Eid, Fault, Idle, Mid, Worker};
use ring::aead::{Aad, LessSafeKey, Nonce, UnboundKey, AES_256_GCM};

use super::Findings;
use crate::field::Role;
use crate::heap::allocations_during;
use crate::pair::Work;
use crate::report::{print_table, Figure};
use crate::Bench;

const ENCLAVE: Eid = Eid(1);
const PORT: Port = Port(1);
const SHORT: usize = 64;
const LONG: usize = 64 << 10;

fn open(worker: &mut Worker) -> Channel {
    let policy = Policy::new().allow_insecure_native();
    match worker.eid() {
        ENCLAVE => Channel::accept(worker, PORT, &policy).expect("accept"),
        _ => Channel::connect(worker, ENCLAVE, PORT, &policy).expect("connect"),
    }
}

/// This domain's end of the channel, which the first turn opens.
fn kept(worker: &mut Worker) -> Arc<Mutex<Channel>> {
    let slot = worker.shared(Mutex::<Option<Arc<Mutex<Channel>>>>::default);
    let mut slot = slot.lock().expect("lock");
    Arc::clone(slot.get_or_insert_with(|| Arc::new(Mutex::new(open(worker)))))
}

fn short<const LEN: usize>(number: u64) -> [u8; LEN] {
    let word = number.to_le_bytes();
    std::array::from_fn(|at| word[at % 8])
}

/// `LEN` bytes there, and the same back.
#[derive(Clone, Copy)]
enum Echo<const LEN: usize> {
    Messages,
    Call,
    Sealed,
}

impl<const LEN: usize> Work<Worker> for Echo<LEN> {
    fn lead(self, worker: &mut Worker, numbers: Range<u64>) -> Duration {
        let channel = matches!(self, Echo::Sealed).then(|| kept(worker));
        let mut channel = channel.as_ref().map(|channel| channel.lock().expect("lock"));
        let (mut copy, start) = ([0; LEN], Instant::now());
        for sent in numbers.map(short::<LEN>) {
            let len = match (self, &mut channel) {
                (_, Some(channel)) => {
                    channel.send(worker, &sent).expect("send");
                    assert!(channel.recv(worker).expect("recv") == sent, "it came back changed");
                    continue;
                }
                (Echo::Call, _) => {
                    worker.call(ENCLAVE, Mid(1), &sent).expect("call").copy_to(&mut copy)
                }
                _ => {
                    worker.send_bytes(ENCLAVE, Mid(1), 0, &sent).expect("send_bytes");
                    worker.recv(None, None).expect("recv").buffer.expect("bytes").copy_to(&mut copy)
                }
            };
            assert!(len == Ok(LEN) && copy == sent, "it came back changed");
        }
        start.elapsed()
    }

    fn follow(self, worker: &mut Worker, numbers: Range<u64>) {
        let mut copy = [0; LEN];
        match self {
            Echo::Messages => numbers.for_each(|_| {
                let buffer = worker.recv(None, None).expect("recv").buffer.expect("bytes");
                buffer.copy_to(&mut copy).expect("copy_to");
                drop(buffer);
                worker.send_bytes(Eid::HOST, Mid(1), 0, &copy).expect("send_bytes");
            }),
            Echo::Call => numbers.for_each(|_| {
                let request = worker.recv_request(None, None).expect("recv_request");
                request.payload.copy_to(&mut copy).expect("copy_to");
                worker.reply(request, &copy).expect("reply");
            }),
            Echo::Sealed => {
                let channel = kept(worker);
                let mut channel = channel.lock().expect("lock");
                for _ in numbers {
                    copy.copy_from_slice(channel.recv(worker).expect("recv"));
                    channel.send(worker, &copy).expect("send");
                }
            }
        }
    }
}

/// Messages of 64 KiB one way. The time ends when the last has been opened.
#[derive(Clone, Copy)]
struct Flow;

impl Work<Worker> for Flow {
    fn lead(self, worker: &mut Worker, numbers: Range<u64>) -> Duration {
        let (channel, mut message) = (kept(worker), vec![0x5a; LONG]);
        let mut channel = channel.lock().expect("lock");
        let start = Instant::now();
        for number in numbers {
            message[LONG - SHORT..].copy_from_slice(&short::<SHORT>(number));
            channel.send(worker, &message).expect("send");
        }
        channel.recv(worker).expect("recv");
        start.elapsed()
    }

    fn follow(self, worker: &mut Worker, numbers: Range<u64>) {
        let channel = kept(worker);
        let mut channel = channel.lock().expect("lock");
        for number in numbers {
            // The tag has covered every byte.
            let message = channel.recv(worker).expect("recv");
            assert!(message[LONG - SHORT..] == short::<SHORT>(number), "message {number} is wrong");
        }
        channel.send(worker, &[]).expect("send");
    }
}

/// A connect, which ends when both sides have accepted each other. The close is off the clock.
#[derive(Clone, Copy)]
struct Handshake;

impl Work<Worker> for Handshake {
    fn lead(self, worker: &mut Worker, numbers: Range<u64>) -> Duration {
        let connect = |_| {
            let start = Instant::now();
            let channel = open(worker);
            let elapsed = start.elapsed();
            channel.close(worker, Duration::MAX).expect("close");
            elapsed
        };
        numbers.map(connect).sum()
    }

    fn follow(self, worker: &mut Worker, numbers: Range<u64>) {
        numbers.for_each(|_| assert_eq!(open(worker).recv(worker), Err(Fault::Closed.into())));
    }
}

/// Work for the leader's thread alone.
struct Alone<F>(F);

impl<F: FnMut()> Contender for Alone<F> {
    fn turn(&mut self, count: u64) -> Turn {
        let start = Instant::now();
        (0..count).for_each(|_| self.0());
        Turn::new(count, start.elapsed())
    }
}

/// Encrypts the same 64 KiB in place, again and again, so that they stay in the cache.
fn bare_cipher() -> impl Contender {
    let key = UnboundKey::new(&AES_256_GCM, &[7; 32]).expect("a key");
    let (cipher, mut bytes) = (LessSafeKey::new(key), vec![0; LONG]);
    Alone(move || {
        let nonce = Nonce::assume_unique_for_key([0; 12]);
        let tag = cipher.seal_in_place_separate_tag(nonce, Aad::empty(), &mut bytes);
        black_box(&tag.expect("encrypt"));
    })
}

/// The two key pairs and the two agreements of a handshake.
fn bare_agreement() -> impl Contender {
    Alone(|| {
        let [ours, theirs] = black_box([[1; 32], [2; 32]]);
        let [our_public, their_public] = [ours, theirs].map(MontgomeryPoint::mul_base_clamped);
        assert!(their_public.mul_clamped(ours) == our_public.mul_clamped(theirs));
    })
}

pub fn run(bench: &Bench) -> Findings {
    let floor = |name, setting| bench.enter(name, Role::Floor, [setting]);

    let small = bench.compare(&mut [
        bench.fastsgx("send_bytes and recv", None, Echo::<48>::Messages),
        bench.fastsgx("call and reply", None, Echo::<48>::Call),
    ]);
    print_table("ns, 48 bytes", &small, &small[1]);

    let trips = bench.compare(&mut [
        bench.fastsgx("send_bytes and recv", None, Echo::<SHORT>::Messages),
        bench.fastsgx("call and reply", None, Echo::<SHORT>::Call),
        bench.fastsgx("channel", None, Echo::<SHORT>::Sealed),
    ]);
    let (plain, call, sealed) = (&trips[0], &trips[1], &trips[2]);
    print_table("ns, 64 bytes", &trips, plain);

    let flows = bench.compare(&mut [
        floor("ring's AES-256-GCM", Setting::new(&bench.plan, "one thread", bare_cipher)),
        bench.fastsgx("channel", None, Flow),
    ]);
    print_table("ns, 64 KiB", &flows, &flows[0]);

    let setups = bench.compare(&mut [
        floor("X25519 alone", Setting::new(&bench.plan, "one thread", bare_agreement)),
        bench.fastsgx("connect and accept", None, Handshake),
        bench.fastsgx("connect and accept", Some(Idle::Spin), Handshake),
    ]);
    print_table("ns a channel", &setups, &setups[0]);

    let mut fresh = crate::contenders::fastsgx::pair(
        bench.cpus.follower,
        Default::default(),
        Echo::<SHORT>::Sealed,
    );
    fresh.turn(1);
    let allocations = allocations_during(|| fresh.turn(bench.size(50_000, 100)));
    let share = 100.0 * flows[0].over(&flows[1]);
    vec![
        Figure::ratio("48 bytes by send_bytes: time over call and reply", small[0].over(&small[1])),
        Figure::ratio("Channel, 64 bytes: time over send_bytes and recv", sealed.over(plain)),
        Figure::ratio("Channel, 64 bytes: time over call and reply", sealed.over(call)),
        Figure::percent("Channel, 64 KiB: share of the cipher's speed", share),
        Figure::ratio("Channel setup: time over its X25519 operations", setups[1].over(&setups[0])),
        Figure::count("Heap allocations in channel round trips", allocations as f64),
    ]
    .into()
}
