//! Tests that run in a process of their own, and children that they fork.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::process::{self, Command};
use std::sync::LazyLock;
use std::time::SystemTime;
use std::{env, thread};

use crate::{succeed, TIMEOUT};

/// Set in the process that [`alone`] starts, to its parent's [`run_id`].
const PARENT_RUN: &str = "FASTSGX_TEST_RUN";

/// A name that all the processes of one test run share, and no other run has.
pub fn run_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(|| {
        let inherited = env::var(PARENT_RUN).or_else(|_| env::var("NEXTEST_RUN_ID"));
        inherited.unwrap_or_else(|_| format!("{} {:?}", process::id(), SystemTime::now()))
    });
    &ID
}

/// Runs `body`, which is the whole of the calling test, in a new process with these variables set.
pub fn alone(variables: &[(&str, &str)], body: impl FnOnce()) {
    if env::var_os(PARENT_RUN).is_some() {
        return body();
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.arg(thread::current().name().expect("a test's thread has the test's name"));
    child.args(["--exact", "--include-ignored", "--nocapture", "--color=never"]);
    // Without its caches of stacks and arenas, glibc keeps no mapping of a thread that has ended.
    child.env("GLIBC_TUNABLES", "glibc.pthread.stack_cache_size=0:glibc.malloc.arena_max=1");
    child.env_remove("RUST_MIN_STACK");
    let report = succeed(child.env(PARENT_RUN, run_id()).envs(variables.iter().copied()));
    assert!(report.contains("ok. 1 passed"), "the test did not run:\n{report}");
}

/// Runs `body` [`alone`], in a process that cannot hang.
pub fn alone_or_die(body: impl FnOnce()) {
    alone(&[], || {
        die_if_hung();
        body();
    });
}

/// Has `SIGALRM` end this process if it takes far too long.
pub fn die_if_hung() {
    // SAFETY: the call has no precondition.
    unsafe { libc::alarm(3 * TIMEOUT.as_secs() as u32) };
}

/// A forked child, which is killed on drop. No other thread may hold a lock that the child needs,
/// so its test usually runs [`alone`].
pub struct Fork(pub libc::pid_t);

impl Fork {
    /// Runs `body` in a child. The parent drops `body`.
    pub fn run(body: impl FnOnce()) -> Self {
        Fork::with((), |()| body()).0
    }

    fn with<T>(state: T, body: impl FnOnce(T)) -> (Self, T) {
        // SAFETY: the child takes no lock that another thread holds. `fork` resets the allocator's.
        let pid = unsafe { libc::fork() };
        assert!(pid >= 0, "fork failed");
        if pid == 0 {
            die_if_hung();
            let failed = catch_unwind(AssertUnwindSafe(|| body(state))).is_err();
            // SAFETY: the child ends here, without running the parent's exit handlers.
            unsafe { libc::_exit(failed.into()) };
        }
        (Fork(pid), state)
    }

    /// Blocks until the child has ended, and returns its wait status.
    pub fn status(&self) -> i32 {
        let mut status = 0;
        // SAFETY: it writes one number.
        assert_eq!(unsafe { libc::waitpid(self.0, &mut status, 0) }, self.0);
        status
    }

    /// Waits for the child, which must succeed.
    #[track_caller]
    pub fn succeed(self) {
        let status = std::mem::ManuallyDrop::new(self).status();
        assert_eq!(status, 0, "the child failed; --nocapture shows why");
    }
}

impl Drop for Fork {
    fn drop(&mut self) {
        // SAFETY: the process is this test's child, and has not been waited for.
        unsafe { libc::kill(self.0, libc::SIGKILL) };
        let status = self.status();
        assert!(status == libc::SIGKILL || thread::panicking(), "it had ended with {status}");
    }
}

/// Runs `body` in a [`Fork`] with a copy of `state`, checks that it passed, and returns `state`.
#[track_caller]
pub fn in_child<T>(state: T, body: impl FnOnce(T)) -> T {
    let (child, state) = Fork::with(state, body);
    child.succeed();
    state
}
