//! The paper's maps, in one enclave and in two.

use std::fmt;

use bench_support::figures::Figure;
use bench_support::rounds::{alternate, Contender, Plan};
use bench_support::tuning::{winner, Setting};
use maps_driver::{Failure, Layout, Mix, Operation, Puts, Remote, Site, Store, Workload};
use maps_enclave::maps::Capacity;
use maps_enclave::Structure;

use crate::intel::{Crossing, IntelMap};
use crate::player::{Counted, Counts, Job, Placement, Player, Tally};
use crate::report::{print_idle_load, ratio, ratio_cell, served, ECALL, SWITCHLESS};
use crate::Bench;

/// The size of the maps in which settings are tried.
const HEAT_KEYS: usize = 200;

/// How many gets FastSGX has in flight, first as a call allows and then as messages do.
const WINDOWS: [usize; 2] = [1, 16];

/// How a map is spread, and what is asked of it.
struct Case {
    name: &'static str,
    /// The ways that FastSGX may take. Intel's calls take the first.
    layouts: &'static [Spread],
    /// As in the paper.
    keys: usize,
    placements: &'static [Placement],
}

#[derive(Clone, Copy)]
struct Spread(&'static str, fn(Structure) -> Layout);

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

pub fn one_enclave(bench: &Bench) -> Vec<Figure> {
    let case = Case {
        name: "one enclave",
        layouts: &[Spread("one worker", Layout::OneEnclave)],
        keys: 100_000,
        placements: &[Placement::Pinned],
    };
    case.run(bench)
}

pub fn two_enclaves(bench: &Bench) -> Vec<Figure> {
    let case = Case {
        name: "two enclaves",
        layouts: &[
            Spread("a worker in each", Layout::TwoEnclaves),
            Spread("the host visits the values", Layout::TwoEnclavesOneVisited),
        ],
        keys: 20_000,
        placements: &[Placement::Apart, Placement::Free],
    };
    case.run(bench)
}

impl Counted for Remote {
    fn counts(&self) -> Counts {
        Counts { exits: self.exits().expect("counters"), ..Counts::default() }
    }
}

/// A map that runs a batch of operations in its fastest way.
trait Batched: Store + Counted {
    fn run_all(&mut self, batch: &[Operation], _window: usize) -> Result<(), Failure>
    where
        Self: Sized,
    {
        batch.iter().try_for_each(|operation| operation.run(self))
    }
}

/// A call blocks, so it has no window.
impl Batched for IntelMap {}

impl Batched for Remote {
    fn run_all(&mut self, batch: &[Operation], window: usize) -> Result<(), Failure> {
        Operation::run_all(batch, self, window)
    }
}

/// A full map, and the workload that knows its contents.
struct Loaded<S> {
    store: S,
    workload: Workload,
    mix: Mix,
    window: usize,
}

impl<S: Counted> Counted for Loaded<S> {
    fn counts(&self) -> Counts {
        self.store.counts()
    }
}

impl<S: Batched> Job for Loaded<S> {
    type Batch = Vec<Operation>;

    fn plan(&mut self, count: u64) -> Vec<Operation> {
        self.workload.plan(self.mix, count as usize)
    }

    fn run(&mut self, batch: &Vec<Operation>) {
        self.store.run_all(batch, self.window).expect("a map failed");
        self.store.settle().expect("a map lost puts");
    }
}

impl<S: Batched> Player<Loaded<S>> {
    /// Readies it for the rounds of one mix.
    fn at(&mut self, (window, mix): (usize, Mix)) -> &mut dyn Contender {
        (self.job.window, self.job.mix) = (window, mix);
        self.tally.take();
        self
    }

    /// Reads the whole map back, which checks the puts that no get followed.
    fn verify(&mut self) {
        self.job.workload.verify(&mut self.job.store).expect("a map ended up wrong");
        self.await_rest();
    }
}

fn capacity(keys: usize) -> Capacity {
    Capacity::new(keys).expect("the paper's maps are within the enclave's limit")
}

/// Fills a map of `keys` keys, with the option and the placement that are fastest on small maps.
fn enter<O: Copy + ToString, S: Batched + 'static>(
    bench: &Bench,
    (name, options, placements): (&str, &[O], &[Placement]),
    keys: usize,
    start: impl Fn(O, Capacity) -> S,
) -> Player<Loaded<S>> {
    let player = |(option, placement), keys| {
        let start = || start(option, capacity(keys));
        Player::new(bench, placement, Tally::default(), start).then(|mut store| {
            let workload = Workload::load(&mut store, capacity(keys)).expect("a map failed");
            Loaded { store, workload, mix: Mix::EVEN, window: 1 }
        })
    };
    let heats = Plan { copies: 1, ..bench.plan };
    let choices = options.iter().flat_map(|&one| placements.iter().map(move |&at| (one, at)));
    let (choice, Setting { label, .. }) = winner(
        &heats,
        choices.map(|choice| {
            let label = format!("{}, {}", choice.0.to_string(), choice.1);
            (choice, Setting::new(&heats, label, || player(choice, keys.min(HEAT_KEYS))))
        }),
    );
    println!("  {name:<18}{label}");
    player(choice, keys)
}

impl Case {
    fn run(&self, bench: &Bench) -> Vec<Figure> {
        let maps = [("Hashmap", Structure::Hashmap), ("Treemap", Structure::Treemap)];
        maps.into_iter().flat_map(|(map, structure)| self.compare(bench, map, structure)).collect()
    }

    fn compare(&self, bench: &Bench, map: &str, structure: Structure) -> Vec<Figure> {
        let (kit, layout) = (&bench.kit, self.layouts[0].1(structure));
        let keys = if bench.quick { 50 } else { self.keys };
        println!("\n{map}, {}, {keys} keys ({})", self.name, kit.mode);
        let site = Site::Signed { image: kit.image("maps-enclave"), mode: kit.mode };
        let remote = |Spread(_, layout), keys| {
            Remote::start_at(&site, layout(structure), keys, Puts::DoNotWait).expect("start")
        };
        let intel = |crossing, keys| IntelMap::start(kit, crossing, layout, keys);
        let mut fastsgx = enter(bench, ("FastSGX", self.layouts, self.placements), keys, remote);
        let (enclaves, placements) = (layout.roles().len(), self.placements);
        let reliable = Crossing::switchless(bench, enclaves);
        let mut entries = vec![
            (ECALL, &Crossing::ECALLS[..], &[Placement::Pinned][..]),
            (SWITCHLESS, &reliable, placements),
        ];
        if enclaves >= bench.allowed.len() {
            entries.push(("hasty switchless", &Crossing::HASTY, placements));
        }
        let mut rivals = Vec::from_iter(
            entries.into_iter().map(|entry| (entry.0, enter(bench, entry, keys, intel))),
        );

        println!("  {:<9}{:<18}{:>9}  over FastSGX", "get/put", "", "ns an op");
        let works = WINDOWS.into_iter().flat_map(|window| Mix::ALL.map(|mix| (window, mix)));
        let works = works.filter(|&(window, mix)| window == 1 || mix != Mix::PUTS);
        let figures = Vec::from_iter(works.map(|work @ (window, mix)| {
            let mut contenders = vec![fastsgx.at(work)];
            contenders.extend(rivals.iter_mut().map(|(_, rival)| rival.at(work)));
            let name = format!("FastSGX, {window} open");
            let all = alternate(&bench.plan, &mut contenders);
            let (ours, theirs) = (&all[0], rivals.iter().zip(&all[1..]));

            let exits = fastsgx.tally.get().exits;
            println!("  {mix:<9}{:<18}{:>9.0}  {:<24}{exits} exits", name, ours.nanos(), "");
            for ((name, rival), series) in theirs.clone() {
                let (over, served) = (ratio_cell(series, ours), served(name, rival.tally.get()));
                println!("  {:<9}{name:<18}{:>9.0}  {over:<24}{served}", "", series.nanos());
            }
            let leads = theirs.map(|((name, _), series)| (ratio(series, ours), name));
            let (lead, rival) = leads.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are rivals");
            let what = format!("{map}, {}, {mix}, {window} open", self.name);
            Figure::ratio(format!("{what}: speed over Intel's best ({rival})"), lead)
        }));
        print_idle_load(bench);
        fastsgx.verify();
        rivals.iter_mut().for_each(|(_, rival)| rival.verify());
        fastsgx.job.store.finish().expect("a worker failed");
        figures
    }
}
