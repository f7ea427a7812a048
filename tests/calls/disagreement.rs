//! Clients that were built from another declaration than the enclave's `Values`.

#![allow(dead_code, reason = "nothing implements these traits")]

use fastsgx_untrusted::service;
use fastsgx_untrusted::service::Dispatcher;
use serde::{Deserialize, Serialize};

use crate::fixtures::*;

/// Declares `Values` with one method and with types of its own, and calls that method.
macro_rules! call {
    ($rig:ident, $method:ident $arguments:tt, $signature:tt $(-> $result:ty)? $(, $type:item)*) => {{
        $(#[derive(Debug, Default, Serialize, Deserialize)] $type)*
        #[service]
        trait Values {
            fn $method $signature $(-> $result)?;
        }
        ValuesClient(E1).$method $arguments.call(&mut $rig.host)
    }};
}

/// Calls `draw` with one of its types declared otherwise.
macro_rules! draw {
    ($rig:ident, struct $($fields:tt)*) => {
        call!($rig, draw(Point::default(), Shape::Dot), (&self, at: Point, shape: Shape) -> Point, struct Point $($fields)*).map(drop)
    };
    ($rig:ident, $shape:expr, enum { $($variants:tt)* }) => {
        call!($rig, draw(POINT, $shape), (&self, at: Point, shape: Shape) -> Point, enum Shape { #[default] $($variants)* }).map(drop)
    };
}

const POINT: Point = Point { x: 1, y: 2 };

#[track_caller]
fn assert_other_types<const N: usize>(mut rig: Rig, results: [Result<(), Error>; N]) {
    assert_eq!(results.map(request_flaw), [Flaw::TypeMismatch; N]);
    for error in results.map(Result::unwrap_err) {
        assert_mentions(error, &["other arguments or another result", "one declaration"]);
    }
    assert_eq!(ValuesClient(E1).withdraw(0).call(&mut rig.host), Ok(Ok(100)), "a method ran");
}

#[on_every_enclave]
fn another_service_or_method_is_named_as_the_cause() {
    #[service]
    trait Valuables {
        fn nothing(&self);
    }
    let mut rig = services();
    let service = ValuablesClient(E1).nothing().call(&mut rig.host);
    assert_eq!(request_flaw(service), Flaw::UnknownService);
    assert_mentions(service.unwrap_err(), &["no trait of that name", "eid"]);
    let method = call!(rig, something(), (&self));
    assert_eq!(request_flaw(method), Flaw::UnknownMethod);
    assert_mentions(method.unwrap_err(), &["no method of that name", "one declaration"]);
    assert_eq!(call!(rig, nothing(), (&self)), Ok(()));
}

#[on_every_enclave]
fn other_arguments_are_refused() {
    let mut rig = services();
    let results = [
        call!(rig, add(1, 2), (&self, a: u32, b: u64) -> u64).map(drop),
        call!(rig, add(1, 2), (&self, a: u64, b: i64) -> u64).map(drop),
        call!(rig, add(1), (&self, a: u64) -> u64).map(drop),
        call!(rig, add(1, 2, ()), (&self, a: u64, b: u64, c: ()) -> u64).map(drop),
        call!(rig, add((1, 2)), (&self, pair: (u64, u64)) -> u64).map(drop),
        call!(rig, add(1, None), (&self, a: u64, b: Option<u64>) -> u64).map(drop),
        call!(rig, draw(Shape::Dot, POINT), (&self, shape: Shape, at: Point) -> Point).map(drop),
    ];
    assert_other_types(rig, results);
}

#[on_every_enclave]
fn another_result_is_refused() {
    let mut rig = services();
    let results = [
        call!(rig, add(1, 2), (&self, a: u64, b: u64) -> u32).map(drop),
        call!(rig, add(1, 2), (&self, a: u64, b: u64) -> f64).map(drop),
        call!(rig, add(1, 2), (&self, a: u64, b: u64)),
        call!(rig, nothing(), (&self) -> u8).map(drop),
        call!(rig, withdraw(101), (&self, amount: u64) -> Result<u64, String>).map(drop),
        call!(rig, withdraw(101), (&self, amount: u64) -> Result<u64, i64>).map(drop),
        call!(rig, withdraw(0), (&self, amount: u64) -> Option<u64>).map(drop),
    ];
    assert_eq!(results.map(reply_flaw), [Flaw::TypeMismatch; 7]);
}

#[on_every_enclave]
fn a_struct_with_other_fields_is_refused() {
    let mut rig = services();
    assert_eq!(draw!(rig, struct { x: u32, y: u32 }), Ok(()));
    let results = [
        draw!(rig, struct { x: u32, y: u64 }),
        draw!(rig, struct { x: u32, z: u32 }),
        draw!(rig, struct { y: u32, x: u32 }),
        draw!(rig, struct { x: u32 }),
        draw!(rig, struct { x: u32, y: u32, z: () }),
        draw!(rig, struct (u32, u32);),
    ];
    assert_other_types(rig, results);
}

#[on_every_enclave]
fn a_variant_that_the_callee_lacks_or_declares_otherwise_is_refused() {
    let mut rig = services();
    let results = [
        draw!(rig, Shape::Star, enum { Dot, Circle(u32), Line(Point, Point), Square { side: u32 }, Star }),
        draw!(rig, Shape::Ring(1), enum { Dot, Ring(u32) }),
        draw!(rig, Shape::Circle(1), enum { Dot, Circle(i32) }),
        draw!(rig, Shape::Circle, enum { Dot, Circle }),
        draw!(rig, Shape::Line(POINT, 1), enum { Dot, Line(Point, u32) }),
        draw!(rig, Shape::Square { edge: 1 }, enum { Dot, Square { edge: u32 } }),
        draw!(rig, Shape::Square(1), enum { Dot, Square(u32) }),
    ];
    assert_other_types(rig, results);
}

#[on_every_enclave]
fn the_variants_that_are_not_sent_do_not_count() {
    let mut rig = services();
    let results = [
        draw!(rig, Shape::Circle(1), enum { Dot, Circle(u32) }),
        draw!(rig, Shape::Dot, enum { Dot, Circle(u32), Line(Point, Point), Square { side: u32 }, Star }),
        draw!(rig, Shape::Circle(1), enum { Dot, Line(Point, u32), Circle(u32) }),
    ];
    assert_eq!(results, [Ok(()); 3]);
}

#[on_every_enclave]
fn harmless_differences_do_not_count() {
    type Word = u64;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Place {
        #[serde(rename = "x")]
        across: u32,
        y: u32,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Shortfall(Word);

    // It has another order, limit, receivers and names, lacks methods and adds one.
    #[service(max_len = 100)]
    trait Values {
        fn draw(&mut self, place: &Place, shape: Box<Shape>) -> Place;
        fn added(&self);
        fn withdraw(&self, context: &mut service::Context, sum: &Word) -> Result<Word, Shortfall>;
        fn add(&self, a: Word, b: u64, later: service::Responder<Word>);
    }

    let (mut rig, values) = (services(), ValuesClient(E1));
    let drawn = values.draw(&Place { across: 1, y: 2 }, Shape::Dot.into()).call(&mut rig.host);
    assert_eq!(drawn, Ok(Place { across: 2, y: 1 }));
    assert_eq!(request_flaw(values.added().call(&mut rig.host)), Flaw::UnknownMethod);
    assert_eq!(values.withdraw(&101).call(&mut rig.host), Ok(Err(Shortfall(100))));
    assert_eq!(values.add(1, 2).call(&mut rig.host), Ok(3));
}

/// Serves `take(first, Some(-1))` with a declaration whose last argument is unsigned.
macro_rules! after {
    ($first:ident, $value:expr) => {{
        #[service]
        trait Late {
            fn take(&self, _first: $first, _last: Option<u32>) {}
        }
        impl Late for () {}
        let (runtime, mut host) = config().initialize([]).unwrap();
        runtime.spawn_host_worker(|worker| LateDispatcher(()).serve(worker)).unwrap();
        assert_eq!(LateClient(HOST).take($value, Some(1)).call(&mut host), Ok(()));
        {
            #[service]
            trait Late {
                fn take(&self, first: $first, last: Option<i32>);
            }
            LateClient(HOST).take($value, Some(-1)).call(&mut host)
        }
    }};
}

#[test]
fn a_difference_that_follows_many_options_is_refused() {
    type Options = [[Option<u8>; 32]; 2];
    assert_eq!(request_flaw(after!(Options, [[None; 32]; 2])), Flaw::TypeMismatch);
}

#[test]
fn a_difference_that_follows_a_type_with_rules_of_its_own_is_refused() {
    #[derive(Serialize, Deserialize)]
    #[serde(try_from = "[u8; 1]")]
    struct Even([u8; 1]);

    impl TryFrom<[u8; 1]> for Even {
        type Error = &'static str;

        fn try_from(number: [u8; 1]) -> Result<Self, Self::Error> {
            number[0].is_multiple_of(2).then_some(Even(number)).ok_or("it is odd")
        }
    }
    assert_eq!(request_flaw(after!(Even, Even([2]))), Flaw::TypeMismatch);
}

#[test]
fn two_traits_of_one_name_are_refused_until_one_is_given_another() {
    macro_rules! version {
        ($module:ident, $number:literal, $($option:tt)*) => {
            mod $module {
                #[fastsgx_untrusted::service($($option)*)]
                pub trait Store {
                    fn version(&self) -> u8 {
                        $number
                    }
                }
                impl Store for () {}
            }
        };
    }
    version!(first, 1,);
    version!(second, 2,);
    version!(third, 3, name = "Store 3");
    let (runtime, mut host) = config().initialize([]).unwrap();
    let all =
        (first::StoreDispatcher(()), (second::StoreDispatcher(()), third::StoreDispatcher(())));
    runtime.spawn_host_worker(move |worker| { all }.serve(worker)).unwrap();
    let outcome = second::StoreClient(HOST).version().call(&mut host);
    assert_eq!(request_flaw(outcome), Flaw::AmbiguousService);
    assert_eq!(third::StoreClient(HOST).version().call(&mut host), Ok(3));
}

#[test]
fn a_small_max_len_leaves_room_for_a_small_collection() {
    #[service(max_len = 64)]
    trait Small {
        fn count(&self, rows: Vec<[String; 4]>) -> usize {
            rows.len()
        }
    }
    impl Small for () {}
    let (runtime, mut host) = config().initialize([]).unwrap();
    runtime.spawn_host_worker(|worker| SmallDispatcher(()).serve(worker)).unwrap();
    assert_eq!(SmallClient(HOST).count(vec![Default::default()]).call(&mut host), Ok(1));
}
