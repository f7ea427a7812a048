//! loom models of the queue, the allocator, the backlog and sleeping. Sleeps never time out here,
//! so a lost wake-up is a deadlock. `.ci/mutants.sh` shows that the models can fail.

include!("../shared/runtime.rs");

mod models {
    mod allocator;
    mod backlog;
    mod queue;
    mod sleep;
}
mod explore;
mod sync;
mod words;
