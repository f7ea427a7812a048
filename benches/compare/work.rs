//! The messages that every contender carries, and the patterns in which they go.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::pair::{End, Work};

/// What a FastSGX message without a buffer tells its receiver, in the same two words.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Packet {
    pub from: u32,
    pub mid: u32,
    pub value: u64,
}

impl Packet {
    pub const LEADER: u32 = 0;
    pub const FOLLOWER: u32 = 1;

    pub fn request(number: u64) -> Self {
        Self { from: Self::LEADER, mid: 1, value: number }
    }

    pub fn reply(number: u64) -> Self {
        Self { from: Self::FOLLOWER, mid: 2, value: number + 1 }
    }

    /// Panics unless this is the packet that was due.
    #[inline]
    pub fn must_be(self, due: Self) {
        // It takes the fields one by one, so that a passing check need not put them in memory.
        #[cold]
        #[inline(never)]
        fn mismatch(from: u32, mid: u32, value: u64, due: u64) -> ! {
            panic!("received {:?} when the value {due} was due", Packet { from, mid, value })
        }
        if self != due {
            mismatch(self.from, self.mid, self.value, due.value);
        }
    }
}

/// One end of a two-way link. Both calls wait for as long as they must.
pub trait Port: End {
    fn send(&mut self, packet: Packet);
    fn recv(&mut self) -> Packet;
}

/// A port with calls that take several messages.
pub trait BatchPort: Port {
    type Outgoing;

    /// Sends the requests with these numbers. `scratch` is empty.
    fn send_requests(&mut self, numbers: Range<u64>, scratch: &mut Vec<Self::Outgoing>);

    /// Receives from one to `max` packets.
    fn recv_some(&mut self, max: usize, each: impl FnMut(Packet));
}

/// A port that copies bytes into shared memory and out again.
pub trait BytePort: End {
    fn send_bytes(&mut self, packet: Packet, bytes: &Block);
    fn recv_bytes(&mut self, bytes: &mut Block) -> Packet;
}

/// Work that any [`Port`] can do.
pub trait Pattern: Copy + Send + Sync + 'static {
    fn lead(port: &mut impl Port, numbers: Range<u64>);
    fn follow(port: &mut impl Port, numbers: Range<u64>);
}

impl<P: Port, W: Pattern> Work<P> for W {
    fn lead(self, port: &mut P, numbers: Range<u64>) -> Duration {
        let start = Instant::now();
        <W as Pattern>::lead(port, numbers);
        start.elapsed()
    }

    fn follow(self, port: &mut P, numbers: Range<u64>) {
        <W as Pattern>::follow(port, numbers);
    }
}

/// A request and its reply, one at a time.
#[derive(Clone, Copy)]
pub struct RoundTrip;

impl Pattern for RoundTrip {
    fn lead(port: &mut impl Port, numbers: Range<u64>) {
        for number in numbers {
            port.send(Packet::request(number));
            port.recv().must_be(Packet::reply(number));
        }
    }

    fn follow(port: &mut impl Port, numbers: Range<u64>) {
        for number in numbers {
            let request = port.recv();
            port.send(Packet::reply(request.value));
            request.must_be(Packet::request(number));
        }
    }
}

/// Requests one way, a call each. The clock stops when one reply says that all have arrived.
#[derive(Clone, Copy)]
pub struct Stream;

impl Pattern for Stream {
    fn lead(port: &mut impl Port, numbers: Range<u64>) {
        let receipt = Packet::reply(numbers.end);
        for number in numbers {
            port.send(Packet::request(number));
        }
        port.recv().must_be(receipt);
    }

    fn follow(port: &mut impl Port, numbers: Range<u64>) {
        let receipt = Packet::reply(numbers.end);
        for number in numbers {
            port.recv().must_be(Packet::request(number));
        }
        port.send(receipt);
    }
}

/// Like [`Stream`], with up to this many requests a call on each side.
#[derive(Clone, Copy)]
pub struct Batches(pub usize);

impl<P: BatchPort> Work<P> for Batches {
    fn lead(self, port: &mut P, numbers: Range<u64>) -> Duration {
        let mut scratch = Vec::with_capacity(self.0);
        let start = Instant::now();
        for first in numbers.clone().step_by(self.0) {
            port.send_requests(first..numbers.end.min(first + self.0 as u64), &mut scratch);
            scratch.clear();
        }
        port.recv().must_be(Packet::reply(numbers.end));
        start.elapsed()
    }

    fn follow(self, port: &mut P, numbers: Range<u64>) {
        let mut next = numbers.start;
        while next < numbers.end {
            port.recv_some(self.0, |packet| {
                packet.must_be(Packet::request(next));
                next += 1;
            });
        }
        port.send(Packet::reply(next));
    }
}

/// A thread's private copy of the bytes that [`Echo`] sends.
#[derive(PartialEq)]
#[repr(align(4096))]
pub struct Block(pub [u8; Block::LEN]);

impl Block {
    pub const LEN: usize = 32 * 1024;

    /// Gives every word a value that depends on its index and on `number`.
    fn fill(&mut self, number: u64) {
        for (index, word) in (0..).zip(self.0.chunks_exact_mut(8)) {
            word.copy_from_slice(&(number << 16 | index).to_le_bytes());
        }
    }
}

/// A block there and back, in four copies: each side copies in and out of shared memory.
///
/// Each trip is timed by itself, so that making and comparing all the bytes stays off the clock.
#[derive(Clone, Copy)]
pub struct Echo;

impl<P: BytePort> Work<P> for Echo {
    fn lead(self, port: &mut P, numbers: Range<u64>) -> Duration {
        let [mut sent, mut returned] = [(); 2].map(|()| Block([0; Block::LEN]));
        let mut elapsed = Duration::ZERO;
        for number in numbers {
            sent.fill(number);
            let start = Instant::now();
            port.send_bytes(Packet::request(number), &sent);
            let reply = port.recv_bytes(&mut returned);
            elapsed += start.elapsed();
            reply.must_be(Packet::reply(number));
            assert!(returned == sent, "block {number} came back changed");
        }
        elapsed
    }

    fn follow(self, port: &mut P, numbers: Range<u64>) {
        let mut block = Block([0; Block::LEN]);
        for number in numbers {
            port.recv_bytes(&mut block).must_be(Packet::request(number));
            port.send_bytes(Packet::reply(number), &block);
        }
    }
}
