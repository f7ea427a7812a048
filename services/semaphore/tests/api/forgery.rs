//! What a host, which sees and writes every request, can make the enclave do.

use fastsgx_semaphore::Handle;
use fastsgx_semaphore_trusted::wire::{
    self, Head, Op, Status, AWAIT_OFFER, CONTEXT, PLAIN, SEALED, SERVER,
};
use fastsgx_semaphore_trusted::Binding::Enclave;
use fastsgx_trusted::channel::{Opened, Session};
use fastsgx_untrusted::Mid;

use crate::*;

/// An enclave's channel, with its frames in the test's hands.
struct Tapped {
    worker: Worker,
    session: Session,
    number: u64,
}

impl Tapped {
    fn new(rig: &Rig) -> Self {
        let worker = rig.worker();
        let session = Session::initiate(&worker, &native(), CONTEXT).unwrap();
        let mut tapped = Tapped { worker, session, number: 0 };
        while let Some(frame) = tapped.session.take_outgoing() {
            let mut answer = tapped.carry(&frame);
            tapped.session.open(&[], &mut answer).unwrap();
        }
        tapped
    }

    fn carry(&mut self, frame: &[u8]) -> Vec<u8> {
        let request = [&self.number.to_le_bytes(), frame].concat();
        let reply = self.worker.call(SERVER, SEALED, &request).unwrap().to_vec();
        let (number, frame) = wire::word(&reply).unwrap();
        self.number = number;
        frame.into()
    }

    fn seal(&mut self, op: Op, handle: Handle) -> Vec<u8> {
        let mut frame = Vec::new();
        self.session.seal(&[], &Head::new(op, handle, 0).encode(), &mut frame).unwrap();
        frame
    }

    /// Returns `None` if the server has ended the channel.
    fn deliver(&mut self, frame: &[u8]) -> Option<Status> {
        let mut answer = self.carry(frame);
        let Ok(Opened::Message(reply)) = self.session.open(&[], &mut answer) else { return None };
        Some(wire::read_reply::<0>(reply).unwrap().0)
    }

    fn ask(&mut self, op: Op, handle: Handle) -> Option<Status> {
        let frame = self.seal(op, handle);
        self.deliver(&frame)
    }
}

/// Runs `attack` on a bound semaphore with no token, and returns its value afterwards.
fn value_after(attack: impl FnOnce(&Rig, Handle)) -> u32 {
    let rig = Rig::new();
    let (mut server, mut worker) = rig.enclave();
    let lock = server.create(&mut worker, Enclave, b"lock", 0).unwrap();
    attack(&rig, lock);
    server.value(&mut worker, lock).unwrap()
}

#[test]
fn a_replayed_post_is_refused() {
    let value = value_after(|rig, lock| {
        let (mut victim, mut other) = (Tapped::new(rig), Tapped::new(rig));
        let post = victim.seal(Op::Post, lock);
        assert_eq!(victim.deliver(&post), Some(Status::Done));
        assert_eq!((victim.deliver(&post), other.deliver(&post)), (None, None));
        assert_eq!(rig.client.statistics().unwrap().refused, 2);
    });
    assert_eq!(value, 1);
}

#[test]
fn a_post_with_any_byte_changed_is_refused() {
    let value = value_after(|rig, lock| {
        for at in 0..Session::OVERHEAD + 24 {
            let mut victim = Tapped::new(rig);
            let mut post = victim.seal(Op::Post, lock);
            post[at] ^= 1;
            assert_eq!(victim.deliver(&post), None, "byte {at}");
        }
    });
    assert_eq!(value, 0);
}

#[test]
fn a_waiter_that_is_cut_off_has_no_token_until_it_has_collected_it() {
    for (collects, left) in [(false, 1), (true, 0)] {
        let value = value_after(|rig, lock| {
            let mut waiter = Tapped::new(rig);
            assert_eq!(waiter.ask(Op::Wait, lock), Some(Status::Queued));
            // A wake-up message that the host forges gives nothing.
            assert_eq!(waiter.ask(Op::Collect, lock), Some(Status::Queued));
            assert_eq!(Tapped::new(rig).ask(Op::Post, lock), Some(Status::Done));
            if collects {
                assert_eq!(waiter.ask(Op::Collect, lock), Some(Status::Done));
            }
            assert_eq!(waiter.deliver(b"junk"), None);
        });
        assert_eq!(value, left);
    }
}

#[test]
fn only_the_host_announces_clients() {
    let rig = Rig::new();
    let mut worker = rig.worker();
    let own = u64::from(worker.eid().0).to_le_bytes();
    for mid in [wire::LEFT, wire::ATTACHED] {
        let reply = worker.call(SERVER, mid, &[own, [0; 8]].concat()).unwrap().to_vec();
        assert_eq!(wire::read_reply::<0>(&reply), Err(Refusal::Malformed));
    }
    assert_eq!(rig.client.statistics().unwrap().clients, 2);
}

#[test]
fn random_requests_and_messages_change_no_bound_semaphore() {
    let value = value_after(|rig, lock| {
        let (mut worker, mut random) = (rig.worker(), fastrand::Rng::with_seed(7));
        let mut handles = vec![lock];
        for _ in 0..40_000 {
            let (handle, number) = (handles[random.usize(..handles.len())], random.u64(..4));
            let mut request = Head::new(Op::Wait, handle, number).encode().to_vec();
            request[0] = random.u8(..16);
            request.extend([1, random.u8(b'a'..=b'd'), 0, 0, 0, 0, 0, 0, 0, 0]);
            if random.u8(..8) == 0 {
                let at = random.usize(..request.len());
                request[at] = random.u8(..);
                request.truncate(random.usize(at..40));
            }
            let mid =
                [PLAIN, PLAIN, PLAIN, SEALED, AWAIT_OFFER, Mid(random.u32(..))][random.usize(..6)];
            worker.send(SERVER, mid, 0).unwrap();
            if request.first() == Some(&(Op::Init as u8)) && mid == PLAIN {
                let reply = worker.call(SERVER, mid, &request).unwrap().to_vec();
                handles.extend(wire::read_reply(&reply).map(wire::handle_of));
            } else {
                worker.notify(SERVER, mid, &request).unwrap();
            }
        }
        drop(worker);
        rig.until(|now| now.clients == 2 && now.waiters == 0);
    });
    assert_eq!(value, 0);
}
