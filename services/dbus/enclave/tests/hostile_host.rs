//! Whatever commands a host gives, the enclave does not panic, keeps its table bounded, and hands
//! out no plaintext that was not sealed.

use fastrand::Rng;
use fastsgx_dbus_enclave::wire::{command, event, Plaintext, Routing, NO_REPLY_EXPECTED};
use fastsgx_dbus_enclave::{serve, Endpoint, Kind, TrustHost};
use fastsgx_trusted::channel::Policy;
use fastsgx_untrusted::{initialize, Eid, Enclave, Mid, Runtime, Visitor, Worker};

const MAX_CHANNELS: usize = 4;

struct Host {
    worker: Worker,
    visitor: Visitor,
    _runtime: Runtime,
}

type Events = Vec<(Mid, Vec<u8>)>;

fn bytes_of(events: &Events, wanted: Mid) -> Option<Vec<u8>> {
    events.iter().find(|(event, _)| *event == wanted).map(|(_, bytes)| bytes.clone())
}

fn routed(payload: &[u8]) -> Vec<u8> {
    attached(CALL, payload)
}

const CALL: Routing = Routing {
    kind: Kind::Call,
    flags: 0,
    call_serial: 1,
    sender: ":1.1",
    destination: ":1.2",
    path: "/",
    interface: "a.b",
    member: "M",
};

fn attached(routing: Routing, payload: &[u8]) -> Vec<u8> {
    let mut routed = Vec::new();
    routed.extend(payload);
    routing.attach(&mut routed);
    routed
}

fn plaintext(call: u64) -> Vec<u8> {
    Plaintext { call, error_name: "", signature: "u", body: &[7; 4] }.encode().unwrap()
}

/// Changes a byte or the length.
fn spoil(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    let at = rng.usize(..bytes.len());
    match rng.u8(..3) {
        0 => bytes[at] ^= rng.u8(1..),
        1 => bytes.truncate(at),
        _ => bytes.insert(at, rng.u8(..)),
    }
    bytes
}

impl Host {
    fn new() -> Self {
        let endpoint = || {
            Endpoint::new(Policy::new().allow_insecure_native(), TrustHost)
                .max_channels(MAX_CHANNELS)
        };
        let (runtime, worker) =
            initialize([Enclave::native(move |worker| serve(worker, endpoint))]).unwrap();
        Host { worker, visitor: runtime.visitor(Eid(1)).unwrap(), _runtime: runtime }
    }

    /// It fails if the enclave panics, or returns an error.
    fn run(&mut self, command: Mid, number: u64, bytes: &[u8]) -> Events {
        self.worker.try_send_bytes(Eid(1), command, number, bytes).unwrap();
        self.visitor.visit().unwrap();
        let events = std::iter::from_fn(|| self.worker.try_recv(None, None).unwrap());
        events
            .map(|event| (event.mid, event.buffer.map_or(Vec::new(), |bytes| bytes.to_vec())))
            .collect()
    }

    /// Joins the channels `first` and `first + 1` to each other.
    fn connect(&mut self, first: u64) {
        let mut events = self.run(command::INITIATE, first, b"context");
        self.run(command::RESPOND, first + 1, b"context");
        for number in [first + 1, first, first + 1, first] {
            events = self.run(
                command::OPEN,
                number,
                &routed(&bytes_of(&events, event::CONTROL).unwrap()),
            );
        }
        assert!(bytes_of(&events, event::ESTABLISHED).is_some());
    }

    fn seal(&mut self, number: u64, call: u64) -> Vec<u8> {
        routed(
            &bytes_of(&self.run(command::SEAL, number, &routed(&plaintext(call))), event::SEALED)
                .unwrap(),
        )
    }

    fn open(&mut self, number: u64, frame: &[u8]) -> Option<Vec<u8>> {
        bytes_of(&self.run(command::OPEN, number, frame), event::DELIVERED)
    }
}

#[test]
fn spoiled_commands_deliver_nothing_and_disturb_no_other_channel() {
    let (mut host, mut rng) = (Host::new(), Rng::with_seed(1));
    host.connect(1);
    let rounds = if cfg!(debug_assertions) { 30 } else { 600 };
    for round in 1..=rounds {
        let first = 1 + 2 * round;
        host.connect(first);
        let frame = host.seal(first, 0);
        assert_eq!(host.open(first + 1, &spoil(&mut rng, frame)), None);
        for _ in 0..10 {
            let (command, bytes) = (Mid(rng.u32(..10)), spoil(&mut rng, routed(&plaintext(0))));
            assert_eq!(
                bytes_of(&host.run(command, first + rng.u64(..2), &bytes), event::DELIVERED),
                None
            );
        }
        host.run(command::FORGET, first, &[]);
        host.run(command::FORGET, first + 1, &[]);

        // The enclave numbers the calls, whatever the host has put there.
        let frame = host.seal(1, rng.u64(..));
        assert_eq!(host.open(2, &frame), Some(plaintext(round)));
    }
}

#[test]
fn the_table_is_bounded_and_no_number_is_used_twice() {
    let mut host = Host::new();
    for number in 1..=100 {
        let is_full = bytes_of(&host.run(command::RESPOND, number, &[]), event::FULL).is_some();
        assert_eq!(is_full, number > MAX_CHANNELS as u64);
    }
    host.run(command::FORGET, 2, &[]);
    assert_eq!(host.run(command::RESPOND, 2, &[]), [(event::ENDED, vec![])]);
    assert_eq!(host.run(command::RESPOND, 101, &[]), []);
}

#[test]
fn a_host_answers_only_the_calls_that_it_was_given_and_each_once() {
    let mut host = Host::new();
    host.connect(1);
    let answer = |host: &mut Host, call, serial| {
        let routing = Routing::answer(Kind::Reply, serial, ":1.2", ":1.1");
        host.run(command::SEAL, 2, &attached(routing, &plaintext(call)))[0].0
    };
    let frame = host.seal(1, 0);
    assert_eq!(answer(&mut host, 1, 1), event::NOT_AWAITED);
    host.open(2, &frame).unwrap();
    let events =
        [(2, 1), (1, 2), (1, 1), (1, 1)].map(|(call, serial)| answer(&mut host, call, serial));
    assert_eq!(events, [event::NOT_AWAITED, event::NOT_AWAITED, event::SEALED, event::NOT_AWAITED]);
}

#[test]
fn a_message_with_a_field_that_its_kind_lacks_ends_its_channel() {
    let with_error_name =
        Plaintext { call: 0, error_name: "x.y", signature: "", body: &[] }.encode().unwrap();
    let cases = [
        (Routing { flags: NO_REPLY_EXPECTED, ..CALL }, plaintext(0)),
        (Routing { kind: Kind::Reply, ..CALL }, plaintext(1)),
        (Routing { kind: Kind::Signal, ..CALL }, plaintext(77)),
        (Routing::answer(Kind::Error, 1, ":1.1", ":1.2"), plaintext(1)),
        (CALL, with_error_name),
    ];
    for (routing, plaintext) in cases {
        let mut host = Host::new();
        host.connect(1);
        assert_eq!(
            host.run(command::SEAL, 1, &attached(routing, &plaintext)),
            [(event::ENDED, vec![])],
            "{routing:?}"
        );
    }
}
