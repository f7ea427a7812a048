//! Black-box tests of sealing, sealed storage and reports.

mod folder;
mod format;
mod hostile;
mod model;
mod reports;
mod stage;
mod storage;
mod upgrades;

use hostile_harness::heap;

#[global_allocator]
static ALLOCATOR: heap::Watched = heap::Watched;
