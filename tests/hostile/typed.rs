//! The harness of the fuzz target `service`, on seeded inputs and on the costliest that are known.
//! With `--nocapture`, the second test prints what each costs.

use fastsgx_common::{Error, Flaw};

use crate::harness::service::{self, number, Method, Role, Stage};
use crate::harness::zoo::MAX_LEN;
use crate::random;

fn flaw(outcome: Result<(), Error>) -> Option<Flaw> {
    outcome.err().map(|error| match error {
        Error::BadRequest { flaw, .. } | Error::BadReply { flaw, .. } => flaw,
        other => panic!("the bytes gave {other:?}"),
    })
}

#[test]
fn a_service_and_a_client_survive_any_bytes() {
    use Flaw::*;
    let runs = (0..300).flat_map(|seed| {
        println!("seed {seed}");
        service::run(&random::bytes(seed, 600))
    });
    let flaws = Vec::from_iter(runs.map(|verdict| flaw(verdict.outcome)));
    assert!(flaws.contains(&None), "no input was a value");
    for flaw in [UnknownService, UnknownMethod, TypeMismatch, Malformed, Oversized, TooDeep] {
        assert!(flaws.contains(&Some(flaw)), "no input met {flaw:?}");
    }
}

/// A sequence of `most` equal elements, or of as many as leave a few bytes of `max_len`.
fn many(most: usize, element: &[u8]) -> Vec<u8> {
    let count = most.min((MAX_LEN - 8) / element.len());
    [number(count), element.repeat(count)].concat()
}

/// A tree that nests through `link`, down to a leaf.
fn chain(link: &[u8], levels: usize) -> Vec<u8> {
    [link.repeat(levels), number(0)].concat()
}

/// A shallow tree of pairs that holds these trees in order.
fn pairs(trees: &[Vec<u8>]) -> Vec<u8> {
    match trees.split_at(trees.len() / 2) {
        ([], [tree]) => tree.clone(),
        (left, right) => [number(1), pairs(left), pairs(right)].concat(),
    }
}

/// A tree that is a list.
fn list(elements: Vec<u8>) -> Vec<u8> {
    [number(2), elements].concat()
}

#[test]
fn the_costliest_values_stay_within_the_stack_and_the_heap() {
    use {Flaw::*, Method::*};
    let (budget, [zero, one]) = (16 * MAX_LEN, [0, 1].map(number));
    let (boxed, listed) = (number(4), list(one.clone()));
    let map = [number(3), one.clone(), vec![0]].concat();
    let named = [number(5), zero.clone(), vec![1]].concat();
    // What the maps leave of the budget still lets the last length reserve all that serde will.
    let with_boxes = |count| {
        let (maps, boxes) = (vec![chain(&map, 15); 6], vec![chain(&boxed, 47); count]);
        pairs(&[maps, boxes, vec![list(number(21_845))]].concat())
    };
    let all = (0..).map(with_boxes).take_while(|all| all.len() <= MAX_LEN).last().unwrap();
    let units = |count| [one.clone(), number(count), zero.repeat(2)].concat();
    let cases = [
        ("deep boxes", Tree, chain(&boxed, 62), None),
        ("deep maps", Tree, chain(&map, 31), None),
        ("deep structs", Tree, chain(&named, 20), None),
        ("endless boxes", Tree, chain(&boxed, 1000), Some(TooDeep)),
        ("endless pairs", Tree, chain(&one, 1000), Some(TooDeep)),
        ("endless lists", Tree, chain(&listed, 500), Some(TooDeep)),
        ("nested vectors", Rows, many(190, &[&one[..], &zero].concat()), None),
        ("too many of them", Rows, many(682, &[&one[..], &zero].concat()), Some(Oversized)),
        ("maps of one entry", Maps, many(180, &[&one[..], &[0], &zero].concat()), None),
        ("too many such maps", Maps, many(668, &[&one[..], &[0], &zero].concat()), Some(Oversized)),
        ("chains of such maps", Tree, list(many(16, &chain(&map, 27))), Some(Oversized)),
        ("chains of boxes", Tree, list(many(MAX_LEN, &chain(&boxed, 59))), None),
        ("boxes of one byte", Boxes, many(700, &[0]), None),
        ("too many boxes", Boxes, many(MAX_LEN, &[0]), Some(Oversized)),
        ("a length and no elements", Tree, list(number(budget)), Some(Oversized)),
        ("maps, boxes and then a length", Tree, all, Some(Oversized)),
        ("units", Empties, units(budget / 2 - 512), None),
        ("endless units", Empties, units(u32::MAX as usize), Some(Oversized)),
        ("a byte too many", Boxes, vec![0; MAX_LEN + 1], Some(Oversized)),
    ];
    Stage::with(|stage| {
        for (name, method, bytes, expected) in cases {
            for role in [Role::Arguments, Role::Result] {
                let verdict = stage.feed(method, role, &bytes);
                let (heap, stack) = (verdict.usage.heap as f64, verdict.usage.stack >> 10);
                let (len, multiple) = (bytes.len(), heap / MAX_LEN as f64);
                println!(
                    "{name}, {len} B of {role:?}: {multiple:.1} x max_len, {stack} KiB of stack"
                );
                assert_eq!(flaw(verdict.outcome), expected, "{name} as {role:?}");
            }
        }
    });
}
