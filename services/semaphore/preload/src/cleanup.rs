//! Signal handlers that do not return, because they leave by `longjmp` or their thread is cancelled.
//!
//! A thread can unwind from any instruction only of a function that owns nothing, so all here is `Copy`.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

/// glibc's `_pthread_cleanup_buffer`. Its `longjmp` runs the routine of each one that it jumps over.
type Cleanup = MaybeUninit<[usize; 4]>;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

extern "C-unwind" {
    fn _pthread_cleanup_push(
        cleanup: *mut Cleanup,
        routine: extern "C" fn(*mut c_void),
        argument: *mut c_void,
    );
    fn _pthread_cleanup_pop(cleanup: *mut Cleanup, is_run: c_int);
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

/// Runs `run`. If a signal handler jumps out of it, `on_jump` runs first.
#[inline]
pub(crate) fn with_cleanup<T: Copy, F: Fn() + Copy>(run: impl Fn() -> T + Copy, on_jump: F) -> T {
    extern "C" fn call<F: Fn()>(on_jump: *mut c_void) {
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

/// Runs an operation with cancellation disabled, since a signal handler may reach a cancellation point.
/// The operation may own things, so it is never inlined.
#[inline]
pub(crate) fn uncancellable<T: Copy>(run: impl FnOnce() -> T + Copy) -> T {
    #[inline(never)]
    extern "C" fn call<T, F: FnOnce() -> T>(run: F) -> T {
        run()
    }
    // glibc refuses this state, so a jump that comes too early restores nothing.
    let before = Cell::new(-1);
    // SAFETY: it writes one number.
    let set = |state, before| _ = unsafe { pthread_setcancelstate(state, before) };
    let restore = || set(before.get(), &mut 0);
    let disabled = || {
        set(PTHREAD_CANCEL_DISABLE, before.as_ptr());
        let result = call(run);
        restore();
        result
    };
    with_cleanup(disabled, restore)
}
