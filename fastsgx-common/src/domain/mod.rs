//! What the workers of one domain share, in that domain's own memory.

mod backlog;
mod buffer;
mod message;
mod pools;

use alloc::{sync::Arc, vec::Vec};
use core::any::Any;
use core::fmt;
use core::ops::DerefMut;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

pub(crate) use backlog::{Backlog, Entry, Lists, Round, Store};
pub use buffer::Buffer;
pub use message::Message;
pub(crate) use pools::{is_void, BufferName, Pools};

use crate::layout::MAX_STARTUP_LEN;
use crate::region::Region;
use crate::sync::{AtomicBool, AtomicUsize, Lock};
use crate::types::{Error, Invariant};

/// Keeps a value that is often read away from its neighbours' writes.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

/// Holds the domain's one shared value of the type `T`, once that is made.
type Shared<T> = Lock<Option<Arc<T>>>;

/// Names the state that the layers above the core keep in a domain and in a worker. `assembly`
/// implements it for [`Layers`], so the core holds that state without knowing its types.
pub(crate) trait LayerTypes {
    type DomainState;
    type WorkerState;
}

pub(crate) enum Layers {}
pub(crate) type DomainState = <Layers as LayerTypes>::DomainState;
pub(crate) type WorkerState = <Layers as LayerTypes>::WorkerState;

/// One domain: the host, a client, or one instance of an enclave.
pub struct Domain {
    pub(crate) region: Arc<Region>,
    pub(crate) startup_bytes: Vec<u8>,
    /// The number of its workers.
    pub(crate) workers: AtomicUsize,
    /// The number of those that have asked for a plain message.
    pub(crate) readers: AtomicUsize,
    pub(crate) pools: Arc<Pools>,
    pub(crate) layer_state: DomainState,
    /// Whether a receive must look at the backlog. It is set before an entry goes there.
    has_backlog: Padded<AtomicBool>,
    backlog: Padded<Lock<Backlog>>,
    shared: Lock<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Domain {
    pub(crate) fn with_layers(pools: Arc<Pools>, layer_state: DomainState) -> Result<Self, Error> {
        let region = Arc::clone(&pools.region);
        let at = region.base + region.own().startup;
        let len @ 0..=MAX_STARTUP_LEN = region.memory.load(at, Relaxed) as usize else {
            return Err(Invariant::Layout.into());
        };
        Ok(Domain {
            startup_bytes: region.memory.read_vec(at + 1, len),
            workers: AtomicUsize::new(0),
            readers: AtomicUsize::new(0),
            pools,
            layer_state,
            has_backlog: Padded::default(),
            backlog: Padded::default(),
            shared: Lock::default(),
            region,
        })
    }

    /// Ends the domain's use of the region, before a restart gives its block to another instance. A
    /// native enclave's buffers and calls can outlive it.
    pub fn detach(&self) {
        self.region.is_detached.store(true, SeqCst);
    }

    /// Counts an exit from the enclave that does not go through the platform.
    pub fn count_exit(&self) {
        self.region.exit();
    }

    pub(crate) fn lock<'a, T>(&self, lock: &'a Lock<T>) -> impl DerefMut<Target = T> + 'a {
        lock.lock(|| self.region.exit().yield_now())
    }

    /// Locks the backlog. Whoever changes it calls `publish_backlog` before unlocking.
    pub(crate) fn backlog(&self) -> impl DerefMut<Target = Backlog> + '_ {
        self.lock(&self.backlog.0)
    }

    /// A receiver asks this after it has read the head. If it returns `false`, nothing that came
    /// before that head waits in the backlog.
    #[inline(always)]
    pub(crate) fn has_backlog(&self) -> bool {
        // SeqCst: pairs with `set_has_backlog`, which comes before the head moves.
        self.has_backlog.0.load(SeqCst)
    }

    /// Only the holder of the backlog's lock may call this.
    pub(crate) fn set_has_backlog(&self, value: bool) {
        if self.has_backlog() != value {
            // SeqCst: pairs with `has_backlog`.
            self.has_backlog.0.store(value, SeqCst);
        }
    }

    pub(crate) fn publish_backlog(&self, backlog: &Backlog) {
        self.set_has_backlog(!backlog.is_idle());
    }

    /// Runs `take` on the backlog, to remove an entry. The caller gives back that entry's quota.
    #[inline(always)]
    pub(crate) fn take_from_backlog<T>(&self, take: impl FnOnce(&mut Backlog) -> T) -> T {
        let mut backlog = self.backlog();
        let taken = take(&mut backlog);
        self.publish_backlog(&backlog);
        taken
    }

    /// Returns whether the backlog keeps senders out. It does if it fills the queue's quota, or if
    /// it has buffers of a size class that is used up and that a sender has asked for.
    pub(crate) fn is_clogged(&self, backlog: &Backlog) -> bool {
        backlog.len() >= self.region.own().limits.queue_capacity
            || self.pools.any_used_up(|class| backlog.holds_buffer_of(class))
    }

    /// Returns the domain's one `T`. Each type has its own lock, so `init` may ask for another type.
    pub(crate) fn shared<T: Send + Sync + 'static>(&self, init: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.lock(&self.shared);
        let found = all.iter().find_map(|shared| Arc::clone(shared).downcast::<Shared<T>>().ok());
        let shared = found.unwrap_or_else(|| {
            let shared = Arc::new(Shared::<T>::default());
            all.push(shared.clone());
            shared
        });
        drop(all);
        let mut value = self.lock(&shared);
        Arc::clone(value.get_or_insert_with(|| Arc::new(init())))
    }
}

impl fmt::Debug for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Domain").field("eid", &self.region.eid).finish_non_exhaustive()
    }
}
