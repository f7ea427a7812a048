//! The harness of the fuzz target `service`, on seeded inputs and on the costliest that are known.
//! With `--nocapture`, the second test prints what each costs.

use fastsgx_common::{Error, Flaw};

use crate::harness::service::{self, length, Method, Role, Stage};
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
    for flaw in [UnknownService, UnknownMethod, OtherTypes, Malformed, Oversized, TooDeep] {
        assert!(flaws.contains(&Some(flaw)), "no input met {flaw:?}");
    }
}

/// A sequence of `count` equal elements.
fn many(count: usize, element: &[u8]) -> Vec<u8> {
    [length(count), element.repeat(count)].concat()
}

/// A tree that nests through `link`, down to a leaf.
fn chain(link: &[u8], levels: usize) -> Vec<u8> {
    [link.repeat(levels), vec![0]].concat()
}

/// A shallow tree of pairs that holds these trees in order.
fn pairs(trees: &[Vec<u8>]) -> Vec<u8> {
    match trees.split_at(trees.len() / 2) {
        ([], [tree]) => tree.clone(),
        (left, right) => [vec![1], pairs(left), pairs(right)].concat(),
    }
}

/// A tree that is a list.
fn list(elements: Vec<u8>) -> Vec<u8> {
    [vec![2], elements].concat()
}

#[test]
fn the_costliest_values_stay_within_the_stack_and_the_heap() {
    use {Flaw::*, Method::*};
    let (budget, map) = (8 * MAX_LEN, [3, 1, 0]);
    // What the maps leave of the budget still lets the last length reserve all that serde will.
    let parts = [vec![chain(&map, 37); 6], vec![chain(&[4], 111); 30], vec![list(length(21_845))]];
    let all = pairs(&parts.concat());
    let cases = [
        ("deep boxes", Tree, chain(&[4], 126), None),
        ("deep maps", Tree, chain(&map, 63), None),
        ("deep structs", Tree, chain(&[5, 0, 1], 42), None),
        ("endless boxes", Tree, chain(&[4], MAX_LEN - 1), Some(TooDeep)),
        ("endless pairs", Tree, chain(&[1], MAX_LEN - 1), Some(TooDeep)),
        ("endless lists", Tree, chain(&[2, 1], 1000), Some(TooDeep)),
        ("nested vectors", Rows, many(585, &[1, 1, 0]), None),
        ("maps of one entry", Maps, many(668, &[1, 0, 0]), None),
        ("chains of such maps", Tree, list(many(11, &chain(&map, 59))), None),
        ("chains of boxes", Tree, list(many(33, &chain(&[4], 123))), None),
        ("boxes of one byte", Boxes, many(MAX_LEN - 2, &[0]), None),
        ("a length and no elements", Tree, list(length(budget)), Some(Oversized)),
        ("maps, boxes and then a length", Tree, all, Some(Oversized)),
        ("units", Empties, [vec![1], length(budget - 24), vec![0, 0]].concat(), None),
        ("endless units", Empties, [vec![1], length(usize::MAX)].concat(), Some(Oversized)),
        ("a byte too many", Boxes, many(MAX_LEN - 1, &[0]), Some(Oversized)),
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
