//! Services that choose the format that describes itself.

use std::collections::BTreeSet;

use fastsgx_untrusted::service;
use fastsgx_untrusted::service::{Context, Responder};
use serde_json::{json, Value};
use uuid::Uuid;

use crate::carrier::{call, carry, types};
use crate::fixtures::*;
use crate::typed::everything;

const EVENTS: EventsClient = EventsClient(E1);
const POINT: Point = Point { x: 1, y: 2 };

macro_rules! assert_arrives {
    ($value:expr, $type:ty) => {
        assert_eq!(carry!("cbor", $value, $type), Ok($value))
    };
}

macro_rules! assert_mismatch {
    ($($case:tt)*) => {
        assert_eq!(carry!("cbor", $($case)*), Err(Flaw::TypeMismatch))
    };
}

#[on_every_enclave]
fn every_kind_of_value_comes_back_as_it_went() {
    let mut rig = services();
    let host = &mut rig.host;
    assert_eq!(EVENTS.mirror(everything()).call(host), Ok(everything()));
    for len in [0, 1, 23, 24, 255, 256] {
        assert_eq!(EVENTS.join("é", &body(len)).call(host), Ok(["é".into(), body(len)].concat()));
    }
}

#[on_every_enclave]
fn flatten_tag_untagged_and_skip_serializing_if_work() {
    let labels = [("n".into(), Label::Number(u64::MAX)), ("t".into(), Label::Text("1".into()))];
    let mut events = vec![
        Event::Start,
        Event::Click { at: POINT, labels: labels.into() },
        Event::Key { letter: None },
        Event::Key { letter: Some('é') },
    ];
    let reversed = EVENTS.reverse(events.clone()).call(&mut services().host);
    events.reverse();
    assert_eq!(reversed, Ok(events));
}

#[on_every_enclave]
fn bytes_depth_and_heap_have_the_same_bounds() {
    let mut rig = services();
    let host = &mut rig.host;
    assert_eq!(request_flaw(EVENTS.join("", &body(MAX_LEN)).call(host)), Flaw::Oversized);
    // A byte in a `Vec` takes two.
    assert_eq!(reply_flaw(EVENTS.join("", &[99; MAX_LEN / 2]).call(host)), Flaw::Oversized);
    assert_eq!(EVENTS.take_nest(&Nest::of(63)).call(host), Ok(()));
    assert_eq!(request_flaw(EVENTS.take_nest(&Nest::of(64)).call(host)), Flaw::TooDeep);
    assert_eq!(EVENTS.take_row(vec![None; 31]).call(host), Ok(()));
    assert_eq!(request_flaw(EVENTS.take_row(vec![None; 32]).call(host)), Flaw::Oversized);
}

#[test]
fn json_values_arrive() {
    let value = json!({
        "numbers": [0, -1, 1.0, 0.1, u64::MAX, i64::MIN],
        "empty": [null, [], {}, ""],
        "nested": { "flag": true },
    });
    assert_arrives!(value.clone(), Value);
    assert_arrives!([None, Some(Value::Null)], [Option<Value>; 2]);
    let rows = Value::from_iter((0..10_000).map(|id| json!({ "id": id, "tags": ["a"] })));
    assert!(carry!("cbor", rows.clone(), Value) == Ok(rows));
}

#[test]
fn options_and_units_stay_apart_also_in_serdes_buffer() {
    types! {
        struct Options { nested: [Option<Option<u8>>; 3], unit: [Option<()>; 2], id: Uuid }
        struct Flat { #[serde(flatten)] options: Options }
        #[serde(tag = "type", content = "of")]
        enum Adjacent { Unit, Flat(Flat), Pair(u8, f32), Named { shape: Shape } }
    }
    let (nested, unit) = ([None, Some(None), Some(Some(0))], [None, Some(())]);
    let options = Options { nested, unit, id: Uuid::max() };
    assert_arrives!(options.clone(), Options);
    let all = [
        Adjacent::Unit,
        Adjacent::Flat(Flat { options }),
        Adjacent::Pair(1, 0.1),
        Adjacent::Named { shape: Shape::Line(POINT, POINT) },
    ];
    assert_arrives!(all.clone(), [Adjacent; 4]);
}

#[test]
fn a_field_with_a_default_can_be_added_to_either_side_first() {
    types! {
        struct Old { id: u64 }
        struct New { #[serde(default)] tags: Vec<String>, id: u64, #[serde(default)] limit: u32 }
        struct Flat<T> { #[serde(flatten)] inner: T }
        #[serde(tag = "type")] enum Tagged<T> { Only(T) }
    }
    use Tagged::Only;
    fn flat<T>(inner: T) -> Flat<T> {
        Flat { inner }
    }
    let old = || Old { id: 1 };
    let new = || New { tags: vec!["a".into()], id: 1, limit: 5 };
    let filled = || New { tags: vec![], id: 1, limit: 0 };
    assert_eq!(carry!("cbor", old(), Old => New), Ok(filled()));
    assert_eq!(carry!("cbor", new(), New => Old), Ok(old()));
    assert_eq!(carry!("cbor", flat(old()), Flat<Old> => Flat<New>), Ok(flat(filled())));
    assert_eq!(carry!("cbor", flat(new()), Flat<New> => Flat<Old>), Ok(flat(old())));
    assert_eq!(carry!("cbor", Only(old()), Tagged<Old> => Tagged<New>), Ok(Only(filled())));
    assert_eq!(carry!("cbor", Only(new()), Tagged<New> => Tagged<Old>), Ok(Only(old())));
}

#[test]
fn fields_and_variants_go_by_name() {
    types! {
        struct Swapped { y: u32, #[serde(alias = "x")] across: u32 }
        enum Old { Read, Delete }
        enum New { Read, #[serde(skip)] Local, List, Delete }
    }
    assert_eq!(carry!("cbor", POINT, Point => Swapped), Ok(Swapped { across: 1, y: 2 }));
    assert_eq!(carry!("cbor", New::Delete, New => Old), Ok(Old::Delete));
    assert_eq!(carry!("cbor", New::Local, New), Err(Flaw::Unsupported));
    assert_mismatch!(New::List, New => Old);
}

#[test]
fn a_renamed_field_does_not_pass_for_a_new_one() {
    types! {
        struct Old { amount: u64 }
        struct Required { sum: u64 }
        struct Defaulted { #[serde(default)] sum: u64 }
        struct Optional { sum: Option<u64> }
        struct Grown { #[serde(default)] sum: u64, #[serde(default)] limit: u64 }
    }
    assert_mismatch!(Old { amount: 5 }, Old => Required);
    assert_mismatch!(Old { amount: 5 }, Old => Defaulted);
    assert_mismatch!(Old { amount: 5 }, Old => Optional);
    assert_mismatch!(Old { amount: 5 }, Old => Grown);
}

#[test]
fn a_number_arrives_only_in_a_type_that_holds_it_exactly() {
    types! {
        struct Sample<N> { n: N }
        struct Flat<N> { #[serde(flatten)] sample: Sample<N> }
    }
    types! { struct Count(u8); }
    assert_eq!(carry!("cbor", 7, u64 => Box<Count>), Ok(Box::new(Count(7))));
    assert_eq!(carry!("cbor", 255, u64 => u8), Ok(255));
    assert_eq!(carry!("cbor", 0.5, f64 => f32), Ok(0.5));
    assert_eq!(carry!("cbor", 256, u64 => u8), Err(Flaw::Malformed));
    assert_eq!(carry!("cbor", -1, i8 => u64), Err(Flaw::Malformed));
    assert_mismatch!(0.1, f64 => f32);
    assert_mismatch!(100, u64 => f64);
    assert_mismatch!(Flat { sample: Sample { n: u64::MAX } }, Flat<u64> => Flat<f64>);
    assert_mismatch!(Flat { sample: Sample { n: 0.1 } }, Flat<f64> => Flat<f32>);
}

#[test]
fn a_value_that_serde_would_change_is_refused() {
    types! {
        #[serde(untagged)] enum Number { Float(f64), Integer(u64) }
        #[serde(untagged)] enum Place { Line { x: u8 }, Plane { x: u8, y: u8 } }
        struct Unread { #[serde(skip_deserializing)] a: u32 }
    }
    assert_mismatch!(Number::Integer(1), Number);
    assert_mismatch!(Place::Plane { x: 1, y: 2 }, Place);
    assert_mismatch!(Unread { a: 1 }, Unread);
    assert_mismatch!(vec![1, 1], Vec<u8> => BTreeSet<u8>);
    assert_mismatch!((1, 2, 3), (u8, u8, u8) => (u8, u8));
}

#[test]
fn sides_that_chose_different_formats_are_told_so() {
    #[service(name = "Echo")]
    trait Compact {
        fn echo(&self, word: u64) -> u64 {
            word
        }

        fn pass(&self, context: &mut Context, responder: Responder<u64>) {
            assert!(!responder.forward(context.worker(), CborClient(HOST).echo(1)));
        }
    }
    #[service(name = "Echo", format = "cbor")]
    trait Cbor {
        fn echo(&self, word: u64) -> u64 {
            word
        }
    }
    impl Compact for () {}
    impl Cbor for () {}
    let results = [
        call(CborClient(HOST).echo(1), &mut CompactDispatcher(())),
        call(CompactClient(HOST).echo(1), &mut CborDispatcher(())),
        call(CompactClient(HOST).pass(), &mut CompactDispatcher(())),
    ];
    assert_eq!(results.map(request_flaw), [Flaw::FormatMismatch; 3]);
    assert_mentions(results[0].unwrap_err(), &["different formats"]);
}
