//! Nothing reaches the region but what an enclave sends.
//!
//! An enclave sends the same things twice. All that lies around them differs: the bytes before and
//! after a slice, the padding in a batch, and the stack. The two regions must be equal word for
//! word, which also catches a secret that was copied in part or changed on the way.

use std::hint::black_box;

use fastsgx_common::internal::{Layout, Limits, Seat};
use fastsgx_common::{Eid, Mid, Worker};

use crate::harness::region::{World, SMALL};

/// Long enough for each way of copying, and for five size classes.
const LONGEST: usize = 520;
const ALIGNMENTS: usize = 16;
const PUBLIC: u8 = 0x11;

/// No buffer is used twice, so no later send can cover a leak.
const LIMITS: Limits = Limits {
    enclaves: 1,
    queue_capacity: 1024,
    segment_slots: 32,
    max_buffer_len: LONGEST,
    buffer_quota: 128 << 10,
    ..SMALL
};

#[inline(never)]
fn fill_stack(secret: u8) {
    black_box([secret; 16 << 10]);
}

/// The words of the region that depend on the secret.
fn leaked_words(send: impl Fn(&mut Worker, u8)) -> usize {
    let [first, second] = [0xa5, 0x5a].map(|secret| {
        let world = World::new(&Layout::new(LIMITS).unwrap());
        send(&mut world.worker(Eid(1), Seat(0)), secret);
        world.host.pages.clone()
    });
    (0..first.words().len()).filter(|&at| first.get(at) != second.get(at)).count()
}

/// Sends public bytes of each length from amid secret ones, and `too_many` of those with them.
fn send_slices(worker: &mut Worker, secret: u8, start: usize, too_many: usize) {
    for len in 0..=LONGEST - too_many {
        let mut memory = [secret; LONGEST + 2 * ALIGNMENTS];
        memory[start..][..len].fill(PUBLIC);
        fill_stack(secret);
        worker.try_send_bytes(Eid::HOST, Mid(0), 0, &memory[start..][..len + too_many]).unwrap();
    }
}

#[test]
fn a_buffer_holds_only_its_own_bytes() {
    for start in 0..ALIGNMENTS {
        let leaked = leaked_words(|worker, secret| send_slices(worker, secret, start, 0));
        assert_eq!(leaked, 0, "from offset {start}");
    }
}

#[test]
fn one_byte_too_many_is_seen_at_every_length() {
    assert_eq!(leaked_words(|worker, secret| send_slices(worker, secret, 0, 1)), LONGEST);
}

#[test]
fn a_slot_holds_none_of_the_padding_beside_a_mid() {
    let leaked = leaked_words(|worker, secret| {
        for len in 0..40 {
            let mut batch = vec![(Mid(0), 0); len];
            // SAFETY: it fills exactly the elements, whose fields are numbers.
            unsafe { batch.as_mut_ptr().write_bytes(secret, len) };
            for (mid, value) in &mut batch {
                (*mid, *value) = (Mid(1), 2);
            }
            fill_stack(secret);
            worker.try_send_batch(Eid::HOST, black_box(&batch)).unwrap();
        }
        // Enough for a lease, which publishes by another path.
        for value in 0..64 {
            fill_stack(secret);
            worker.try_send(Eid::HOST, Mid(1), value).unwrap();
        }
    });
    assert_eq!(leaked, 0);
}
