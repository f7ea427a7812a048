//! Signal handlers that do not return, because they leave by `longjmp` or their thread is cancelled.
//!
//! A thread can unwind from any instruction only of a function that owns nothing, so all here is `Copy`.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

/// glibc's `_pthread_cleanup_buffer`. Its `longjmp` runs the routine of each one that it jumps over.
type Cleanup = MaybeUninit<[usize; 4]>;

extern "C-unwind" {
    fn _pthread_cleanup_push(
        cleanup: *mut Cleanup,
        routine: extern "C-unwind" fn(*mut c_void),
        argument: *mut c_void,
    );
    fn _pthread_cleanup_pop(cleanup: *mut Cleanup, is_run: c_int);
}

/// Runs `run`. If a signal handler jumps out of it, `on_jump` runs first.
#[inline]
pub(crate) fn with_cleanup<T: Copy, F: Fn() + Copy>(run: impl Fn() -> T + Copy, on_jump: F) -> T {
    extern "C-unwind" fn call<F: Fn()>(on_jump: *mut c_void) {
        // SAFETY: the frame of `with_cleanup` lives until the jump is over.
        unsafe { (*on_jump.cast::<F>())() };
    }
    let (mut cleanup, argument) = (Cleanup::uninit(), (&raw const on_jump).cast_mut().cast());
    // SAFETY: both pointers are valid until the buffer is popped or jumped over.
    unsafe { _pthread_cleanup_push(&mut cleanup, call::<F>, argument) };
    let result = run();
    // SAFETY: it is the last one that this thread has pushed.
    unsafe { _pthread_cleanup_pop(&mut cleanup, 0) };
    result
}
