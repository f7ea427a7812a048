//! The threads that `fastsgx_new_worker` gives to C.
//!
//! The runtime joins a worker's own thread, so C must not. C gets a second thread, which waits for
//! the worker and ends with its result.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{io, ptr};

use fastsgx_c_common::Code;
use fastsgx_untrusted::{Error as RuntimeError, HostError, WorkerHandle};

use crate::error::Error;

/// Each waiter has a sender until its worker has ended. The channel keeps only the first failure.
pub struct Waiters(SyncSender<Error>, Receiver<Error>);

type Job = (WorkerHandle, SyncSender<Error>);

extern "C" fn wait(job: *mut c_void) -> *mut c_void {
    // SAFETY: `start` made the box for this thread.
    let (worker, failures) = *unsafe { Box::from_raw(job.cast::<Job>()) };
    let Err(error) = worker.join() else { return ptr::null_mut() };
    let result = match error {
        HostError::Returned { error: RuntimeError::App(result), .. } => result as c_int,
        _ => Code::WorkerFailed as c_int,
    };
    let _ = failures.try_send(Error { code: Code::WorkerFailed, ..error.into() });
    result as isize as *mut c_void
}

impl Waiters {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::sync_channel(1);
        Waiters(sender, receiver)
    }

    /// Starts a waiter, which is detached if there is no `tid`. If that fails, it stops the worker.
    pub fn start(
        &self,
        worker: WorkerHandle,
        tid: Option<&mut MaybeUninit<libc::pthread_t>>,
    ) -> Result<(), Error> {
        let (job, mut thread) = (Box::into_raw(Box::<Job>::new((worker, self.0.clone()))), 0);
        // SAFETY: `wait` takes a boxed job, which any thread may own.
        let errno = unsafe { libc::pthread_create(&mut thread, ptr::null(), wait, job.cast()) };
        if errno != 0 {
            // SAFETY: no thread has taken the box.
            unsafe { Box::from_raw(job) }.0.stop();
            let text = format!("cannot start a thread: {}", io::Error::from_raw_os_error(errno));
            return Err(Error { code: Code::Other, text });
        }
        match tid {
            Some(tid) => _ = tid.write(thread),
            // SAFETY: the thread is joinable, and nobody else knows it.
            None => _ = unsafe { libc::pthread_detach(thread) },
        }
        Ok(())
    }

    /// Blocks until every worker has ended or one has failed, and returns that failure.
    pub fn finish(self) -> Result<(), Error> {
        drop(self.0);
        self.1.recv().map_or(Ok(()), Err)
    }
}
