//! Workers of three domains take turns on a small region, and the host writes in between.

use std::sync::{Arc, LazyLock};

use fastsgx_common::internal::{Domain, Health, Layout, Limits, Region, Seat};
use fastsgx_common::{Eid, Error, Invariant, Worker};

use super::calls::{choose_timeout, Caller};
use super::host::Host;
use super::input::Input;
use super::map::Map;
use super::pages::Pages;
use super::poke;

pub const SMALL: Limits = Limits {
    enclaves: 2,
    max_clients: 0,
    max_workers: 8,
    queue_capacity: 6,
    segment_slots: 4,
    max_buffer_len: 200,
    buffer_quota: 256,
    never_sleep: false,
    pauses_per_micro: 1,
};

static SHAPES: LazyLock<[(Layout, Map); 5]> = LazyLock::new(|| {
    [
        SMALL,
        Limits { queue_capacity: 48, segment_slots: 32, max_buffer_len: 300, ..SMALL },
        Limits { queue_capacity: 80, segment_slots: 2, max_workers: 70, ..SMALL },
        Limits { queue_capacity: 1, segment_slots: 8, never_sleep: true, ..SMALL },
        // It keeps two knocks, and carries some that are too long to keep.
        Limits { queue_capacity: 8, max_buffer_len: 600, buffer_quota: 4096, ..SMALL },
    ]
    .map(|limits| Layout::new(limits).map(|layout| (layout.clone(), Map::new(&layout))).unwrap())
});

/// What became of one input.
#[derive(Debug, Default)]
pub struct Summary {
    pub received: usize,
    pub replies: usize,
    pub forwarded: usize,
    pub frames: usize,
    pub knocks: usize,
    /// The rule that each `Corrupt` named.
    pub broken: Vec<Invariant>,
}

impl Summary {
    /// Whether a call has used up its bound. That takes as long as thousands of inputs, and the
    /// next call would do the same, so the run ends there.
    pub fn is_stuck(&self) -> bool {
        self.broken.last() == Some(&Invariant::Progress)
    }

    /// Makes one call, and notes how it ended.
    pub fn call(&mut self, caller: &mut Caller, input: &mut Input, host: &Host) {
        let timeout = choose_timeout(input);
        if let Err(Error::Corrupt { invariant, .. }) =
            caller.call(input, timeout, &|| host.strike())
        {
            self.broken.push(invariant);
        }
        let tally = std::mem::take(&mut caller.tally);
        self.received += tally.received;
        self.replies += tally.replies;
        self.forwarded += tally.forwarded;
        self.frames += tally.frames;
        self.knocks += tally.knocks;
        host.resume();
        assert!(host.take_waits() == 0 || timeout.is_some(), "a try_ call has waited");
    }
}

/// A formatted region, and each domain's view of it.
pub struct World {
    pub host: Arc<Host>,
    /// The host's view.
    pub region: Arc<Region>,
    domains: Vec<Arc<Domain>>,
}

impl World {
    pub fn new(layout: &Layout) -> Self {
        let host = Host::new(Pages::zeroed(layout.bytes()));
        let region = Arc::new(Region::format(host.pages.memory(), layout.clone(), host.clone()));
        let view = |eid| match Eid(eid) {
            Eid::HOST => region.clone(),
            eid => Arc::new(Region::attach(host.pages.memory(), eid, host.clone()).unwrap()),
        };
        let eids = 0..=layout.limits().enclaves as u32;
        let domains = eids.map(|eid| Domain::new(view(eid)).unwrap()).collect();
        World { host, region, domains }
    }

    pub fn worker(&self, eid: Eid, seat: Seat) -> Worker {
        self.region.prepare_seat(seat);
        self.domains[eid.0 as usize].worker(seat, Box::new(())).unwrap()
    }
}

/// Is shown a run's region before its first call.
pub type Watch<'a> = &'a dyn Fn(&Arc<Pages>, &Map);

pub fn run(bytes: &[u8], watch: Watch) -> Summary {
    let input = &mut Input(bytes);
    let (layout, map) = &SHAPES[input.below(SHAPES.len())];
    let world = World::new(layout);
    let (host, region, limits) = (&*world.host, &*world.region, map.limits);
    let caller = |eid, seat| Caller::new(world.worker(Eid(eid), Seat(seat)), limits);
    let mut callers = [caller(0, 0), caller(1, 1), caller(1, 2), caller(2, 3)];
    let eid = |input: &mut Input| input.below(map.domains.count) as u32;
    let seat = |input: &mut Input| input.below(limits.max_workers) as u32;

    watch(&host.pages, map);
    let mut summary = Summary::default();
    while !input.is_empty() && !summary.is_stuck() {
        match input.byte() {
            step @ 0..=215 => summary.call(&mut callers[usize::from(step % 4)], input, host),
            216..=239 => poke::apply(&host.pages, &poke::choose(input, map, &host.pages)),
            240..=247 => host.postpone(poke::choose(input, map, &host.pages)),
            // The seat may be one that another worker has.
            step @ 248..=251 => callers[usize::from(step % 4)] = caller(eid(input), seat(input)),
            252 => region.stop(Seat(seat(input))),
            253 => {
                let health = input.pick([Health::Running, Health::Deserted, Health::Failed]);
                region.set_health(Eid(eid(input)), health).unwrap();
            }
            254 => drop(region.counters(Eid(eid(input)))),
            255 if input.one_in(4) => region.shut_down(),
            255 => {}
        }
    }
    summary
}
