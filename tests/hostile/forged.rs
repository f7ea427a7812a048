//! What becomes of a forged call id, a forged reply and a forged count of servers.

use std::time::Duration;

use fastsgx_common::internal::{WorkerIndex, INLINE_LEN};
use fastsgx_common::{Call, Eid, Error, Invariant, Request};

use test_support::assert_matches;

use crate::harness::map::{self, Indexed, NO_REPLY_SLOT, TAG_BUFFER, TAG_ERROR, TAG_RESERVED};
use crate::harness::region::SMALL;
use crate::invariants::{Victim, A, ENCLAVE};

const LONGEST: u64 = SMALL.max_buffer_len as u64;

impl Victim {
    /// Takes a forged request from the host, perhaps after a receive has passed it over.
    fn forged_request(&mut self, call_id: u64, inline: u64, parks: bool) -> Result<Request, Error> {
        self.set_slot(0, map::header(map::REQUEST, 0, 1), call_id);
        self.set(self.map.inline_payloads.nth(0), inline);
        self.set(map::TAIL, map::cursor(1, 1));
        if parks {
            assert!(!self.recv(A)?);
        }
        self.worker.try_recv_request(None, None).map(Option::unwrap)
    }

    /// Calls the host, in its first reply slot.
    fn call(&mut self) -> Call {
        self.worker.try_start_call(Eid::HOST, A, &[]).unwrap()
    }

    /// The length of the reply.
    fn collect(&mut self, call: Call) -> Result<usize, Error> {
        self.worker.collect_timeout(call, Duration::ZERO).map(|reply| reply.to_vec().len())
    }

    fn set_reply_slot(&self, words: &[u64]) {
        (self.map.reply_slots.nth(0)..).zip(words).for_each(|(at, &word)| self.set(at, word));
    }

    fn snapshot(&self) -> Vec<u64> {
        let pages = &self.world.host.pages;
        (0..pages.words().len()).map(|at| pages.get(at)).collect()
    }
}

/// Tags and first words that a request and a reply read alike, and the lengths that they give.
fn bodies() -> [(u64, u64, Result<usize, Error>); 7] {
    let buffers = Victim::new().map.buffers[0].own.count as u64;
    [
        (INLINE_LEN as u64, 0, Ok(INLINE_LEN)),
        (TAG_BUFFER, map::buffer_name(0, LONGEST), Ok(LONGEST as usize)),
        (TAG_BUFFER, map::buffer_name(0, LONGEST + 1), Err(Invariant::Buffer.into())),
        (TAG_BUFFER, map::buffer_name(buffers, 0), Err(Invariant::Buffer.into())),
        (TAG_ERROR, 0, Err(Invariant::Header.into())),
        (TAG_RESERVED + 1, 0, Err(Invariant::Header.into())),
        (127, 0, Err(Invariant::Header.into())),
    ]
}

#[test]
fn a_call_id_names_a_reply_slot_of_its_caller_and_a_body_within_the_limits() {
    let slots = Victim::new().map.reply_slots.count as u64;
    let corrupt = Err(Invariant::Header.into());
    let by_slot = [
        (slots - 1, Ok(0)),
        (NO_REPLY_SLOT, Ok(0)),
        (slots, corrupt),
        (NO_REPLY_SLOT - 1, corrupt),
    ];
    let by_slot = by_slot.map(|(reply, len)| (map::call_id(0, reply, 0), 0, len));
    let by_body = bodies().map(|(tag, inline, len)| (map::call_id(0, 0, tag), inline, len));
    for (call_id, inline, len) in by_slot.into_iter().chain(by_body) {
        for parks in [false, true] {
            let request = Victim::new().forged_request(call_id, inline, parks);
            assert_eq!(request.map(|request| request.payload.len()), len, "{call_id:#x}");
        }
    }
}

#[test]
fn a_reply_to_a_forged_call_id_changes_no_more_than_the_reply_slot_that_it_names() {
    for generation in [0, 1, u32::MAX.into()] {
        let mut victim = Victim::new();
        let last = victim.map.reply_slots.total() - 1;
        // The generation is the reply slot's own until the request has been taken.
        let state = victim.map.domains.nth(0) + victim.map.reply_slots.nth(last);
        victim.world.host.pages.set(state, generation << 32);
        let request =
            victim.forged_request(map::call_id(generation, last as u64, 0), 0, false).unwrap();
        victim.world.host.pages.set(state, 0);
        let (host, before) = (victim.map.domains.nth(0), victim.snapshot());
        assert_eq!(victim.worker.reply(request, &[0xff; INLINE_LEN]), Ok(generation == 0));

        let (after, sent) =
            (victim.snapshot(), victim.map.domains.nth(1) + victim.map.tallies.nth(0));
        let changed = (0..after.len()).filter(|&at| at != sent && before[at] != after[at]);
        let reply =
            (host + victim.map.reply_slots.nth(last)..).take(if generation == 0 { 10 } else { 0 });
        assert_eq!(Vec::from_iter(changed), Vec::from_iter(reply));
    }
}

#[test]
fn a_forged_reply_is_within_the_limits_and_spoils_only_its_own_call() {
    let corrupt = Err(Invariant::Header.into());
    // Error 18 is a channel's.
    let errors =
        [(TAG_ERROR, 9, Err(Error::App(0))), (TAG_ERROR, 18, corrupt), (u64::MAX, 0, corrupt)];
    let reserved = [
        (TAG_RESERVED, map::buffer_name(9, LONGEST), Ok(LONGEST as usize)),
        (TAG_RESERVED, map::buffer_name(0, LONGEST + 1), Err(Invariant::Buffer.into())),
    ];
    for (tag, word, len) in bodies().into_iter().chain(errors).chain(reserved) {
        let mut victim = Victim::new();
        let call = victim.call();
        victim.set_reply_slot(&[1 << 32, tag, word]);
        assert_eq!(victim.collect(call), len, "tag {tag}");

        let (call, mut host) = (victim.call(), victim.world.worker(Eid::HOST, WorkerIndex(1)));
        let request = host.try_recv_request(None, None).unwrap().unwrap();
        assert_eq!(host.reply(request, b"abc"), Ok(true));
        assert_eq!(victim.collect(call), Ok(3));
    }
}

#[test]
fn a_forged_holder_or_count_of_servers_only_fails_the_call() {
    let last_index = map::client(map::index_of(Eid(0x3ffe)), 1);
    for (holder, servers, gone) in [(0x3fff, 0, last_index), (0, 1, Eid::HOST)] {
        let mut victim = Victim::new();
        let call = victim.call();
        assert!(!call.is_ready());
        victim.set_reply_slot(&[holder << map::HOLDER]);
        victim.world.host.pages.set(victim.map.domains.nth(0) + map::SERVERS, servers);
        assert_eq!(victim.collect(call), Err(Error::PeerGone(gone)));
    }
}

#[test]
fn reply_slots_that_all_seem_locked_end_a_start() {
    let mut victim = Victim::new();
    let reply_slots = victim.map.reply_slots;
    (0..reply_slots.total()).for_each(|reply| victim.set(reply_slots.nth(reply), 1));
    let refused = victim.worker.try_start_call(ENCLAVE, A, &[]);
    assert_matches!(refused, Err(Error::TooManyCalls { limit, .. }) if limit == reply_slots.total());
}

#[test]
fn a_reply_slot_that_seems_idle_is_not_given_to_a_second_call() {
    let mut victim = Victim::new();
    let first = victim.call();
    victim.set_reply_slot(&[0; map::LINE]);
    let second = victim.call();
    victim.set_reply_slot(&[1 << 32, 5]);
    assert_eq!([first, second].map(|call| victim.collect(call)), [Ok(5), Err(Error::TimedOut)]);
}
