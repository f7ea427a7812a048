//! Keeps every seat of the runtime filled, while workers return or are stopped.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{mpsc, Arc, Mutex};
use std::thread;

use fastsgx_untrusted::{Eid, Enclave, Error, HostError, Runtime, Worker, WorkerHandle};

use crate::dice::Dice;
use crate::fault::{Fault, Kind};
use crate::ledger::lock;
use crate::pump::Pump;
use crate::receive::Receiver;
use crate::run::Name;
use crate::send::{Actor, MOMENT};
use crate::world::World;

/// The pump and the watchdog have a worker each.
const OTHER_WORKERS: usize = 2;
const PUMP: Name = Name(0);

/// A place for one worker after another. The posts go round the domains, and each domain's first
/// is its sweeper's.
#[derive(Clone, Copy)]
struct Post(usize);

/// The start routine of every worker.
struct Routine {
    world: Arc<World>,
    orders: Mutex<mpsc::Receiver<(Post, Name)>>,
    vacated: mpsc::Sender<Post>,
}

impl Routine {
    fn run(&self, worker: &mut Worker) -> Result<(), Error> {
        let (post, name) = lock(&self.orders).recv().map_err(|_| Error::Stopped)?;
        let is_sweeper = post.0 < self.world.options.scale.domains();
        self.world.note(Receiver::new(Actor::new(&self.world, worker, name), is_sweeper).live());
        self.vacated.send(post).map_err(|_| Error::Stopped)
    }
}

pub struct Crew {
    pub runtime: Runtime,
    routine: Arc<Routine>,
    /// It has no buffer, so an order goes to the worker that was just started.
    orders: mpsc::SyncSender<(Post, Name)>,
    vacated: mpsc::Receiver<Post>,
}

impl Crew {
    /// Makes the runtime, and gives the first host worker with it.
    pub fn new(world: &Arc<World>) -> Result<(Self, Worker), HostError> {
        let (orders, incoming) = mpsc::sync_channel(0);
        let (outgoing, vacated) = mpsc::channel();
        let routine = Arc::new(Routine {
            world: Arc::clone(world),
            orders: Mutex::new(incoming),
            vacated: outgoing,
        });
        let shared = Arc::clone(&routine);
        let enclave = Enclave::native(move |worker| shared.run(worker));
        let config = world.options.scale.config().shutdown_timeout(world.options.patience);
        let (runtime, worker) = config.initialize(vec![enclave; world.options.scale.enclaves])?;
        Ok((Crew { runtime, routine, orders, vacated }, worker))
    }

    /// Runs the whole soak, with `pump` as the pump's worker, and shuts the runtime down.
    pub fn work(self, mut pump: Worker) -> Result<(), Fault> {
        let world = Arc::clone(&self.routine.world);
        let posts = world.options.scale.workers - OTHER_WORKERS;
        let mut handles =
            (0..posts).map(|post| self.fill(Post(post))).collect::<Result<Vec<_>, _>>()?;
        if !matches!(self.runtime.host_worker(), Err(HostError::TooManyWorkers { .. })) {
            return Err(Kind::Reach.fault("the runtime has room for another worker"));
        }
        thread::scope(|scope| {
            let pump = Pump(Actor::new(&world, &mut pump, PUMP));
            scope.spawn(|| world.note(pump.work().map_err(Fault::from)));
            world.note(self.replace_workers(&mut handles));
        });
        let unreceived = self.runtime.shutdown()?.unreceived;
        handles.into_iter().try_for_each(WorkerHandle::join)?;
        match unreceived {
            0 => Ok(()),
            _ => Err(Kind::Count.fault(format!("{unreceived} messages were left at shutdown"))),
        }
    }

    fn replace_workers(&self, handles: &mut Vec<WorkerHandle>) -> Result<(), Fault> {
        let world = &self.routine.world;
        let mut dice = Dice::new(world.options.seed, u64::MAX);
        while !world.is_over() {
            let Ok(post) = self.vacated.recv_timeout(10 * MOMENT) else { continue };
            handles.remove(post.0).join()?;
            handles.insert(post.0, self.fill(post)?);
            if dice.one_in(2) {
                handles[dice.below(handles.len())].stop();
            }
        }
        Ok(())
    }

    fn fill(&self, post: Post) -> Result<WorkerHandle, HostError> {
        let routine = Arc::clone(&self.routine);
        let handle = match Eid((post.0 % routine.world.options.scale.domains()) as u32) {
            Eid::HOST => self.runtime.spawn_host_worker(move |worker| routine.run(worker)),
            enclave => self.runtime.new_worker(enclave),
        }?;
        let name = Name(1 + self.routine.world.tally.workers_started.fetch_add(1, Relaxed));
        self.orders.send((post, name)).expect("the routine keeps the other end");
        Ok(handle)
    }
}
