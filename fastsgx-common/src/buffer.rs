//! Bytes that travel with a message.

use alloc::{sync::Arc, vec::Vec};
use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use crate::allocator::FreeList;
use crate::fuel::Fuel;
use crate::layout::{block, class_of, Blocks, BUFFER_HEADER, LINE};
use crate::region::{is_alive, Region};
use crate::sleep::{self, Awaited};
use crate::Error;

/// Where a buffer keeps its message's value. The word before it is the free-list link.
const VALUE: usize = 1;

/// The second word of a slot that carries a buffer. The length selects the pool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BufferRef {
    pub(crate) index: u32,
    pub(crate) len: u32,
}

impl BufferRef {
    pub(crate) fn to_word(self) -> u64 {
        u64::from(self.len) << 32 | u64::from(self.index)
    }

    pub(crate) fn from_word(word: u64) -> Self {
        BufferRef { index: word as u32, len: (word >> 32) as u32 }
    }
}

/// One domain's buffers of one size class.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pool {
    base: usize,
    blocks: Blocks,
    free: FreeList,
}

impl Pool {
    pub(crate) fn new(region: &Region, base: usize, class: usize) -> Self {
        let blocks = region.layout.buffers[class].offset_by(base);
        Pool {
            base,
            blocks,
            free: FreeList::new(base + block::FREE_BUFFERS + class * LINE, blocks),
        }
    }

    /// The buffers that it has in all.
    pub(crate) fn size(&self) -> usize {
        self.blocks.count as usize
    }

    /// Takes a buffer and fills it, or gives `None` if all are in use.
    pub(crate) fn store(
        &self,
        region: &Region,
        value: u64,
        bytes: &[u8],
    ) -> Result<Option<BufferRef>, Error> {
        let (memory, fuel) = (&region.memory, &mut Fuel::new());
        let index = match self.free.pop(memory, fuel)? {
            None => self.free.grow(memory, fuel)?,
            reused => reused,
        };
        Ok(index.map(|index| {
            memory.store(self.blocks.at(index) + VALUE, value, Relaxed);
            memory.write(self.blocks.at(index) + BUFFER_HEADER, bytes);
            BufferRef { index, len: bytes.len() as u32 }
        }))
    }

    pub(crate) fn free(&self, region: &Region, index: u32) {
        // Only a corrupt region makes this fail, and then the buffer is not worth keeping.
        let _ = self.free.push(&region.memory, index, &mut Fuel::new());
        if sleep::count(&region.memory, self.base, Awaited::Buffer) != 0 {
            region.sleepers(self.base, Awaited::Buffer).wake_all();
        }
    }

    pub(crate) fn is_used_up(&self, region: &Region) -> bool {
        self.free.is_empty(&region.memory)
    }
}

/// A pool of the domain's own. Each [`Buffer`] holds a reference, so the references count them.
#[derive(Debug)]
pub(crate) struct OwnPool {
    pub(crate) region: Arc<Region>,
    pub(crate) pool: Pool,
}

/// The bytes of a message, still in shared memory.
///
/// The host can change them at any moment, so two copies may differ: copy once, then parse the
/// copy. The buffer counts against its domain's quota until it is dropped.
///
/// ```
/// # use fastsgx_common::{Error, Worker};
/// fn next_key(worker: &mut Worker) -> Result<Option<[u8; 32]>, Error> {
///     let Some(buffer) = worker.recv(None, None)?.buffer else { return Ok(None) };
///     let mut key = [0; 32];
///     let len = buffer.copy_to(&mut key)?;
///     Ok((len == key.len()).then_some(key))
/// }
/// ```
pub struct Buffer {
    owner: Arc<OwnPool>,
    name: BufferRef,
}

impl Buffer {
    /// Takes over a buffer that was checked against `owner`, and reads its message's value.
    pub(crate) fn open(owner: &Arc<OwnPool>, name: BufferRef) -> (u64, Buffer) {
        let value = owner.region.memory.load(owner.pool.blocks.at(name.index) + VALUE, Relaxed);
        (value, Buffer { owner: Arc::clone(owner), name })
    }

    /// The number of bytes. It never changes, and is at most `Config::max_buffer_len`.
    pub fn len(&self) -> usize {
        self.name.len as usize
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.name.len == 0
    }

    /// Copies the bytes to the start of `destination`, and gives their number.
    ///
    /// # Errors
    ///
    /// [`Error::TooLarge`] if they do not fit, and [`Error::Forked`] in a forked child.
    pub fn copy_to(&self, destination: &mut [u8]) -> Result<usize, Error> {
        self.owner.region.check_process()?;
        let (len, limit) = (self.len(), destination.len());
        let destination = destination.get_mut(..len).ok_or(Error::TooLarge { len, limit })?;
        self.owner.region.memory.read(self.start(), destination);
        Ok(len)
    }

    /// Copies the bytes to the heap. In a forked child, where they are not ours, it copies none.
    pub fn to_vec(&self) -> Vec<u8> {
        let memory = &self.owner.region.memory;
        memory.read_vec(self.start(), if is_alive(memory) { self.len() } else { 0 })
    }

    fn start(&self) -> usize {
        self.owner.pool.blocks.at(self.name.index) + BUFFER_HEADER
    }

    pub(crate) fn class(&self) -> usize {
        class_of(self.len())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if is_alive(&self.owner.region.memory) {
            self.owner.pool.free(&self.owner.region, self.name.index);
        }
    }
}

/// Leaves out the bytes.
impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len()).finish_non_exhaustive()
    }
}
