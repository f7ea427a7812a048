//! FastSGX through its public API: the host's worker leads, and a native enclave's follows.

use std::ops::Range;

use bench_support::rounds::IdleCounts;
use fastsgx_untrusted::{Config, Eid, Enclave, Message, Mid, Worker};

use crate::pair::{End, Pair, Work};
use crate::work::{BatchPort, Block, BytePort, Packet, Port};

const ENCLAVE: Eid = Eid(Packet::FOLLOWER);

/// Starts a runtime of its own, with one enclave whose only worker follows.
pub fn pair<W: Work<Worker>>(follower_cpu: usize, config: Config, work: W) -> Pair<Worker, W> {
    Pair::new(follower_cpu, work, |follower| {
        let enclave = Enclave::native(move |worker| {
            follower.serve(worker);
            Ok(())
        });
        let (runtime, main) = config.initialize([enclave]).expect("initialize");
        let worker = runtime.new_worker(ENCLAVE).expect("new_worker");
        (main, move || {
            worker.join().expect("join");
            assert_eq!(runtime.shutdown().expect("shutdown").unreceived, 0);
        })
    })
}

impl From<&Message> for Packet {
    #[inline(always)]
    fn from(message: &Message) -> Self {
        Self { from: message.from.0, mid: message.mid.0, value: message.value }
    }
}

#[inline]
fn destination(packet: Packet) -> Eid {
    match packet.from {
        Packet::LEADER => ENCLAVE,
        _ => Eid::HOST,
    }
}

impl End for Worker {
    fn idle_counts(&self) -> IdleCounts {
        let [host, enclave] = [Eid::HOST, ENCLAVE].map(|eid| self.counters(eid).expect("counters"));
        IdleCounts { sleeps: host.sleeps + enclave.sleeps, exits: enclave.exits }
    }
}

impl Port for Worker {
    #[inline(always)]
    fn send(&mut self, packet: Packet) {
        Worker::send(self, destination(packet), Mid(packet.mid), packet.value).expect("send");
    }

    #[inline(always)]
    fn recv(&mut self) -> Packet {
        Packet::from(&Worker::recv(self, None, None).expect("recv"))
    }
}

impl BatchPort for Worker {
    type Outgoing = (Mid, u64);

    fn send_requests(&mut self, numbers: Range<u64>, scratch: &mut Vec<(Mid, u64)>) {
        let requests = numbers.map(Packet::request);
        scratch.extend(requests.map(|packet| (Mid(packet.mid), packet.value)));
        self.send_batch(ENCLAVE, scratch).expect("send_batch");
    }

    fn recv_some(&mut self, max: usize, each: impl FnMut(Packet)) {
        self.recv_batch(None, None, &mut Each(each), max).expect("recv_batch");
    }
}

/// Hands each message on as it comes, as the peers' receives do.
struct Each<F>(F);

impl<F: FnMut(Packet)> Extend<Message> for Each<F> {
    #[inline(always)]
    fn extend<I: IntoIterator<Item = Message>>(&mut self, messages: I) {
        messages.into_iter().for_each(|message| self.0(Packet::from(&message)));
    }
}

impl BytePort for Worker {
    fn send_bytes(&mut self, packet: Packet, bytes: &Block) {
        let (to, mid) = (destination(packet), Mid(packet.mid));
        Worker::send_bytes(self, to, mid, packet.value, &bytes.0).expect("send_bytes");
    }

    fn recv_bytes(&mut self, bytes: &mut Block) -> Packet {
        let message = self.recv(None, None).expect("recv");
        let buffer = message.buffer.as_ref().expect("the message has no buffer");
        assert_eq!(buffer.copy_to(&mut bytes.0), Ok(Block::LEN));
        Packet::from(&message)
    }
}
