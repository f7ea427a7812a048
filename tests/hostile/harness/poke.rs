//! Writes to the region, aimed at the words that matter and with values that are nearly right.

use fastsgx_common::Eid;

use super::frames::{ENDPOINTS, LONGEST_SHORT};
use super::input::Input;
use super::map::{self, Array, Indexed, Map};
use super::pages::Pages;

/// Words, and the values to give them.
pub type Poke = Vec<(usize, u64)>;

pub fn apply(pages: &Pages, poke: &Poke) {
    poke.iter().for_each(|&(at, value)| pages.set(at, value));
}

pub fn choose(input: &mut Input, map: &Map, pages: &Pages) -> Poke {
    let base = map.domains.nth(input.below(map.domains.total()));
    let mut aim = Aim { input, map, pages, base };
    match aim.input.below(if map.limits.max_clients == 0 { 28 } else { 40 }) {
        0..=2 => aim.cursor(),
        3..=6 => aim.slot(),
        7 => aim.link(),
        8..=9 => aim.pool(),
        10..=11 => aim.sleeper(),
        12..=14 => aim.request(),
        15..=16 => aim.reply(),
        17..=18 => aim.reply_slot_state(),
        19 => vec![(base + map::SERVERS, aim.input.around(4))],
        20 => aim.reserve(),
        21 => aim.extension_or_epoch(),
        24..=27 => aim.frame(),
        28..=29 => aim.client_word(),
        30..=32 => aim.worker_index_record(),
        33..=34 => aim.reply_slot_clients(),
        35..=36 => aim.writer(),
        37 => aim.half_linked_segment(),
        38.. => aim.pool(),
        _ => aim.any_word(),
    }
}

struct Aim<'a, 'b> {
    input: &'a mut Input<'b>,
    map: &'a Map,
    pages: &'a Pages,
    /// The block of the domain that it aims at.
    base: usize,
}

impl Aim<'_, '_> {
    fn either_cursor(&mut self) -> usize {
        self.base + self.input.pick([map::HEAD, map::TAIL])
    }

    fn slot_near_cursor(&mut self) -> usize {
        map::slot_of(self.pages.get(self.either_cursor())) + self.input.below(4)
    }

    fn eid(&mut self) -> u64 {
        self.input.eid(&self.map.limits).0.into()
    }

    fn worker_index(&mut self) -> u64 {
        self.input.around(self.map.limits.max_workers)
    }

    fn word_of(&mut self, blocks: Array) -> usize {
        self.base + blocks.start + self.input.below(blocks.total() * blocks.stride)
    }

    fn cursor(&mut self) -> Poke {
        let (at, like) = (self.either_cursor(), self.pages.get(self.either_cursor()));
        let quota = self.map.limits.queue_capacity as u64;
        let count =
            (like >> 32) + self.input.pick([0, 1, quota, (1 << 32) - quota, 1 << 31, 0xffff_ffff]);
        let slot = match self.input.one_in(2) {
            true => self.input.around(self.map.slots()),
            false => (map::slot_of(like) + self.input.below(3)) as u64,
        };
        vec![(at, map::cursor(count, slot) | self.input.pick([0, 0, 0, 0, 2, 2, 1, 3]))]
    }

    fn slot(&mut self) -> Poke {
        let at = self.base + self.map.slot(self.slot_near_cursor());
        let kind = self.input.pick([map::WORD, map::BUFFER, map::BUFFER, 5, 6, 7, 0, 1, 3, 15]);
        let (from, mid) = (self.eid(), self.input.around(4));
        vec![(at + 1, self.buffer_name()), (at, map::header(kind, from, mid))]
    }

    fn buffer_name(&mut self) -> u64 {
        let extra = self.map.buffers[0].extra.total() * self.map.layout.borrowers.count as usize;
        let index = self.input.around(self.map.buffers[0].own.total() + extra);
        map::buffer_name(index, self.input.around(self.map.limits.max_buffer_len + 1))
    }

    /// The tag of a request's or a reply's body, and its first word.
    fn body(&mut self) -> (u64, u64) {
        match self.input.below(3) {
            0 => (
                self.input.pick([map::TAG_BUFFER, map::TAG_BUFFER, map::TAG_RESERVED]),
                self.buffer_name(),
            ),
            1 => (map::TAG_ERROR, self.input.around(17)),
            _ => (self.input.around(map::TAG_ERROR as usize + 1), self.input.word()),
        }
    }

    /// The reply slot's generation, or one beside it.
    fn generation_near(&mut self, reply: usize) -> u64 {
        (self.pages.get(reply) >> 32) + self.input.pick([0, 0, 0, 1, 2, 0xffff_ffff])
    }

    /// Calls take the low reply slots first.
    fn busy_reply_slot(&mut self) -> usize {
        self.base + self.map.reply_slots.nth(self.input.below(4))
    }

    /// A whole request, or only the inline payload and perhaps the call id of one that is there.
    fn request(&mut self) -> Poke {
        let slot = self.slot_near_cursor() % self.map.slots();
        let (at, from) = (self.base + self.map.slot(slot), self.eid());
        let end = self.input.pick([4, 4, self.map.reply_slots.total()]);
        let (reply, (tag, word)) = (self.input.around(end), self.body());
        let caller = self.map.block(Eid(from as u32));
        let generation =
            self.generation_near(caller + self.map.reply_slots.nth(reply as usize % end));
        let mut poke = vec![
            (self.base + self.map.inline(slot), word),
            (at + 1, map::call_id(generation, reply, tag | self.input.pick([0, 0, 6, 15]) << 7)),
            (at, map::header(map::REQUEST, from, self.input.around(4))),
        ];
        poke.truncate(self.input.pick([3, 3, 2, 1]));
        poke
    }

    /// A whole frame of any kind, or only the inline payloads and perhaps the second word.
    fn frame(&mut self) -> Poke {
        let slot = self.slot_near_cursor() % self.map.slots();
        let kind = self.input.pick([
            map::SHORT_FRAME,
            map::SHORT_FRAME,
            map::FRAME,
            map::CONNECT_REQUEST,
            15,
        ]);
        let word = match kind {
            map::SHORT_FRAME => {
                self.input.around(ENDPOINTS) << 32
                    | self.input.around(LONGEST_SHORT + 1) & 0xffff_ffff
            }
            _ => self.buffer_name(),
        };
        let (from, endpoint) = (self.eid(), self.input.around(ENDPOINTS));
        let (at, within) = (self.base + self.map.slot(slot), self.input.below(8));
        let mut poke = vec![
            (self.base + self.map.inline(slot) + within, self.input.around(8)),
            (self.base + self.map.second_inline(slot) + within, self.input.around(8)),
            (at + 1, word),
            (at, map::header(kind, from, endpoint)),
        ];
        poke.truncate(self.input.pick([4, 4, 3, 2]));
        poke
    }

    /// A whole reply, or only the body of one that is there.
    fn reply(&mut self) -> Poke {
        let (reply, (tag, word)) = (self.busy_reply_slot(), self.body());
        let state = self.pages.get(reply).wrapping_add(self.input.pick([1 << 32, 1 << 32, 0]));
        vec![(reply + 1, tag), (reply + 2, word), (reply + 3, self.input.around(8)), (reply, state)]
    }

    /// A reply reserve that seems to hold the reply of some reply slot, and to be wanted for another.
    fn reserve(&mut self) -> Poke {
        let reserve = self.base + self.map.buffers[map::REPLY_RESERVE].own.start;
        let reply = self.input.below(4);
        let generation = self.generation_near(self.base + self.map.reply_slots.nth(reply));
        vec![
            (reserve + 1, map::call_id(generation, reply as u64, 0)),
            (reserve, self.input.pick([map::KEPT, map::HELD, 0])),
            (self.base + map::REFUSED + map::REPLY_RESERVE, self.input.around(2)),
        ]
    }

    /// The pool that has borrowed an extension, or a word that a restart reads or writes.
    fn extension_or_epoch(&mut self) -> Poke {
        let borrowers = self.map.layout.borrowers;
        let at = match self.input.below(borrowers.count as usize + 1) {
            0 => self.input.pick([
                map::EPOCH,
                self.base + map::STARTED,
                self.base + map::USED_REPLY_SLOTS,
            ]),
            extension => borrowers.at(extension as u32 - 1).0,
        };
        vec![(at, self.input.around(128))]
    }

    /// A reply slot's generation, its flags, who holds its request, and who sleeps on it.
    fn reply_slot_state(&mut self) -> Poke {
        let reply = self.busy_reply_slot();
        let [holder, forwarder] = [map::HOLDER, map::FORWARDER]
            .map(|shift| (self.input.around(self.map.domains.total() + 1) & 0x3fff) << shift);
        let state =
            self.generation_near(reply) << 32 | forwarder | holder | self.input.below(16) as u64;
        vec![
            (reply + map::LINE - 1, self.input.around(self.map.limits.max_workers)),
            (reply, state),
        ]
    }

    fn link(&mut self) -> Poke {
        let link = self.slot_near_cursor() | (self.map.limits.segment_slots - 1);
        vec![(self.base + self.map.slot(link), self.input.around(self.map.segments.total() + 1))]
    }

    /// A block's owner, a word of marks, or how far the pool was used.
    fn pool(&mut self) -> Poke {
        let (map, class) = (self.map, self.input.below(self.map.pools().len() + 1));
        let (owners, marks, used) = match map.pools().get(class) {
            Some(pool) if pool.extra.count != 0 && self.input.one_in(2) => {
                (pool.extra, pool.extra_marks, map::USED_BUFFERS + 2 * class + 1)
            }
            Some(pool) => (pool.own, pool.own_marks, map::USED_BUFFERS + 2 * class),
            None => (map.segment_owners, map.segment_marks, map::USED_SEGMENTS),
        };
        // The low blocks are taken first.
        let end = self.input.pick([owners.total().min(3), owners.total()]);
        let block = self.input.below(end);
        let (at, value) = match self.input.below(8) {
            0 => (used, self.input.around(owners.total() + 1)),
            1..=2 => (marks + block / 64, self.input.pick([0, 1 << (block % 64), !1, u64::MAX])),
            3..=4 => (owners.nth(block), self.input.pick([0, map::KEPT])),
            _ => (
                owners.nth(block),
                map::owner(self.eid(), self.worker_index(), self.input.below(4) as u64),
            ),
        };
        vec![(self.base + at, value)]
    }

    /// Writes the eid at a client index, the number of indices used, or the host's liveness word.
    fn client_word(&mut self) -> Poke {
        vec![match self.input.below(4) {
            0 => (map::CLIENTS_USED, self.input.around(self.map.limits.max_clients + 1)),
            1 => (map::HOST, self.input.pick([0, 1 << 30, 1 << 31, u64::MAX])),
            _ => (self.base + map::CLIENT, self.eid()),
        }]
    }

    /// The owner of a worker index, or the reply slot that its worker sleeps on.
    fn worker_index_record(&mut self) -> Poke {
        let record =
            map::WORKER_RECORDS + self.input.below(self.map.limits.max_workers) * map::LINE;
        vec![match self.input.below(3) {
            0 => (record + map::WORKER_INDEX_OWNER, self.eid() + 1),
            1 => (record + map::AWAITED_REPLY_SLOT, self.busy_reply_slot() as u64),
            _ => {
                let at = self.input.around(self.pages.words().len());
                (record + map::AWAITED_REPLY_SLOT, at ^ self.input.pick([0, u64::MAX]))
            }
        }]
    }

    /// A client that has a reply slot's request, and perhaps one that is writing its reply.
    fn reply_slot_clients(&mut self) -> Poke {
        let reply = self.busy_reply_slot();
        let (generation, note) =
            (self.generation_near(reply) << 32, map::REPLY_SLOT_CLIENTS + self.input.below(2));
        let state = generation | (self.eid() << map::HOLDER) & 0xffff_ffff | map::LOCKED_BY_CLIENT;
        let mut poke = vec![(reply + note, generation | self.eid()), (reply, state)];
        poke.truncate(self.input.pick([1, 2]));
        poke
    }

    /// Who has written the buffer of a request or of a reply.
    fn writer(&mut self) -> Poke {
        let request = self.base + self.map.inline(self.slot_near_cursor() % self.map.slots()) + 1;
        let reply = self.busy_reply_slot() + 3;
        vec![(self.input.pick([request, reply]), self.eid())]
    }

    /// What a sender leaves that dies while it links a segment: its owner word, hazard and link.
    fn half_linked_segment(&mut self) -> Poke {
        let (map, worker_index) = (self.map, self.worker_index());
        let segment = self.input.below(map.segments.total());
        let pinned = self.input.around(map.segments.total());
        let link = (pinned as usize % map.segments.total() + 1) * map.limits.segment_slots - 1;
        let hazard = map.hazards.nth(worker_index as usize % map.limits.max_workers + 1);
        vec![
            (
                self.base + map.segment_owners.nth(segment),
                map::owner(self.eid(), worker_index, map::HELD),
            ),
            (self.base + hazard, pinned.wrapping_add(1)),
            (self.base + map.slot(link), worker_index.wrapping_add(1) << 32 | (segment as u64 + 1)),
        ]
    }

    /// Makes it look as if a worker slept, which leads callers into the code that wakes one.
    fn sleeper(&mut self) -> Poke {
        let (set, worker_index) =
            (self.input.below(3), self.input.below(self.map.limits.max_workers));
        let futex_word = map::WORKER_RECORDS + worker_index * map::LINE;
        let filter = map::header(self.input.around(16), self.input.around(4), self.input.around(4));
        vec![
            (futex_word, self.input.around(3)),
            (futex_word + 1, filter),
            (self.base + self.map.sleepers.nth(set) + worker_index / 64, 1 << (worker_index % 64)),
            (self.base + map::SLEEPERS + set, self.input.around(3)),
        ]
    }

    fn any_word(&mut self) -> Poke {
        let at = match self.input.below(16) {
            0..=1 => self.base + self.map.segment_marks,
            2 => self.word_of(self.map.hazards),
            3 => self.base + map::REFUSED + self.input.below(self.map.pools().len()),
            4 => self.word_of(self.map.sleepers),
            5 => self.word_of(self.map.segments),
            6..=7 => self.word_of(Array { stride: 1, count: 2, ..self.map.tallies }),
            8..=9 => self.base + map::SLEEPERS + self.input.below(5),
            10 => self.base + self.map.startup,
            11 => self.input.pick([map::WORKERS_USED, map::WORKERS_USED, map::ALIVE]),
            12 => map::WORKER_STATES + self.input.below(self.map.limits.max_workers),
            13 => self.input.below(10),
            14 => self.either_cursor(),
            _ => self.input.below(self.pages.words().len()),
        };
        let value = match self.input.one_in(2) {
            true => self.pages.get(at) ^ 1 << self.input.below(64),
            false => self.input.around(8),
        };
        vec![(at, value)]
    }
}
