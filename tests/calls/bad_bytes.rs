//! Requests and replies that are malformed, too large or too deep. The service goes on after each.
//!
//! The format is private, so bad bytes are made from those that a client sends.

use fastsgx_untrusted::service::{Invocation, Pending};
use serde::de::DeserializeOwned;
use serde::Serialize;

use crate::fixtures::{Flaw::*, *};

const GUARDED: GuardedClient = GuardedClient(E1);
/// Its requests come back to the test, which reads them or answers them with bytes of its own.
const LOOPED: GuardedClient = GuardedClient(HOST);

/// The most elements that fit in 16 times the service's limit, since each is charged twice.
const MOST_SPARSE: usize = 8 * MAX_LEN / size_of::<Sparse>();

/// Bytes that start with `u32::MAX`, whether numbers have a fixed width or a varying one.
const ENDLESS: [u8; 5] = [255, 255, 255, 255, 15];

impl Forge for Rig {
    fn host(&mut self) -> &mut Worker {
        &mut self.host
    }
}

/// Takes true requests and replies apart, and sends forged ones.
trait Forge {
    fn host(&mut self) -> &mut Worker;

    fn intercept<R: DeserializeOwned>(
        &mut self,
        call: Invocation<impl Serialize, R>,
    ) -> (Pending<R>, Request) {
        (call.start(self.host()).unwrap(), self.host().recv_request(HOST, None).unwrap())
    }

    /// The bytes of a request: those that name its method, and those of its arguments.
    fn parts(&mut self, call: Invocation<impl Serialize, impl DeserializeOwned>) -> [Vec<u8>; 2] {
        let head_len = self.intercept(ValuesClient(HOST).nothing()).1.payload.len();
        let bytes = self.intercept(call).1.payload.to_vec();
        [bytes[..head_len].into(), bytes[head_len..].into()]
    }

    /// The bytes that give a collection's length.
    fn length(&mut self, len: usize) -> Vec<u8> {
        let [_, length] = self.parts(LOOPED.take_units(vec![(); len]));
        length
    }

    /// Why the enclave refuses a request of these parts.
    #[track_caller]
    fn refusal(&mut self, parts: &[&[u8]]) -> Flaw {
        let flaw = request_flaw(self.host().call(E1, GuardedClient::MID, &parts.concat()));
        self.host().notify(E1, GuardedClient::MID, &parts.concat()).unwrap();
        assert_eq!(GUARDED.take_bytes(b"on").call(self.host()), Ok(2));
        flaw
    }

    /// The bytes of the true reply to a call.
    fn reply_of(&mut self, call: Invocation<impl Serialize, impl DeserializeOwned>) -> Vec<u8> {
        let request = self.parts(call).concat();
        self.host().call(E1, GuardedClient::MID, &request).unwrap().to_vec()
    }

    /// What a call returns whose reply is `bytes`.
    fn answered<R: DeserializeOwned>(
        &mut self,
        call: Invocation<impl Serialize, R>,
        bytes: &[u8],
    ) -> Result<R, Error> {
        let (pending, request) = self.intercept(call);
        assert_eq!(self.host().reply(request, bytes), Ok(true));
        pending.collect(self.host())
    }
}

#[on_every_enclave]
fn a_request_that_is_cut_short_or_goes_on_is_refused() {
    let mut rig = services();
    for text in ["short".into(), "long".repeat(30)] {
        let [head, arguments] = rig.parts(LOOPED.take_text(true, Shape::Circle(300), &text));
        let whole = [&head[..], &arguments].concat();
        rig.host.call(E1, GuardedClient::MID, &whole).unwrap();
        for len in 0..whole.len() {
            let flaw = if len < head.len() { Malformed } else { TypeMismatch };
            assert_eq!(rig.refusal(&[&whole[..len]]), flaw, "{len} bytes");
        }
        assert_eq!(rig.refusal(&[&whole, &[0]]), TypeMismatch);
    }
}

#[on_every_enclave]
fn bytes_that_are_no_value_are_refused() {
    let mut rig = services();
    let [head, sound] = rig.parts(LOOPED.take_text(true, Shape::Dot, "a"));
    let with = |at: usize, byte| [&sound[..at], &[byte], &sound[at + 1..]].concat();
    let before_text = &sound[..sound.len() - 1 - rig.length(1).len()];
    let cases = [
        ("a bool", with(0, 2), Malformed),
        ("a variant", with(4, !sound[4]), TypeMismatch),
        ("UTF-8", with(sound.len() - 1, 255), Malformed),
        ("a number", [vec![1], vec![255; 40]].concat(), TypeMismatch),
        ("a length", [before_text, &ENDLESS].concat(), TypeMismatch),
    ];
    for (what, arguments, flaw) in cases {
        assert_eq!(rig.refusal(&[&head, &arguments]), flaw, "{what}");
    }
}

#[on_every_enclave]
fn a_refused_request_does_not_run_its_method() {
    let mut rig = services();
    let request = [rig.parts(ValuesClient(HOST).withdraw(1)).concat(), vec![0]].concat();
    assert_eq!(request_flaw(rig.host.call(E1, ValuesClient::MID, &request)), TypeMismatch);
    assert_eq!(ValuesClient(E1).withdraw(0).call(&mut rig.host), Ok(Ok(100)));
}

#[on_every_enclave]
fn max_len_limits_requests_and_replies_on_both_sides() {
    let mut rig = services();
    let most = MAX_LEN - rig.length(MAX_LEN).len();
    assert_eq!(GUARDED.take_bytes(&body(most)).call(&mut rig.host), Ok(most));
    assert_eq!(request_flaw(GUARDED.take_bytes(&body(most + 1)).start(&mut rig.host)), Oversized);
    assert_eq!(GUARDED.make_bytes(most).call(&mut rig.host), Ok(vec![7; most]));
    assert_eq!(reply_flaw(GUARDED.make_bytes(most + 1).call(&mut rig.host)), Oversized);

    let longest = rig.parts(LOOPED.take_bytes(&body(most))).concat();
    for more in [1, (1 << 20) - longest.len()] {
        assert_eq!(rig.refusal(&[&longest, &vec![0; more]]), Oversized);
    }
    let too_long =
        body(MAX_LEN + 1 + rig.reply_of(LOOPED.make_bytes(0)).len() - rig.length(0).len());
    assert_eq!(reply_flaw(rig.answered(LOOPED.make_bytes(0), &too_long)), Oversized);
}

#[on_every_enclave]
fn the_default_limit_is_a_mebibyte() {
    let (mut rig, _) = running::<1>(config().max_buffer_len(2 << 20), Op::Dispatch);
    let zeros = vec![0; 1 << 20];
    let copy =
        |eid, len| ValuesClient(eid).copy("", &zeros[..len], &[], &Point { x: 0, y: 0 }, None);
    let most = zeros.len() - (rig.parts(copy(HOST, 1_000_000))[1].len() - 1_000_000);
    assert_eq!(copy(E1, most).call(&mut rig.host).unwrap().1.len(), most);
    assert_eq!(request_flaw(copy(E1, most + 1).call(&mut rig.host)), Oversized);
}

#[on_every_enclave]
fn a_result_that_fits_no_buffer_gives_the_caller_too_large() {
    let (mut rig, _) = running::<1>(config().max_buffer_len(128), Op::Dispatch);
    assert!(matches!(
        GUARDED.make_bytes(200).call(&mut rig.host),
        Err(Error::TooLarge { limit: 128, .. })
    ));
    assert_eq!(GUARDED.make_bytes(100).call(&mut rig.host), Ok(vec![7; 100]));
}

#[on_every_enclave]
fn values_nest_64_levels_deep_and_no_more() {
    let mut rig = services();
    // The list of arguments is a level too.
    assert_eq!(GUARDED.take_nest(&Nest::of(63)).call(&mut rig.host), Ok(63));
    for levels in [64, 250] {
        assert_eq!(request_flaw(GUARDED.take_nest(&Nest::of(levels)).call(&mut rig.host)), TooDeep);
    }
    assert_eq!(reply_flaw(GUARDED.make_nest(65).call(&mut rig.host)), TooDeep);
    assert_eq!(GUARDED.make_nest(64).call(&mut rig.host), Ok(Nest::of(64)));
}

#[on_every_enclave]
fn collections_take_at_most_16_times_max_len() {
    let mut rig = services();
    let host = &mut rig.host;
    assert_eq!(GUARDED.take_units(vec![(); 8 * MAX_LEN]).call(host), Ok(8 * MAX_LEN));
    assert_eq!(request_flaw(GUARDED.take_units(vec![(); 8 * MAX_LEN + 1]).call(host)), Oversized);
    // Rows that each fit still add up.
    assert_eq!(GUARDED.take_rows(vec![vec![None; 10]; 2]).call(host), Ok(20));
    assert_eq!(request_flaw(GUARDED.take_rows(vec![vec![None; 10]; 4]).call(host)), Oversized);
    let map = |len| GUARDED.take_map((0..len).map(|key| (key, None)).collect());
    assert_eq!(map(20).call(host), Ok(20));
    assert_eq!(request_flaw(map(40).call(host)), Oversized);
    assert_eq!(reply_flaw(GUARDED.make_row(MOST_SPARSE + 1).call(host)), Oversized);
    assert_eq!(GUARDED.make_row(MOST_SPARSE).call(host), Ok(vec![None; MOST_SPARSE]));
}

#[on_every_enclave]
fn what_boxes_hold_counts_towards_their_collection() {
    let mut rig = services();
    let mut take = |len| GUARDED.take_boxes(&vec![Box::new(None); len]).call(&mut rig.host);
    assert_eq!(take(10), Ok(10));
    assert_eq!(request_flaw(take(1000)), Oversized);
}

#[on_every_enclave]
fn a_length_that_is_merely_claimed_costs_neither_memory_nor_time() {
    let mut rig = services();
    let [units, _] = rig.parts(LOOPED.take_units(vec![]));
    let [rows, _] = rig.parts(LOOPED.take_rows(vec![]));
    let [map, _] = rig.parts(LOOPED.take_map([].into()));
    let first_row = [rows.clone(), rig.length(1)].concat();
    assert_eq!(rig.refusal(&[&units, &ENDLESS]), Oversized);
    // These elements need bytes, and there are too few.
    for head in [rows, first_row, map] {
        assert_eq!(rig.refusal(&[&head, &ENDLESS]), TypeMismatch);
    }
}

#[on_every_enclave]
fn a_type_that_needs_a_self_describing_format_is_unsupported() {
    let mut rig = services();
    assert_eq!(
        request_flaw(GUARDED.take_untagged(Untagged::Number(1)).call(&mut rig.host)),
        Unsupported
    );
    assert_eq!(reply_flaw(GUARDED.make_untagged().call(&mut rig.host)), Unsupported);
    assert_eq!(GUARDED.take_bytes(&[]).call(&mut rig.host), Ok(0));
}

#[on_every_enclave]
fn a_malformed_reply_is_refused() {
    let mut rig = services();
    let (one, sound) = (rig.length(1), rig.reply_of(LOOPED.make_row(1)));
    let check = &sound[one.len() + 1..];
    let mut row_of = |len: &[u8], element: &[u8]| {
        rig.answered(LOOPED.make_row(0), &[len, element, check].concat())
    };
    assert_eq!(row_of(&one, &[0]), Ok(vec![None]));
    assert_eq!(reply_flaw(row_of(&one, &[2])), Malformed);
    for element in [&[][..], &[0, 0], &[1, 5], &[0; 100], &[1; 1 + 256]] {
        assert_eq!(reply_flaw(row_of(&one, element)), TypeMismatch, "{element:?}");
    }
    assert_eq!(reply_flaw(row_of(&ENDLESS, &[])), TypeMismatch);
}

#[on_every_enclave]
fn an_enclave_refuses_a_bad_reply_from_the_host() {
    let mut rig = services();

    let long = [vec![1; 9], vec![1; 12], vec![255; 1 << 20]].map(|reply| (reply, "TypeMismatch"));
    for (reply, flaw) in long.into_iter().chain([(vec![], "Malformed")]) {
        let outer = BrokerClient(E1).ask(HOST.0, 0).start(&mut rig.host).unwrap();
        let inner = rig.host.recv_request(E1, ValuesClient::MID).unwrap();
        assert_eq!(rig.host.reply(inner, &reply), Ok(true));
        assert_mentions(outer.collect(&mut rig.host).unwrap().unwrap_err(), &["BadReply", flaw]);
    }
}
