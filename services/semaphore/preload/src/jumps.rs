//! Signal handlers that leave a wait by `longjmp`.
//!
//! A jump out of a request would leave its worker locked and its token with nobody. So no handler runs
//! while a wait asks the server, and one that jumps just afterwards gives the token back.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use fastsgx_semaphore::internal::Undisturbed;
use fastsgx_semaphore::Handle;

use crate::failure::report;
use crate::link;

/// glibc's `_pthread_cleanup_buffer`. Its `longjmp` runs the routine of each one that it jumps over.
type Cleanup = MaybeUninit<[usize; 4]>;

extern "C" {
    fn _pthread_cleanup_push(
        cleanup: *mut Cleanup,
        routine: extern "C" fn(*mut c_void),
        argument: *mut c_void,
    );
    fn _pthread_cleanup_pop(cleanup: *mut Cleanup, is_run: c_int);
}

extern "C" fn give_back(handle: *mut c_void) {
    // SAFETY: the frame of `unblock_holding` lives until the jump is over.
    let handle = unsafe { *handle.cast::<Handle>() };
    report("longjmp", || link::ask(|client| client.post_eagerly(handle)));
}

/// Lets signal handlers run again, in a thread that has just taken a token of this semaphore.
pub(crate) fn unblock_holding(blocked: Undisturbed, mut handle: Handle) {
    let mut cleanup = Cleanup::uninit();
    // SAFETY: both pointers are valid until the buffer is popped or jumped over.
    unsafe { _pthread_cleanup_push(&mut cleanup, give_back, (&raw mut handle).cast()) };
    drop(blocked);
    // SAFETY: it is the last one that this thread has pushed.
    unsafe { _pthread_cleanup_pop(&mut cleanup, 0) };
}
