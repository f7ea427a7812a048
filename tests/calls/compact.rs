//! In the default format, a value arrives as it was sent, or the caller gets an error.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::ops::{Bound, Range};
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use serde_json::{json, Value};
use uuid::Uuid;

use crate::carrier::{carry, types};
use crate::fixtures::*;

const ID: Uuid = Uuid::from_u128(0x67e5_5044_10b1_426f_9247_bb68_0e5f_e0c8);

macro_rules! assert_arrives {
    ($value:expr, $sent:ty => $arrived:ty, $expected:expr) => {
        assert_eq!(carry!("compact", $value, $sent => $arrived), Ok($expected))
    };
}

macro_rules! assert_mismatch {
    ($($case:tt)*) => {
        assert_eq!(carry!("compact", $($case)*), Err(Flaw::TypeMismatch))
    };
}

#[test]
fn a_variant_that_is_inserted_behind_a_uuid_changes_no_other() {
    types! {
        enum Old { Read, Delete, Write }
        enum New { Read, List, Delete, Write }
        struct Order<A> { id: Uuid, action: A }
    }
    fn order<A>(action: A) -> Order<A> {
        Order { id: ID, action }
    }
    assert_arrives!(order(New::Delete), Order<New> => Order<Old>, order(Old::Delete));
    assert_arrives!(order(Old::Delete), Order<Old> => Order<New>, order(New::Delete));
    assert_mismatch!(order(New::List), Order<New> => Order<Old>);
}

#[test]
fn a_float_for_an_integer_behind_a_date_is_refused() {
    types! { struct Sample<N> { at: DateTime<Utc>, n: N } }
    let sample = Sample { at: DateTime::from_timestamp(1_700_000_000, 5).unwrap(), n: 100 };
    assert_eq!(carry!("compact", sample.clone(), Sample<u64>), Ok(sample.clone()));
    assert_mismatch!(sample.clone(), Sample<u64> => Sample<f64>);
}

#[test]
fn swapped_fields_are_refused_in_each_of_100_variants() {
    macro_rules! variants {
        ($($name:ident)*) => {{
            types! {
                enum Straight { $($name { from: u32, to: u32 }),* }
                enum Swapped { $($name { to: u32, from: u32 }),* }
            }
            let all = [$(Straight::$name { from: 1, to: 2 }),*];
            assert_eq!(carry!("compact", all.to_vec(), Vec<Straight>), Ok(all.to_vec()));
            all.map(|one| carry!("compact", one.clone(), Straight => Swapped))
        }};
    }
    let arrived = variants!(
        A0 A1 A2 A3 A4 A5 A6 A7 A8 A9 B0 B1 B2 B3 B4 B5 B6 B7 B8 B9 C0 C1 C2 C3 C4 C5 C6 C7 C8 C9
        D0 D1 D2 D3 D4 D5 D6 D7 D8 D9 E0 E1 E2 E3 E4 E5 E6 E7 E8 E9 F0 F1 F2 F3 F4 F5 F6 F7 F8 F9
        G0 G1 G2 G3 G4 G5 G6 G7 G8 G9 H0 H1 H2 H3 H4 H5 H6 H7 H8 H9 I0 I1 I2 I3 I4 I5 I6 I7 I8 I9
        J0 J1 J2 J3 J4 J5 J6 J7 J8 J9
    );
    assert_eq!(arrived.map(Result::err), [Some(Flaw::TypeMismatch); 100]);
}

#[test]
fn a_skipped_variant_changes_no_other() {
    types! {
        enum Short { Read, #[serde(skip)] Local, Write, Delete }
        enum Long { A, #[serde(skip_deserializing)] Out, B, #[serde(skip)] Local, C, D, E }
    }
    for action in [Short::Read, Short::Write, Short::Delete] {
        assert_eq!(carry!("compact", action.clone(), Short), Ok(action));
    }
    assert_eq!(carry!("compact", Short::Local, Short), Err(Flaw::Unsupported));
    let all = [Long::A, Long::B, Long::C, Long::D, Long::E];
    assert_eq!(carry!("compact", all.clone(), [Long; 5]), Ok(all));
    assert_eq!(carry!("compact", Long::Local, Long), Err(Flaw::Unsupported));
    assert_mismatch!(Long::Out, Long);
}

#[test]
fn variants_go_by_name_whatever_their_order_and_aliases() {
    types! {
        enum Old { A(u8), B(u8), C(u8), D(u8), E(u8) }
        enum New {
            #[serde(alias = "E", alias = "Z")]
            Last(u8),
            D(u8),
            #[serde(rename = "C")]
            Third(u8),
            B(u8),
            A(u8),
        }
    }
    let old = [Old::A(1), Old::B(2), Old::C(3), Old::D(4), Old::E(5)];
    let new = [New::A(1), New::B(2), New::Third(3), New::D(4), New::Last(5)];
    assert_arrives!(old.clone(), [Old; 5] => [New; 5], new.clone());
    assert_eq!(carry!("compact", new.clone(), [New; 5]), Ok(new));
    assert_mismatch!(New::Last(5), New => Old);
}

#[test]
fn a_field_that_is_skipped_one_way_is_refused() {
    types! {
        struct Neither { a: u32, #[serde(skip)] b: u32, c: u32 }
        struct Unwritten { #[serde(skip_serializing, default)] a: u32, b: u32 }
        struct Unread { #[serde(skip_deserializing)] a: u32, b: u32 }
        struct Crossed { #[serde(skip_serializing)] a: u32, #[serde(skip_deserializing)] b: u32 }
        struct Pair(#[serde(skip_serializing)] u32, u32);
    }
    assert_eq!(
        carry!("compact", Neither { a: 1, b: 2, c: 3 }, Neither),
        Ok(Neither { a: 1, b: 0, c: 3 })
    );
    assert_mismatch!(Unwritten { a: 1, b: 2 }, Unwritten);
    assert_mismatch!(Unread { a: 1, b: 2 }, Unread);
    assert_mismatch!(Crossed { a: 1, b: 2 }, Crossed);
    assert_mismatch!(Pair(1, 2), Pair);
    // One field is shorter and the other longer, so the total length is unchanged.
    assert_mismatch!((Unwritten { a: 1, b: 2 }, Unread { a: 3, b: 4 }), (Unwritten, Unread));
}

#[test]
fn the_aliases_of_fields_do_not_count_and_hide_nothing() {
    types! {
        struct Plain { from: u32, to: u32 }
        struct Aliased { #[serde(alias = "a", alias = "source")] from: u32, #[serde(alias = "z")] to: u32 }
        struct Swapped { #[serde(alias = "a")] to: u32, from: u32 }
        struct Renamed { #[serde(alias = "from")] source: u32, to: u32 }
        enum Step { Move { #[serde(alias = "a")] from: u32, to: Aliased } }
    }
    let (plain, aliased) = (Plain { from: 1, to: 2 }, Aliased { from: 1, to: 2 });
    assert_arrives!(plain.clone(), Plain => Aliased, aliased.clone());
    assert_arrives!(aliased.clone(), Aliased => Plain, plain.clone());
    let step = |key| (key, (key % 2 == 0).then(|| Step::Move { from: key, to: aliased.clone() }));
    let steps = HashMap::from_iter((0..20).map(step));
    assert_eq!(carry!("compact", steps.clone(), HashMap<u32, Option<Step>>), Ok(steps));
    assert_mismatch!(plain.clone(), Plain => Swapped);
    assert_mismatch!(plain.clone(), Plain => Renamed);
}

#[test]
fn the_same_bytes_with_other_kinds_or_bounds_are_refused() {
    types! {
        struct Count(u64);
        struct Delta(i64);
    }
    assert_mismatch!(Count(1), Count => Delta);
    assert_mismatch!(1, u8 => bool);
    assert_mismatch!(97, u32 => char);
    assert_mismatch!(0, u8 => Option<u8>);
    assert_mismatch!(1, u64 => (u32, u32));
    assert_mismatch!((1, 2.0), (u32, f32) => (f32, u32));
    assert_mismatch!(((1, 2), 3), ((u8, u8), u8) => (u8, (u8, u8)));
    assert_mismatch!((1, 2), (u32, u8) => Vec<u8>);
    assert_mismatch!("a".to_string(), String => Vec<u8>);
    assert_mismatch!(vec![(1, 2)], Vec<(u8, u8)> => BTreeMap<u8, u8>);
    assert_mismatch!([(1, 2)].into(), BTreeMap<u8, i8> => BTreeMap<i8, u8>);
    assert_mismatch!([(1, 2)].into(), BTreeMap<u8, u8> => BTreeMap<u8, i8>);
    assert_mismatch!(u64::MAX, u64 => Vec<u64>);
    assert_mismatch!(Ok(1), Result<u8, i8> => Result<i8, u8>);
}

#[test]
fn a_difference_in_one_element_of_many_is_refused() {
    let row = |at| Vec::from_iter((0..1000).map(|index| (index == at).then_some(u32::MAX)));
    for at in [0, 500, 999] {
        assert_mismatch!(row(at), Vec<Option<u32>> => Vec<Option<i32>>);
    }
    assert_arrives!(row(1000), Vec<Option<u32>> => Vec<Option<i32>>, vec![None; 1000]);
}

#[test]
fn a_newtype_a_box_and_the_kind_of_a_collection_do_not_count() {
    types! { struct Count(u64); }
    assert_arrives!(Count(7), Count => Box<u64>, Box::new(7));
    assert_arrives!([2, 1].into(), BTreeSet<u8> => VecDeque<u8>, [1, 2].into());
    assert_arrives!([(1, 2)].into(), BTreeMap<u8, u8> => HashMap<u8, u8>, [(1, 2)].into());
}

#[test]
fn types_whose_serde_code_is_not_derived_arrive_in_both_formats() {
    type Network = (IpAddr, SocketAddr, std::path::PathBuf, std::ffi::CString, std::ffi::OsString);
    type Times = (Duration, SystemTime, DateTime<Utc>, chrono::NaiveDate);
    type Others =
        (Range<u8>, [Bound<u8>; 2], std::num::NonZeroU8, [u8; 0], HashSet<Option<u8>>, Uuid);
    let network: Network =
        ([10, 0, 0, 1].into(), "[::1]:80".parse().unwrap(), "/a".into(), c"b".into(), "c".into());
    let now = DateTime::from_timestamp(1_700_000_000, 5).unwrap();
    let times: Times = (A_WHILE, SystemTime::UNIX_EPOCH + A_WHILE, now, now.date_naive());
    let set = HashSet::from_iter((0..20).map(Some).chain([None]));
    let others: Others =
        (1..2, [Bound::Unbounded, Bound::Included(3)], 4.try_into().unwrap(), [], set, ID);
    let all = (network, times, others);
    assert_eq!(carry!("compact", all.clone(), (Network, Times, Others)), Ok(all.clone()));
    assert_eq!(carry!("cbor", all.clone(), (Network, Times, Others)), Ok(all));
}

/// A row has 28 bytes in the default format.
#[test]
fn ten_thousand_rows_that_each_hold_one_element_arrive_in_both_formats() {
    types! {
        struct Row { id: u64, items: Vec<Item> }
        struct Item { sku: u64, count: u32, notes: [Option<(String, String)>; 4] }
    }
    let item = |sku| Item { sku, count: 1, notes: Default::default() };
    let rows = Vec::from_iter((0..10_000).map(|id| Row { id, items: vec![item(id)] }));
    assert!(carry!("compact", rows.clone(), Vec<Row>) == Ok(rows.clone()));
    assert!(carry!("cbor", rows.clone(), Vec<Row>) == Ok(rows));
}

#[test]
fn the_error_for_a_type_that_needs_names_on_the_wire_points_to_cbor() {
    types! {
        struct Flat { #[serde(flatten)] at: Point }
        #[serde(tag = "type")] enum Tagged { Start }
        #[serde(tag = "type", content = "of")] enum Adjacent { Start }
        struct Sparing { #[serde(skip_serializing_if = "Option::is_none")] note: Option<u8> }
        struct Old { id: u8 }
        struct New { id: u8, #[serde(default)] note: Option<u8> }
    }
    let flaws = [
        carry!("compact", json!({ "a": 1 }), Value).err(),
        carry!("compact", Flat { at: Point { x: 1, y: 2 } }, Flat).err(),
        carry!("compact", Tagged::Start, Tagged).err(),
        carry!("compact", Adjacent::Start, Adjacent).err(),
        carry!("compact", Untagged::Number(1), Untagged).err(),
        carry!("compact", Sparing { note: None }, Sparing).err(),
    ];
    assert_eq!(flaws, [Some(Flaw::Unsupported); 6]);
    assert_mismatch!(Old { id: 1 }, Old => New);
    assert_mismatch!(New { id: 1, note: None }, New => Old);
    for flaw in [Flaw::Unsupported, Flaw::TypeMismatch] {
        assert_mentions(flaw, &[r#"#[service(format = "cbor")]"#]);
    }
}
