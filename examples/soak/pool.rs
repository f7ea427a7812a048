//! Keeps the runtime at its limit of workers, while workers return or are stopped.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{mpsc, Arc, Mutex};
use std::thread;

use fastsgx_untrusted::{Eid, Enclave, Error, HostError, Runtime, Worker, WorkerHandle};

use crate::fault::{Fault, Kind};
use crate::ledger::lock;
use crate::pump::Pump;
use crate::random::generator;
use crate::receive::Receiver;
use crate::run::Name;
use crate::send::{Actor, MOMENT};
use crate::world::World;

/// The pump and the watchdog have a worker each.
const OTHER_WORKERS: usize = 2;
const PUMP: Name = Name(0);

/// A position that one worker after another fills. Positions are dealt to the domains in turn, and
/// the first of each domain belongs to its sweeper.
#[derive(Clone, Copy)]
struct Position(usize);

/// The start routine of every worker.
struct Routine {
    world: Arc<World>,
    orders: Mutex<mpsc::Receiver<(Position, Name)>>,
    vacated: mpsc::Sender<Position>,
}

impl Routine {
    fn run(&self, worker: &mut Worker) -> Result<(), Error> {
        let (position, name) = lock(&self.orders).recv().map_err(|_| Error::Stopped)?;
        let is_sweeper = position.0 < self.world.options.scale.domains();
        self.world.note(Receiver::new(Actor::new(&self.world, worker, name), is_sweeper).live());
        self.vacated.send(position).map_err(|_| Error::Stopped)
    }
}

pub struct ThreadPool {
    pub runtime: Runtime,
    routine: Arc<Routine>,
    /// It has no buffer, so an order goes to the worker that was just started.
    orders: mpsc::SyncSender<(Position, Name)>,
    vacated: mpsc::Receiver<Position>,
}

impl ThreadPool {
    /// Makes the runtime, and returns the first host worker with it.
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
        let config = world.options.scale.config().shutdown_timeout(world.options.timeout);
        let (runtime, worker) = config.initialize(vec![enclave; world.options.scale.enclaves])?;
        Ok((ThreadPool { runtime, routine, orders, vacated }, worker))
    }

    /// Runs the whole soak, with `pump` as the pump's worker, and shuts the runtime down.
    pub fn work(self, mut pump: Worker) -> Result<(), Fault> {
        let world = Arc::clone(&self.routine.world);
        let positions = world.options.scale.workers - OTHER_WORKERS;
        let mut handles = (0..positions)
            .map(|position| self.fill(Position(position)))
            .collect::<Result<Vec<_>, _>>()?;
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
        let mut rng = generator(world.options.seed, u64::MAX);
        while !world.is_over() {
            let Ok(position) = self.vacated.recv_timeout(10 * MOMENT) else { continue };
            handles.remove(position.0).join()?;
            handles.insert(position.0, self.fill(position)?);
            if rng.bool() {
                handles[rng.usize(..handles.len())].stop();
            }
        }
        Ok(())
    }

    fn fill(&self, position: Position) -> Result<WorkerHandle, HostError> {
        let routine = Arc::clone(&self.routine);
        let handle = match Eid((position.0 % routine.world.options.scale.domains()) as u32) {
            Eid::HOST => self.runtime.spawn_host_worker(move |worker| routine.run(worker)),
            enclave => self.runtime.new_worker(enclave),
        }?;
        let name = Name(1 + self.routine.world.tally.workers_started.fetch_add(1, Relaxed));
        self.orders.send((position, name)).expect("the routine keeps the other end");
        Ok(handle)
    }
}
