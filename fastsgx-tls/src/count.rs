//! Counting things that end when they are dropped.

use std::sync::Arc;

/// The number of its [`Counted`]s that are alive. Its clones share that number.
#[derive(Clone, Debug, Default)]
pub(crate) struct Count(Arc<Counted>);

/// Is counted until it is dropped.
#[derive(Debug, Default)]
pub(crate) struct Counted(Arc<()>);

impl Count {
    pub(crate) fn get(&self) -> usize {
        Arc::strong_count(&self.0 .0) - 1
    }

    pub(crate) fn add(&self) -> Counted {
        Counted(Arc::clone(&self.0 .0))
    }
}
