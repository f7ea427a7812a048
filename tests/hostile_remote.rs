//! The harnesses of attestation and TLS, on seeded inputs. They have a program of their own, because
//! `hostile` rewrites whichever region its process has.

use std::collections::HashSet;
use std::mem::discriminant;

use hostile_harness::{evidence, tls};

fn inputs(count: u64, max_len: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let len = random.usize(5..=max_len);
        std::iter::repeat_with(|| random.u8(..)).take(len).collect()
    })
}

#[test]
fn changed_evidence_is_refused_or_shows_the_same() {
    assert_eq!(evidence::run(&[0]), None);
    let refusals: HashSet<_> =
        inputs(600, 9).filter_map(|it| evidence::run(&it)).map(|it| discriminant(&it)).collect();
    assert!(refusals.len() >= 5, "only {} kinds of refusal were reached", refusals.len());
}

#[test]
fn no_relay_client_or_server_breaks_the_other_side() {
    let answered = inputs(300, 200).filter(|input| tls::run(input) != 0).count();
    assert!(answered > 50, "only {answered} inputs got an answer");
}
