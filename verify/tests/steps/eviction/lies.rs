//! Clients, their peers and their eviction over the memory that lies.

use std::collections::BTreeSet;

use crate::audit::for_clients;
use crate::hostile::{bounded, for_seeds, liar, Dice};
use crate::hostile_calls::Party;
use crate::layout::WorkerIndex;
use crate::rig::{evictor, Rig, ENCLAVE};
use crate::{hostile, watch, words, Eid};

#[test]
fn no_lie_breaks_a_client_or_an_eviction() {
    let mut evictions = BTreeSet::new();
    for_seeds(3, |mut dice| {
        let mut rig = Rig::new(for_clients(1 + dice.below(8) as usize, 2 << dice.below(3), 5));
        watch::stop();
        let eids = [Eid::HOST, ENCLAVE, rig.admit(0), rig.admit(1)];
        let mut parties = [0, 1, 2, 3]
            .map(|index| Party::new(rig.worker(eids[index]), WorkerIndex(index as u32)));
        let (mut held, honest) = (Vec::new(), dice.below(60));
        for turn in 0..120 {
            if turn == honest {
                words::set_liar(Some(liar(Dice::new(dice.word()))));
            }
            let (party, client) =
                (&mut parties[dice.below(4) as usize], eids[2 + dice.below(2) as usize]);
            match dice.below(24) {
                // The client goes on all the same, so from here on the memory is not honest.
                0 if turn >= honest => {
                    let outcome = bounded(|| rig.region.evict(client, evictor(&rig.region)));
                    evictions.insert(format!("{outcome:?}"));
                }
                1..=2 => bounded(|| rig.region.admit(client)).unwrap(),
                3..=12 => {
                    _ = bounded(|| hostile::call(&mut party.worker, &eids, &mut dice, &mut held))
                }
                _ => _ = bounded(|| party.act(&mut dice, &eids, &rig)),
            }
        }
        bounded(|| rig.region.shut_down());
        bounded(|| drop(held));
        parties.into_iter().for_each(Party::leave);
    });
    for kind in ["Ok", "Segment", "Progress"] {
        assert!(evictions.iter().any(|outcome| outcome.contains(kind)), "no eviction gave {kind}");
    }
}
