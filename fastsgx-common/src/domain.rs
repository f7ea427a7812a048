//! What the workers of one domain share, in that domain's own memory.

use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::any::Any;
use core::fmt;
use core::ops::DerefMut;
use core::sync::atomic::Ordering::SeqCst;

use crate::allocator::Pool;
use crate::backlog::Backlog;
use crate::buffer::{BufferRef, OwnPool};
use crate::layout::class_of;
use crate::memory::speculation_barrier;
use crate::queue::{Kind, Slot};
use crate::region::{Region, Seat};
use crate::sync::{AtomicBool, AtomicUsize, Lock};
use crate::{Buffer, Error, Invariant, Message, Worker};

/// Keeps a value that is often read away from its neighbours' writes.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

/// The place of one type's shared state.
type Cell<T> = Lock<Option<Arc<T>>>;

/// One domain: the host, or one instance of an enclave.
pub struct Domain {
    pub(crate) region: Arc<Region>,
    pub(crate) startup_bytes: Vec<u8>,
    /// Its live workers.
    pub(crate) workers: AtomicUsize,
    pools: Box<[Arc<OwnPool>]>,
    /// Set before a message enters the backlog, and cleared when the last has left.
    has_backlog: Padded<AtomicBool>,
    backlog: Padded<Lock<Backlog>>,
    cells: Lock<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Domain {
    /// A domain with no workers yet.
    pub fn new(region: Arc<Region>) -> Result<Arc<Self>, Error> {
        let pool = |class| {
            Arc::new(OwnPool {
                region: Arc::clone(&region),
                pool: Pool::new(&region.layout, region.base, class),
            })
        };
        Ok(Arc::new(Domain {
            startup_bytes: region.read_startup()?,
            workers: AtomicUsize::new(0),
            pools: (0..=class_of(region.layout.limits.max_buffer_len)).map(pool).collect(),
            has_backlog: Padded::default(),
            backlog: Padded::default(),
            cells: Lock::default(),
            region,
        }))
    }

    /// A worker in a seat that the host has prepared. It keeps `lease` until it has left the seat.
    pub fn worker(
        self: &Arc<Self>,
        seat: Seat,
        lease: Box<dyn Any + Send + Sync>,
    ) -> Result<Worker, Error> {
        if seat.0 as usize >= self.region.layout.limits.max_workers {
            return Err(Invariant::Layout.into());
        }
        Worker::new(Arc::clone(self), seat, lease)
    }

    pub(crate) fn lock<'a, T>(&self, lock: &'a Lock<T>) -> impl DerefMut<Target = T> + 'a {
        lock.lock(|| self.region.exit().yield_now())
    }

    pub(crate) fn backlog(&self) -> impl DerefMut<Target = Backlog> + '_ {
        self.lock(&self.backlog.0)
    }

    /// A receiver reads this after the head. If it is `false`, nothing before that head waits.
    #[inline(always)]
    pub(crate) fn has_backlog(&self) -> bool {
        // SeqCst: pairs with `set_has_backlog`, which comes before the head moves.
        self.has_backlog.0.load(SeqCst)
    }

    /// Only the holder of the backlog's lock calls this.
    pub(crate) fn set_has_backlog(&self, value: bool) {
        if self.has_backlog() != value {
            // SeqCst: pairs with `has_backlog`.
            self.has_backlog.0.store(value, SeqCst);
        }
    }

    /// Whether passed-over messages keep senders out: they fill the queue's quota, or they and the
    /// buffers that this domain still holds use up a size class that a sender has asked for.
    pub(crate) fn is_clogged(&self, backlog: &Backlog) -> bool {
        let used_up = |(class, own): (usize, &Arc<OwnPool>)| {
            backlog.holds_buffer_of(class)
                && Arc::strong_count(own) > own.pool.size()
                && own.pool.has_refused(&self.region.memory)
        };
        backlog.len() >= self.region.layout.limits.queue_capacity
            || self.pools.iter().enumerate().any(used_up)
    }

    /// Checks a slot that this domain has taken from its queue, and makes it a message.
    pub(crate) fn open(&self, slot: Slot) -> Result<Message, Error> {
        let (from, mid) = (slot.header.sender(), slot.header.mid());
        if self.region.block(from).is_err() {
            return Err(Invariant::Header.into());
        }
        if slot.header.word_sender() == from {
            return Ok(Message { from, mid, value: slot.word, buffer: None });
        }
        if !slot.header.is(Kind::Buffer) {
            return Err(Invariant::Header.into());
        }
        let name = BufferRef::from_word(slot.word);
        let len = name.len as usize;
        if len > self.region.layout.limits.max_buffer_len {
            return Err(Invariant::Buffer.into());
        }
        speculation_barrier();
        let own = &self.pools[class_of(len)];
        if name.index as usize >= own.pool.size() {
            return Err(Invariant::Buffer.into());
        }
        let (value, buffer) = Buffer::open(own, name);
        Ok(Message { from, mid, value, buffer: Some(buffer) })
    }

    /// The domain's one `T`. Each type has its own lock, so `init` may ask for another type.
    pub(crate) fn shared<T: Send + Sync + 'static>(&self, init: impl FnOnce() -> T) -> Arc<T> {
        let cell = {
            let mut cells = self.lock(&self.cells);
            cells
                .iter()
                .find_map(|cell| Arc::clone(cell).downcast::<Cell<T>>().ok())
                .unwrap_or_else(|| {
                    let cell = Arc::new(Cell::<T>::default());
                    cells.push(cell.clone());
                    cell
                })
        };
        let mut value = self.lock(&cell);
        Arc::clone(value.get_or_insert_with(|| Arc::new(init())))
    }
}

impl fmt::Debug for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Domain").field("eid", &self.region.eid).finish_non_exhaustive()
    }
}
