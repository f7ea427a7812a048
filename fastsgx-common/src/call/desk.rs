//! Who has which cell. A domain keeps this in its own memory, so the host cannot give two calls one.

use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Cell;
use crate::stock::Stock;
use crate::sync::AtomicUsize;
use crate::tuning::SPARE_CELLS;
use crate::Error;

const BITS: usize = usize::BITS as usize;

/// A bit for each cell of a domain, which is set while it is taken.
#[derive(Debug)]
pub(crate) struct CellMap {
    taken: Vec<AtomicUsize>,
    /// Where a search starts. Low cells go first, so memory stays flat.
    hint: AtomicUsize,
}

impl CellMap {
    pub(crate) fn new(cells: u32) -> Result<Self, Error> {
        let (mut taken, len) = (Vec::new(), (cells as usize).div_ceil(BITS));
        taken.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
        taken.resize_with(len, AtomicUsize::default);
        Ok(CellMap { taken, hint: AtomicUsize::new(0) })
    }

    /// Takes the first free cell of which `accept` makes something.
    fn take<T>(&self, accept: impl Fn(u32) -> Option<T>) -> Option<T> {
        let hint = self.hint.load(Relaxed);
        for word in (hint..self.taken.len()).chain(0..hint) {
            let mut free = !self.taken[word].load(Relaxed);
            while free != 0 {
                let bit = free.trailing_zeros();
                free &= free - 1;
                // Acquire: pairs with `free`, which follows the last owner's reads of the cell.
                if self.taken[word].fetch_or(1 << bit, Acquire) & 1 << bit != 0 {
                    continue;
                }
                let index = (word * BITS) as u32 + bit;
                if let Some(accepted) = accept(index) {
                    self.hint.store(word, Relaxed);
                    return Some(accepted);
                }
                self.free(index);
            }
        }
        None
    }

    fn free(&self, index: u32) {
        let (word, bit) = (index as usize / BITS, index as usize % BITS);
        // Release: pairs with `take`.
        self.taken[word].fetch_and(!(1 << bit), Release);
        self.hint.fetch_min(word, Relaxed);
    }
}

/// A worker's reference to its domain's stock. Each of its calls and requests holds one, so the
/// references count them.
pub(crate) type Claim = Arc<Arc<Stock>>;

/// A cell that is taken, until this is dropped.
#[derive(Debug)]
pub(crate) struct OwnCell {
    pub(super) claim: Claim,
    pub(super) index: u32,
    pub(super) cell: Cell,
}

impl Drop for OwnCell {
    fn drop(&mut self) {
        self.claim.cells.free(self.index);
    }
}

/// What one worker keeps from call to call, so that the next needs no atomic operation of its own.
#[derive(Debug)]
pub(crate) struct Desk {
    claim: Claim,
    spare_claim: Option<Claim>,
    spare_cells: Vec<OwnCell>,
}

impl Desk {
    pub(crate) fn new(stock: &Arc<Stock>) -> Result<Self, Error> {
        let mut spare_cells = Vec::new();
        spare_cells.try_reserve_exact(SPARE_CELLS).map_err(|_| Error::OutOfMemory)?;
        Ok(Desk { claim: Arc::new(Arc::clone(stock)), spare_claim: None, spare_cells })
    }

    #[inline(always)]
    pub(crate) fn stock(&self) -> &Stock {
        &self.claim
    }

    /// Whether every call that this worker started and every request that it took has ended.
    pub(crate) fn is_clear(&self) -> bool {
        let spares = self.spare_cells.len() + usize::from(self.spare_claim.is_some());
        Arc::strong_count(&self.claim) == 1 + spares
    }

    /// Gives [`Error::OtherDomain`] unless `claim` is of this worker's domain.
    #[inline(always)]
    pub(super) fn check(&self, claim: &Claim) -> Result<(), Error> {
        Arc::<Stock>::ptr_eq(&self.claim, claim).then_some(()).ok_or(Error::OtherDomain)
    }

    #[inline(always)]
    pub(super) fn claim(&mut self) -> Claim {
        self.spare_claim.take().unwrap_or_else(|| Arc::clone(&self.claim))
    }

    #[inline(always)]
    pub(super) fn keep_claim(&mut self, claim: Claim) {
        if Arc::ptr_eq(&self.claim, &claim) {
            self.spare_claim = Some(claim);
        }
    }

    #[inline(always)]
    pub(super) fn cell(&mut self) -> Result<OwnCell, Error> {
        self.spare_cells.pop().map_or_else(|| self.new_cell(), Ok)
    }

    #[cold]
    fn new_cell(&self) -> Result<OwnCell, Error> {
        let region = &*self.stock().region;
        region.check_process()?;
        let cells = region.layout.cells.offset_by(region.base);
        let own = |index| {
            let cell =
                (index < cells.count).then(|| Cell::idle(&region.memory, cells.at(index)))??;
            Some(OwnCell { claim: Arc::clone(&self.claim), index, cell })
        };
        self.stock().cells.take(own).ok_or(Error::TooManyCalls { limit: cells.count as usize })
    }

    #[inline(always)]
    pub(super) fn keep_cell(&mut self, own: OwnCell) {
        if self.spare_cells.len() < SPARE_CELLS && Arc::ptr_eq(&self.claim, &own.claim) {
            self.spare_cells.push(own);
        }
    }
}
