//! Signal handlers that leave a wait by `longjmp`.
//!
//! A jump out of a request would leave its worker locked and its token with nobody. So no handler runs
//! while a wait asks the server, and one that jumps just afterwards gives the token back.
//!
//! Blocking signals takes longer than a request to a server that is awake. So a wait first tries without.
//! A jump out of that try has the server undo it, and the process then makes no more such tries.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastsgx_semaphore::internal::Undisturbed;
use fastsgx_semaphore::Handle;

use crate::failure::{errno, report};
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

/// Runs `run`. If a signal handler jumps out of it, `on_jump` runs first.
#[inline]
fn guarded<T, F: Fn()>(run: impl FnOnce() -> T, on_jump: F) -> T {
    extern "C" fn call<F: Fn()>(on_jump: *mut c_void) {
        // SAFETY: the frame of `guarded` lives until the jump is over.
        unsafe { (*on_jump.cast::<F>())() };
    }
    let mut cleanup = Cleanup::uninit();
    // SAFETY: both pointers are valid until the buffer is popped or jumped over.
    unsafe {
        _pthread_cleanup_push(&mut cleanup, call::<F>, (&raw const on_jump).cast_mut().cast())
    };
    let result = run();
    // SAFETY: it is the last one that this thread has pushed.
    unsafe { _pthread_cleanup_pop(&mut cleanup, 0) };
    result
}

/// Returns whether there was a token, if the server says so at once.
#[inline]
pub(crate) fn take_at_once(handle: Handle) -> Option<bool> {
    static TRIES: AtomicU64 = AtomicU64::new(0);
    let serial = NonZeroU64::MIN.saturating_add(TRIES.fetch_add(1, Relaxed));
    let undo = || {
        let _undisturbed = Undisturbed::begin();
        report("longjmp", || link::ask(|client| client.undo_take(handle, serial)));
    };
    let before = errno().get();
    let found = guarded(|| link::if_connected(|client| client.take_at_once(handle, serial))?, undo);
    errno().set(before);
    found
}

/// Lets signal handlers run again, in a thread that has just taken a token of this semaphore.
pub(crate) fn unblock_holding(blocked: Undisturbed, handle: Handle) {
    let give_back = || _ = report("longjmp", || link::ask(|client| client.post_eagerly(handle)));
    guarded(|| drop(blocked), give_back);
}
