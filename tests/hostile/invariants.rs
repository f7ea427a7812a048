//! Each rule of `Error::Corrupt`, broken by the fewest writes, and a write between two reads.

use std::cell::Cell;

use std::time::Duration;

use fastsgx_common::internal::{Domain, Layout, Limits, Region, WorkerIndex, MAX_STARTUP_LEN};
use fastsgx_common::{Eid, Error, Invariant, Mid, Worker};

use crate::harness::calls::Batch;
use crate::harness::frames::LONGEST_SHORT;
use crate::harness::map::{self, Indexed, Map};
use crate::harness::region::{World, SMALL};

pub const ENCLAVE: Eid = Eid(1);
pub const A: Mid = Mid(1);
const B: Mid = Mid(2);

/// An enclave's worker, on a new region.
pub struct Victim {
    pub world: World,
    pub map: Map,
    pub worker: Worker,
}

impl Victim {
    pub fn new() -> Self {
        Self::with(SMALL)
    }

    pub fn with(limits: Limits) -> Self {
        let layout = Layout::new(limits).unwrap();
        let world = World::new(&layout);
        Victim { worker: world.worker(ENCLAVE, WorkerIndex(0)), map: Map::new(&layout), world }
    }

    /// Writes a word of the enclave's block.
    pub fn set(&self, at: usize, value: u64) {
        self.world.host.pages.set(self.map.domains.nth(1) + at, value);
    }

    pub fn set_slot(&self, slot: usize, header: u64, word: u64) {
        self.set(self.map.slot(slot), header);
        self.set(self.map.slot(slot) + 1, word);
    }

    /// Sends itself messages up to the first link.
    fn fill_segment(&mut self) {
        (1..SMALL.segment_slots).for_each(|_| self.send().unwrap());
    }

    fn send(&mut self) -> Result<(), Error> {
        self.worker.try_send(ENCLAVE, A, 0)
    }

    fn send_bytes(&mut self) -> Result<(), Error> {
        self.worker.try_send_bytes(ENCLAVE, A, 0, &[0; 65])
    }

    /// Returns whether there was a message.
    pub fn recv(&mut self, mid: Mid) -> Result<bool, Error> {
        self.worker.try_recv(None, mid).map(|message| message.is_some())
    }

    fn attach(&self) -> Result<(), Error> {
        let host = &self.world.host;
        Domain::new(Region::attach(host.pages.memory(), ENCLAVE, host.clone())?.into()).map(drop)
    }
}

/// Checks what becomes of one forged message, whether a receive takes it or passes it over.
#[track_caller]
fn assert_forged(header: u64, word: u64, broken: Option<Invariant>) {
    for mid in [A, B] {
        let mut victim = Victim::new();
        // With a second worker, a passed-over buffer is no cause for `Backlog`.
        let _other = victim.world.worker(ENCLAVE, WorkerIndex(1));
        victim.set_slot(0, header, word);
        victim.set(map::TAIL, map::cursor(1, 1));
        assert_eq!(victim.recv(mid), broken.map_or(Ok(mid == A), |rule| Err(rule.into())));
    }
}

#[test]
fn layout() {
    // A limit out of range, and one in range that gives another size.
    for (at, value) in [(4, 3), (1, 1024)] {
        let victim = Victim::new();
        assert_eq!(victim.attach(), Ok(()));
        victim.world.host.pages.set(at, value);
        assert_eq!(victim.attach(), Err(Invariant::Layout.into()));
    }
    let victim = Victim::new();
    victim.set(victim.map.startup, MAX_STARTUP_LEN as u64);
    assert_eq!(victim.attach(), Ok(()));
    victim.set(victim.map.startup, MAX_STARTUP_LEN as u64 + 1);
    assert_eq!(victim.attach(), Err(Invariant::Layout.into()));
}

#[test]
fn segment() {
    let mut victim = Victim::new();
    let past_the_pool = map::cursor(0, victim.map.slots() as u64);
    victim.set(map::HEAD, past_the_pool);
    assert_eq!(victim.recv(A), Err(Invariant::Segment.into()));
    victim.set(map::TAIL, past_the_pool);
    assert_eq!(victim.send(), Err(Invariant::Segment.into()));

    let mut victim = Victim::new();
    victim.fill_segment();
    victim.set_slot(SMALL.segment_slots - 1, victim.map.segments.count as u64 + 1, 0);
    assert_eq!(victim.send(), Err(Invariant::Segment.into()));
    assert_eq!(victim.recv(B), Err(Invariant::Segment.into()));
}

#[test]
fn header() {
    let last = SMALL.enclaves as u64;
    assert_forged(map::header(map::WORD, last, 1), 0, None);
    let frames = [map::FRAME, map::CONNECT_REQUEST, map::SHORT_FRAME];
    let known =
        [map::BUFFER, map::WORD, map::WORD + 1, map::SHORT_INLINE, map::FULL_INLINE, map::REQUEST];
    for kind in known.into_iter().chain(frames) {
        assert_forged(map::header(kind, last + 1, 1), 0, Some(Invariant::Header));
    }
    for kind in (0..16).filter(|kind| !known.contains(kind) && !frames.contains(kind)) {
        assert_forged(map::header(kind, last, 1), 0, Some(Invariant::Header));
    }
}

#[test]
fn a_frame_names_a_port_and_a_length_within_the_limits() {
    let (short, longest) = (LONGEST_SHORT as u64, SMALL.max_buffer_len as u64);
    for (kind, endpoint, word, len) in [
        (map::SHORT_FRAME, 1, short, Ok(short)),
        (map::SHORT_FRAME, 1, short + 1, Err(Invariant::Header)),
        (map::FRAME, 1, map::buffer_name(0, longest), Ok(longest)),
        (map::FRAME, 1, map::buffer_name(0, longest + 1), Err(Invariant::Buffer)),
        (map::CONNECT_REQUEST, 1, map::buffer_name(0, longest), Ok(longest)),
        (map::CONNECT_REQUEST, 1 + (1 << 16), 0, Err(Invariant::Header)),
    ] {
        let mut victim = Victim::new();
        let inbox = victim.worker.open_inbox(1).unwrap();
        victim.set_slot(0, map::header(kind, 0, endpoint), word);
        victim.set(map::TAIL, map::cursor(1, 1));
        let frame = victim.worker.recv_at_port(1, Some(&inbox), Duration::ZERO);
        assert_eq!(frame.map(|frame| frame.len() as u64), len.map_err(Error::from));
    }
}

#[test]
fn buffer() {
    let header = map::header(map::BUFFER, 0, 1);
    let (count, longest) =
        (Victim::new().map.buffers[0].own.count as u64, SMALL.max_buffer_len as u64);
    for (index, len) in [(count - 1, 0), (0, longest)] {
        assert_forged(header, map::buffer_name(index, len), None);
    }
    for (index, len) in [(count, 0), (0, longest + 1), (0, u32::MAX.into())] {
        assert_forged(header, map::buffer_name(index, len), Some(Invariant::Buffer));
    }
}

#[test]
fn inline_bytes_have_a_length_within_the_limits() {
    let bad = Err(Invariant::Buffer.into());
    for (max_buffer_len, last_byte, len) in
        [(200, 63, Ok(63)), (200, 65, bad), (200, 255, bad), (10, 10, Ok(10)), (10, 11, bad)]
    {
        let mut victim = Victim::with(Limits { max_buffer_len, ..SMALL });
        victim.worker.try_send_bytes(ENCLAVE, A, 0, b"a marker").unwrap();
        let pages = &victim.world.host.pages;
        let is_marker = |&at: &usize| pages.get(at).to_le_bytes() == *b"a marker";
        pages.set((0..pages.words().len()).find(is_marker).unwrap() + 7, last_byte << 56);
        let message = victim.worker.try_recv(None, None);
        assert_eq!(message.map(|message| message.unwrap().buffer.unwrap().len()), len);
    }
}

/// Marks name no block, so those past the end of a pool yield none, and a forged owner only fills it.
#[test]
fn a_pool_gives_only_its_own_blocks_whatever_its_marks_and_owners_say() {
    let mut victim = Victim::new();
    let (pool, marks) = (victim.map.buffers[1].own, victim.map.buffers[1].own_marks);
    victim.set(map::USED_BUFFERS + 2, u64::MAX);
    victim.set(marks, (1 << pool.total()) - 1);
    assert_eq!(victim.send_bytes(), Err(Error::Full));
    victim.set(marks, 0);
    (1..pool.total()).for_each(|buffer| victim.set(pool.nth(buffer), u64::MAX));
    assert_eq!([victim.send_bytes(), victim.send_bytes()], [Ok(()), Err(Error::Full)]);
}

#[test]
fn quota() {
    let mut victim = Victim::new();
    (0..SMALL.queue_capacity).for_each(|_| victim.send().unwrap());
    assert_eq!(victim.send(), Err(Error::Full));
    victim.set(map::HEAD, map::cursor(1, 0));
    victim.send().unwrap();
    assert_eq!(victim.recv(B), Err(Invariant::Quota.into()));
}

/// The marks past the end of the pool are clear.
#[test]
fn progress_with_no_segment_left() {
    let mut victim = Victim::new();
    victim.fill_segment();
    victim.set(victim.map.segment_marks, (1 << victim.map.segments.total()) - 1);
    assert_eq!(victim.send(), Err(Invariant::Progress.into()));
}

/// With the marks mended, only the memory of the damage can give the error again.
#[test]
fn damage_is_found_once_and_concerns_one_queue() {
    let mut victim = Victim::new();
    victim.fill_segment();
    victim.set(victim.map.segment_marks, (1 << victim.map.segments.total()) - 1);
    let corrupt = Err(Invariant::Progress.into());
    assert_eq!(victim.send(), corrupt);
    victim.set(victim.map.segment_marks, 1);
    assert_eq!([victim.send(), victim.send_bytes(), victim.recv(A).map(drop)], [corrupt; 3]);
    assert_eq!(victim.world.worker(ENCLAVE, WorkerIndex(1)).try_send(ENCLAVE, A, 0), corrupt);
    assert_eq!(victim.worker.try_send(Eid::HOST, A, 0), Ok(()));
}

#[test]
fn a_buffer_lies_in_an_extension_that_exists() {
    let limits =
        Limits { max_buffer_len: 64 << 10, buffer_quota: 192 << 10, address_budget: 0, ..SMALL };
    let map = Victim::with(limits).map;
    let names = (map.buffers[0].own.total()
        + map.buffers[0].extra.total() * map.layout.borrowers.count as usize)
        as u64;
    assert!(map.layout.borrowers.count > 1);
    for (index, outcome) in [(names - 1, Ok(true)), (names, Err(Invariant::Buffer.into()))] {
        let mut victim = Victim::with(limits);
        victim.set_slot(0, map::header(map::BUFFER, 0, A.0.into()), map::buffer_name(index, 64));
        victim.set(map::TAIL, map::cursor(1, 1));
        assert_eq!(victim.recv(A), outcome);
    }
}

#[test]
fn a_batch_that_is_rewritten_after_its_check_keeps_its_sender_and_mid() {
    let mut victim = Victim::new();
    victim.fill_segment();
    let (pages, seen) = (victim.world.host.pages.clone(), Cell::new(0));
    let third = victim.map.domains.nth(1) + victim.map.slot(2);
    // The first message comes alone. The second and the third are checked and taken together.
    let rewrite = || {
        if seen.replace(seen.get() + 1) == 1 {
            pages.set(third, map::header(map::BUFFER, 99, B.0.into()));
            pages.set(third + 1, 7);
        }
    };
    let mut batch = Batch(Vec::new(), &rewrite);
    assert_eq!(victim.worker.try_recv_batch(None, A, &mut batch, 3), Ok(3));
    let last = &batch.0[2];
    assert_eq!((last.from, last.mid, last.value), (ENCLAVE, A, 7));
    assert!(last.buffer.is_none());
}
