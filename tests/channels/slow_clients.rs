//! A client that takes no replies delays only itself, and gets them all when it resumes.

use std::sync::{Arc, RwLock};
use std::thread;
use std::time::Duration;

use fastsgx_common::internal::{Endpoint, Envelope, Inbox};
use fastsgx_trusted::channel::{Server, Session, Transport};
use fastsgx_trusted::service::Dispatcher;

use crate::heap::measure;
use crate::services::*;
use crate::world::*;

/// By default, a domain has 16 buffers for a frame of this length.
const LONG: usize = 600_000;
const MIB: usize = 1 << 20;

fn one_long_buffer() -> Config {
    config().buffer_quota(MIB)
}

/// The queues, for a client that receives nothing while the test holds `gate`.
struct Stoppable {
    inbox: Inbox,
    envelope: Envelope,
    gate: Arc<RwLock<()>>,
}

impl Stoppable {
    fn connect(worker: &mut Worker, number: usize, gate: &Arc<RwLock<()>>) -> Channel {
        let inbox = worker.open_inbox(number as u32).unwrap();
        let envelope =
            Envelope { to: E1, endpoint: Endpoint::Port(PORT.0), reply_to: inbox.number() };
        let context = [&b"queues"[..], &PORT.0.to_le_bytes()].concat();
        let session = Session::initiate(worker, &policy(), &context).unwrap();
        Channel::over(worker, Stoppable { inbox, envelope, gate: gate.clone() }, session, TIMEOUT)
            .unwrap()
    }
}

impl Transport for Stoppable {
    fn max_frame_len(&self) -> usize {
        MIB
    }

    fn send(&mut self, worker: &mut Worker, frame: &[u8], wait: Duration) -> Result<(), Error> {
        worker.send_frame(self.envelope, frame, wait)
    }

    fn recv(&mut self, worker: &mut Worker, to: &mut Vec<u8>, wait: Duration) -> Result<(), Error> {
        drop(self.gate.read());
        let frame = worker.recv_frame(&self.inbox, E1, wait)?;
        if frame.reply_to != 0 {
            self.envelope.endpoint = Endpoint::Inbox(frame.reply_to);
        }
        frame.copy_to(to)
    }
}

/// A server that runs on the test's thread, and only when the test says so.
struct Stepped<D> {
    server: Server,
    services: D,
    worker: Lent,
}

impl<D: Dispatcher> Stepped<D> {
    fn new(world: &World, services: D) -> Self {
        let worker = world.worker(E1);
        Stepped { server: Server::new(&worker, PORT, &policy()).unwrap(), services, worker }
    }

    fn serve_until(&mut self, what: &str, is_done: impl Fn() -> bool) {
        eventually(what, || {
            let outcome = self.server.serve_one(&mut self.worker, &mut self.services, NOW);
            assert!(matches!(outcome, Ok(()) | Err(Error::TimedOut)), "{outcome:?}");
            is_done()
        });
    }

    fn serve_during<T: Send>(&mut self, client: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let client = scope.spawn(client);
            self.serve_until("the client is done", || client.is_finished());
            client.join().unwrap()
        })
    }
}

type Reply = Result<String, Error>;

/// Has enclave 2 make `call` on each of its channels, and stop until the server has taken them all
/// and has served enclave 3. Returns the replies, and the heap that the server held meanwhile.
fn stop_and_resume(
    limits: Config,
    channels: usize,
    call: fn(&mut End) -> Reply,
) -> (Vec<Reply>, usize) {
    let (world, gate) = (World::with(limits), Arc::new(RwLock::new(())));
    let (services, responders) = services();
    let mut server = Stepped::new(&world, services);
    let open = |number| {
        let mut worker = world.worker(E2);
        End { channel: Stoppable::connect(&mut worker, number, &gate), worker }
    };
    let mut clients = server.serve_during(|| Vec::from_iter((0..channels).map(open)));
    let mut other = server.serve_during(|| End::open(&world, E3).unwrap());
    let counters = || world.runtime.counters(E1).unwrap();
    let before = counters();
    thread::scope(|scope| {
        let stopped = gate.write().unwrap();
        let calls = Vec::from_iter(clients.iter_mut().map(|end| scope.spawn(move || call(end))));
        let take_calls = || {
            let all = before.received + channels as u64;
            server.serve_until("every call has come", || counters().received == all);
            for responder in responders.try_iter() {
                assert!(responder.reply(&mut server.worker, &"x".repeat(LONG)));
                server.serve_until("it has the result", || world.depth(E1) == 0);
            }
            let long = server.serve_during(|| other.call(ACCOUNT.make(LONG)));
            assert_eq!(long.map(|text| text.len()), Ok(LONG));
        };
        let heap = measure(take_calls).1.heap;
        assert_eq!(counters().sleeps, before.sleeps, "the server has waited");
        drop(stopped);
        let stop = server.worker.stopper();
        let serving = scope.spawn(|| server.server.serve(&mut server.worker, &mut server.services));
        let replies = Vec::from_iter(calls.into_iter().map(|call| call.join().unwrap()));
        stop();
        assert_eq!(serving.join().unwrap(), Err(Error::Stopped));
        (replies, heap)
    })
}

fn count_whole(replies: &[Reply]) -> usize {
    let whole = Ok("x".repeat(LONG));
    replies.iter().filter(|&reply| *reply == whole).count()
}

#[test]
fn a_stopped_client_holds_up_nobody_and_loses_no_reply() {
    let calls: [fn(&mut End) -> Reply; 2] =
        [|client| client.call(ACCOUNT.make(LONG)), |client| client.call(ACCOUNT.defer())];
    for call in calls {
        assert_eq!(count_whole(&stop_and_resume(config(), 26, call).0), 26);
    }
}

#[test]
fn the_calls_of_a_stopped_client_do_not_fill_the_heap() {
    let calls: [fn(&mut End) -> Reply; 2] = [
        |client| client.call(ACCOUNT.make(LONG)),
        |client| client.call(ACCOUNT.echo("x".repeat(LONG))),
    ];
    for call in calls {
        let (replies, heap) = stop_and_resume(one_long_buffer(), 20, call);
        assert_eq!(count_whole(&replies), 20);
        assert!(heap < 6 * MIB, "{heap} bytes");
    }
}

#[test]
fn deferred_results_for_a_stopped_client_do_not_fill_the_heap() {
    let (replies, heap) =
        stop_and_resume(one_long_buffer(), 36, |client| client.call(ACCOUNT.defer()));
    let lost = replies.iter().filter(|&reply| *reply == Err(Error::ReplyLost)).count();
    // The buffer holds one, and the server keeps 28, which is 16 MiB.
    assert_eq!((count_whole(&replies), lost), (29, 7));
    assert!(heap < 20 * MIB, "{heap} bytes");
}

#[test]
fn results_that_are_given_together_all_arrive() {
    let world = World::with(one_long_buffer());
    let (services, responders) = services();
    let mut server = Stepped::new(&world, services);
    let mut clients =
        server.serve_during(|| Vec::from_iter((0..36).map(|_| End::open(&world, E2).unwrap())));
    let received = || world.runtime.counters(E1).unwrap().received;
    let all = received() + 36;
    thread::scope(|scope| {
        let calls = clients.iter_mut().map(|end| scope.spawn(|| end.call(ACCOUNT.defer())));
        let calls = Vec::from_iter(calls);
        server.serve_until("every call has come", || received() == all);
        for responder in responders.try_iter() {
            assert!(responder.reply(&mut server.worker, &"x".repeat(LONG)));
        }
        let replies = server
            .serve_during(|| Vec::from_iter(calls.into_iter().map(|call| call.join().unwrap())));
        assert_eq!(count_whole(&replies), 36);
    });
}

#[test]
fn a_postponed_call_runs_once_and_a_notification_is_not_postponed() {
    let world = World::with(one_long_buffer());
    let mut server = Stepped::new(&world, services().0);
    let [mut hoarder, mut postponed, mut other] =
        server.serve_during(|| [E2, E2, E3].map(|eid| End::open(&world, eid).unwrap()));
    // A message takes the only buffer of that size, so two replies wait.
    world.host().send_bytes(E2, A, 0, &payload(0, LONG)).unwrap();
    let kept = hoarder.worker.recv(HOST, A).unwrap();
    for _ in 0..2 {
        let outcome = hoarder.channel.call_timeout(&mut hoarder.worker, ACCOUNT.make(LONG), NOW);
        assert_eq!(outcome, Err(Error::TimedOut));
    }
    postponed.channel.notify(&mut postponed.worker, ACCOUNT.add(1)).unwrap();
    server.serve_until("it has the calls", || world.depth(E1) == 0);
    thread::scope(|scope| {
        let call = scope.spawn(|| postponed.call(ACCOUNT.add(10)));
        eventually("the call is sent", || world.depth(E1) == 1);
        assert_eq!(server.serve_during(|| other.call(ACCOUNT.add(0))), Ok(1));
        drop(kept);
        assert_eq!(server.serve_during(|| call.join().unwrap()), Ok(11));
    });
    assert_eq!(server.serve_during(|| other.call(ACCOUNT.add(0))), Ok(11));
}

#[test]
fn a_reply_that_waits_for_a_buffer_holds_up_no_other_channel_of_its_domain() {
    let world = World::with(one_long_buffer());
    let (serving, mut worker) = (Serving::start(&world), world.worker(E2));
    let mut unread = connect(&mut worker, E1).unwrap();
    let mut other = End::open(&world, E2).unwrap();
    // The only buffer of that size is in use, so the reply waits.
    world.host().send_bytes(E2, A, 0, &payload(0, LONG)).unwrap();
    let _kept = worker.recv(HOST, A).unwrap();
    assert_eq!(unread.call_timeout(&mut worker, ACCOUNT.make(LONG), NOW), Err(Error::TimedOut));
    assert_eq!(other.call(ACCOUNT.add(1)), Ok(1));
    let mut survivor = world.worker(E1);
    drop(serving);
    idle(&mut survivor);
    assert_eq!(other.wait(), failed(Fault::Dropped));
    assert_eq!(unread.try_recv(&mut worker), Ok(None), "its last frame overtook its reply");
}

#[test]
fn a_client_that_gives_up_call_after_call_takes_bounded_memory() {
    let world = World::with(config().queue_capacity(4));
    let mut server = Stepped::new(&world, services().0);
    let mut client = server.serve_during(|| End::open(&world, E2).unwrap());
    assert_eq!(fill(&mut world.host(), E2), 4);
    let give_up = || {
        for _ in 0..10_000 {
            let outcome = client.channel.call_timeout(&mut client.worker, ACCOUNT.add(1), NOW);
            assert!(matches!(outcome, Err(Error::Backlog { .. })), "{outcome:?}");
            server.serve_until("it has the call", || world.depth(E1) == 0);
        }
    };
    let heap = measure(give_up).1.heap;
    assert!(heap < MIB, "{heap} bytes");
    assert_eq!(empty(&mut client.worker), 4);
    // The calls whose replies it could not have kept never ran.
    assert_eq!(server.serve_during(|| client.call(ACCOUNT.add(0))), Ok(4096));
}

#[test]
fn the_last_worker_sends_the_replies_that_wait_before_it_ends() {
    let world = World::with(config().queue_capacity(4));
    let (gate, mut worker) = (Arc::new(RwLock::new(())), world.worker(E2));
    let mut server = Stepped::new(&world, services().0);
    let channel = server.serve_during(|| Stoppable::connect(&mut worker, 1, &gate));
    let (mut client, mut other) = (End { channel, worker }, world.worker(E2));
    assert_eq!(fill(&mut world.host(), E2), 4);
    thread::scope(|scope| {
        let stopped = gate.write().unwrap();
        let call = scope.spawn(|| client.call(ACCOUNT.add(1)));
        assert_eq!(
            server.server.serve_one(&mut server.worker, &mut server.services, TIMEOUT),
            Ok(())
        );
        world.asleep(E1, || drop(server), || assert_eq!(empty(&mut other), 4));
        drop(stopped);
        assert_eq!(call.join().unwrap(), Ok(1));
    });
}

#[test]
fn only_one_ending_worker_waits_for_a_domain_that_takes_nothing() {
    let (world, a, mut b) = linked(config().queue_capacity(4));
    assert_eq!(fill(&mut world.host(), E2), 4);
    drop(a);
    let sleeps = || world.runtime.counters(E1).unwrap().sleeps;
    let before = sleeps();
    drop(world.worker(E1));
    assert_eq!((sleeps(), empty(&mut b.worker)), (before, 4));
    drop(world.worker(E1));
    assert_eq!(b.recv(), failed(Fault::Dropped));
}
