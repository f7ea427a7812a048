//! Native enclaves that lend their workers to the test, so that one thread can play every side.

use std::ops::{Deref, DerefMut};
use std::sync::{mpsc, Arc, LazyLock, Mutex};
use std::time::Duration;
use std::{mem, panic, thread};

pub use fastsgx_trusted::channel::{Channel, Policy, Port};
pub use fastsgx_trusted::{Fault, Identity};
pub use test_support::*;

pub const PORT: Port = Port(7);
pub const NOW: Duration = Duration::ZERO;

pub fn policy() -> Policy {
    Policy::new().allow_insecure_native()
}

pub fn failed<T>(fault: Fault) -> Result<T, Error> {
    Err(fault.into())
}

/// Runs two calls that wait for each other.
pub fn both<T: Send, U>(first: impl FnOnce() -> T + Send, second: impl FnOnce() -> U) -> (T, U) {
    thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (first.join().unwrap(), second)
    })
}

pub fn accept(worker: &mut Worker) -> Result<Channel, Error> {
    Channel::accept_timeout(worker, PORT, &policy(), TIMEOUT)
}

/// Accepts a caller only if that needs no wait.
pub fn poll(worker: &mut Worker) -> Result<Channel, Error> {
    Channel::accept_timeout(worker, PORT, &policy(), NOW)
}

pub fn connect(worker: &mut Worker, to: Eid) -> Result<Channel, Error> {
    Channel::connect_timeout(worker, to, PORT, &policy(), TIMEOUT)
}

/// The two ends of a new channel, in the order of the arguments.
pub fn link(acceptor: &mut Worker, caller: &mut Worker) -> (Channel, Channel) {
    let to = acceptor.eid();
    both(|| accept(acceptor).unwrap(), || connect(caller, to).unwrap())
}

/// Uses up a domain's quota with plain messages, and returns their number.
pub fn fill(sender: &mut Worker, eid: Eid) -> usize {
    (0..).take_while(|_| sender.try_send(eid, A, 0).is_ok()).count()
}

/// Takes the plain messages that are there, and returns their number.
pub fn empty(worker: &mut Worker) -> usize {
    drain(worker, None, None).len()
}

/// Waits for a moment, and so sends the deferred frames of dropped channels.
pub fn idle(worker: &mut Worker) {
    let outcome = worker.recv_timeout(None, None, Duration::from_nanos(1));
    assert_eq!(outcome.map(drop), Err(Error::TimedOut));
}

/// How a start routine ends once it has its worker back.
type Ending = fn() -> Result<(), Error>;
type Loan = (Worker, mpsc::Sender<(Worker, Ending)>);

/// A start routine has only a reference to its worker, and keeps one of these in its place.
static STAND_INS: LazyLock<Runtime> =
    LazyLock::new(|| config().max_workers(4096).initialize([]).unwrap().0);

/// A runtime of three enclaves. Declare it before its workers, so that it outlives them.
pub struct World {
    pub runtime: Runtime,
    loans: Mutex<mpsc::Receiver<Loan>>,
}

impl World {
    pub fn new() -> Self {
        Self::with(config())
    }

    pub fn with(config: Config) -> Self {
        let (lend, loans) = mpsc::channel();
        let lender = Enclave::native(move |worker| {
            let (give_back, returned) = mpsc::channel();
            lend.send((mem::replace(worker, STAND_INS.host_worker().unwrap()), give_back)).unwrap();
            let ending: Ending;
            (*worker, ending) = returned.recv().unwrap();
            ending()
        });
        World { runtime: config.initialize(vec![lender; 3]).unwrap().0, loans: loans.into() }
    }

    pub fn host(&self) -> Worker {
        self.runtime.host_worker().unwrap()
    }

    /// A new worker of an enclave.
    pub fn worker(&self, eid: Eid) -> Lent {
        let loans = self.loans.lock().unwrap();
        let handle = Arc::new(self.runtime.new_worker(eid).unwrap());
        Lent { loan: Some(loans.recv().unwrap()), handle: Some(handle), ending: || Ok(()) }
    }

    /// A channel: the end that enclave 1 has accepted, and the end that enclave 2 has opened.
    pub fn pair(&self) -> (End, End) {
        let (mut acceptor, mut caller) = (self.worker(E1), self.worker(E2));
        let (accepted, opened) = link(&mut acceptor, &mut caller);
        (End { channel: accepted, worker: acceptor }, End { channel: opened, worker: caller })
    }

    /// How much of its quota of messages a domain uses.
    pub fn depth(&self, eid: Eid) -> u64 {
        self.runtime.counters(eid).unwrap().queue_depth
    }

    /// Runs `call` until it sleeps in the domain `eid`, then `wake`, and returns what `call` does.
    pub fn asleep<T: Send>(
        &self,
        eid: Eid,
        call: impl FnOnce() -> T + Send,
        wake: impl FnOnce(),
    ) -> T {
        let sleeps = || self.runtime.counters(eid).unwrap().sleeps;
        let before = sleeps();
        let wake = || {
            eventually("the worker sleeps", || sleeps() > before);
            wake();
        };
        both(call, wake).0
    }
}

/// A new world, and a channel in it as [`World::pair`] makes it.
pub fn linked(config: Config) -> (World, End, End) {
    let world = World::with(config);
    let (accepted, opened) = world.pair();
    (world, accepted, opened)
}

/// Stops a worker while it is in use.
pub type Stopper = Box<dyn FnOnce()>;

/// An enclave's worker. Dropping it ends the worker.
pub struct Lent {
    loan: Option<Loan>,
    handle: Option<Arc<WorkerHandle>>,
    ending: Ending,
}

impl Lent {
    pub fn stopper(&self) -> Stopper {
        let handle = self.handle.clone().unwrap();
        Box::new(move || handle.stop())
    }

    /// Ends the worker with a panic, which fails its enclave.
    pub fn crash(mut self) {
        self.ending = || panic::resume_unwind(Box::new("a crash"));
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let (worker, give_back) = self.loan.take().unwrap();
        give_back.send((worker, self.ending)).unwrap();
        let _ = self.handle.take().and_then(Arc::into_inner).map(WorkerHandle::join);
    }
}

impl Deref for Lent {
    type Target = Worker;

    fn deref(&self) -> &Worker {
        &self.loan.as_ref().unwrap().0
    }
}

impl DerefMut for Lent {
    fn deref_mut(&mut self) -> &mut Worker {
        &mut self.loan.as_mut().unwrap().0
    }
}

/// An end of a channel, with a worker to use it.
pub struct End {
    pub channel: Channel,
    pub worker: Lent,
}

impl End {
    pub fn send(&mut self, message: &[u8]) -> Result<(), Error> {
        self.channel.send_timeout(&mut self.worker, message, TIMEOUT)
    }

    /// Fails with `TimedOut` unless the message is there already.
    pub fn recv(&mut self) -> Result<Vec<u8>, Error> {
        self.channel.recv_timeout(&mut self.worker, NOW).map(Vec::from)
    }

    pub fn wait(&mut self) -> Result<Vec<u8>, Error> {
        self.channel.recv_timeout(&mut self.worker, TIMEOUT).map(Vec::from)
    }

    pub fn reset(&mut self, timeout: Duration) -> Result<(), Error> {
        self.channel.reset(&mut self.worker, timeout)
    }

    pub fn close(mut self, timeout: Duration) -> Result<(), Error> {
        self.channel.close(&mut self.worker, timeout)
    }
}

/// Checks that a message passes each way, and that nothing else was waiting.
#[track_caller]
pub fn assert_works(one: &mut End, other: &mut End) {
    one.send(b"there").unwrap();
    assert_eq!(other.wait(), Ok(b"there".into()));
    other.send(b"back").unwrap();
    assert_eq!(one.wait(), Ok(b"back".into()));
}
