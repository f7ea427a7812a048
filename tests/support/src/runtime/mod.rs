//! Runtimes of test enclaves, the scripts of their workers, and assertions about the outcomes.

mod images;
mod kind;
mod no_exits;
mod resources;
mod rig;
mod signing;

pub use fastsgx_untrusted::{
    Buffer, Config, Counters, Eid, Enclave, Error, HostError, Idle, Message, Mid, Mode, Runtime,
    Worker, WorkerHandle,
};
pub use images::{metadata_offsets, Build, HEAP, TCS_NUM};
pub use kind::Kind;
pub use no_exits::NoExits;
pub use resources::Resources;
pub use rig::{Actor, Rig};
pub use signing::{Signed, Signing};
pub use test_attributes::{
    in_own_process, on_every_enclave, on_native_enclaves, on_signed_enclaves,
};
pub use test_enclave::traffic::payload;
pub use test_enclave::Outcome::{Answered, Asked, Discarded, Done, Failed, Got, Numbers, Partial};
pub use test_enclave::Wait::{Forever, Millis, Never};
pub use test_enclave::{perform, Fault, Op, Outcome, Seen, Wait, Wire};

use crate::TIMEOUT;

pub const HOST: Eid = Eid::HOST;
pub const E1: Eid = Eid(1);
pub const E2: Eid = Eid(2);
pub const E3: Eid = Eid(3);
pub const A: Mid = Mid(1);
pub const B: Mid = Mid(2);
pub const C: Mid = Mid(3);

/// The forms of a call that wait. The timeout outlasts [`TIMEOUT`], so it hides no lost wake-up.
pub const WAITING: [Wait; 2] = [Forever, Millis(600_000)];

/// Every form of a call, for calls that should not have to wait.
pub const FORMS: [Wait; 3] = [Never, WAITING[0], WAITING[1]];

/// A buffer length that no command or report shares a size class with.
pub const PAGE: usize = 4096;

/// Makes a runtime with one test enclave, of the running test's [`Kind`], for each of `programs`.
pub fn try_launch(
    config: Config,
    programs: impl IntoIterator<Item = Program>,
) -> Result<Rig, HostError> {
    Rig::new(config, programs.into_iter().map(|program| program.on(Kind::current().enclave())))
}

#[track_caller]
pub fn launch(config: Config, programs: impl IntoIterator<Item = Program>) -> Rig {
    try_launch(config, programs).unwrap()
}

/// The defaults, except that a lost wake-up hangs and that shutdown has a long timeout.
pub fn config() -> Config {
    Config::default().unbounded_sleep().shutdown_timeout(TIMEOUT)
}

/// The start-up bytes of a test enclave.
#[derive(Clone)]
pub struct Program(pub Vec<u8>);

impl Program {
    /// Has `enclave` run this program.
    pub fn on(self, enclave: Enclave) -> Enclave {
        enclave.startup_bytes(self.0)
    }
}

/// Workers echo and report nothing. It also serves for an enclave that never gets a worker.
pub const ECHO: Program = Program(Vec::new());

/// One script for each worker, in the order in which they start. The last serves all later ones.
pub fn scripts(scripts: impl IntoIterator<Item = Vec<Op>>) -> Program {
    Program(Vec::from_iter(scripts).encode())
}

/// The same script for every worker.
pub fn script(ops: impl IntoIterator<Item = Op>) -> Program {
    scripts([Vec::from_iter(ops)])
}

/// Workers do what [`Rig::ask`] tells them.
pub fn serving() -> Program {
    script([Op::Serve])
}

/// Takes the next request, whatever it is.
pub const TAKE: Op = Op::RecvRequest(None, None, Forever);

/// Starts `N` enclaves, each with one worker that takes this step.
pub fn running<const N: usize>(config: Config, op: Op) -> (Rig, [Actor; N]) {
    let mut rig = launch(config, vec![script([op]); N]);
    let actors = std::array::from_fn(|index| rig.start(Eid(index as u32 + 1)));
    (rig, actors)
}

/// Starts `N` enclaves, each with one worker that does as it is told.
pub fn serving_enclaves<const N: usize>(config: Config) -> (Rig, [Actor; N]) {
    running(config, Op::Serve)
}

/// Starts one enclave, with one worker that echoes.
pub fn with_echo(config: Config) -> Rig {
    let rig = launch(config, [ECHO]);
    rig.runtime.new_worker(E1).unwrap();
    rig
}

/// Stops a worker, which must then end cleanly.
#[track_caller]
pub fn stop_and_join(handle: WorkerHandle) {
    handle.stop();
    handle.join().unwrap();
}

/// A blocking receive of one mid from anyone.
pub fn recv_mid(mid: Mid) -> Op {
    Op::Recv(None, Some(mid), Forever)
}

/// Each kind of send, of one message.
pub fn each_send(to: Eid, wait: Wait) -> [Op; 3] {
    [
        Op::Send(to, A, 0, wait),
        Op::SendBytes(to, A, 0, PAGE, wait),
        Op::SendBatch(to, vec![(A, 0)], wait),
    ]
}

/// Each kind of receive, of one message.
pub fn each_recv(from: Option<Eid>, mid: Option<Mid>, wait: Wait) -> [Op; 2] {
    [Op::Recv(from, mid, wait), Op::RecvBatch(from, mid, 1, wait)]
}

/// The outcome of `op` if it fails before it sends or takes anything.
pub fn refusal(op: &Op, fault: Fault) -> Outcome {
    match op {
        Op::SendBatch(..) => Partial(0, fault),
        _ => Failed(fault),
    }
}

/// Checks that every kind and form of send to `to` fails with `fault`.
#[track_caller]
pub fn assert_sends_fail(to: Eid, fault: Fault, mut perform: impl FnMut(&Op) -> Outcome) {
    for op in FORMS.into_iter().flat_map(|wait| each_send(to, wait)) {
        assert_eq!(perform(&op), refusal(&op, fault), "{op:?}");
    }
}

/// Checks that every kind and form of receive with this filter fails with `fault`.
#[track_caller]
pub fn assert_recvs_fail(
    from: Option<Eid>,
    mid: Option<Mid>,
    fault: Fault,
    mut perform: impl FnMut(&Op) -> Outcome,
) {
    for op in FORMS.into_iter().flat_map(|wait| each_recv(from, mid, wait)) {
        assert_eq!(perform(&op), Failed(fault), "{op:?}");
    }
}

/// The outcome of a receive that took one message with no buffer.
pub fn got(from: Eid, mid: Mid, value: u64) -> Outcome {
    Got(vec![Seen { from, mid, value, len: None }])
}

/// A batch with one mid.
pub fn batch(mid: Mid, values: impl IntoIterator<Item = u64>) -> Vec<(Mid, u64)> {
    values.into_iter().map(|value| (mid, value)).collect()
}

/// Takes every message that is there and matches, and returns the values.
#[track_caller]
pub fn drain(
    worker: &mut Worker,
    from: impl Into<Option<Eid>>,
    mid: impl Into<Option<Mid>>,
) -> Vec<u64> {
    let (from, mid) = (from.into(), mid.into());
    let mut values = Vec::new();
    while let Some(message) = worker.try_recv(from, mid).unwrap() {
        values.push(message.value);
    }
    values
}

/// The code of the `Error::App` with which a worker ends.
#[track_caller]
pub fn exit_code(handle: WorkerHandle) -> u32 {
    match handle.join() {
        Err(HostError::Returned { error: Error::App(code), .. }) => code,
        other => panic!("the worker ended with {other:?}"),
    }
}

/// Joins a worker that must have panicked, and returns the text that left its enclave.
#[track_caller]
pub fn panic_text(handle: WorkerHandle) -> Option<String> {
    let id = handle.id();
    match handle.join() {
        Err(HostError::Panicked { worker, message, .. }) if worker == id => message,
        other => panic!("{id} ended with {other:?}"),
    }
}

/// Checks that an enclave has failed: it takes no message and no worker.
#[track_caller]
pub fn assert_failed(rig: &mut Rig, eid: Eid) {
    assert_sends_fail(eid, Fault::PeerGone(eid), |op| rig.perform(op));
    let error = rig.runtime.new_worker(eid).unwrap_err();
    assert!(matches!(error, HostError::Runtime(Error::PeerGone(gone)) if gone == eid), "{error:?}");
}
