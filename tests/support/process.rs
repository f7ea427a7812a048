//! Other processes: tools, and tests that need a process to themselves.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::process::{self, Command};
use std::sync::LazyLock;
use std::time::SystemTime;
use std::{env, thread};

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

/// Runs a command that must succeed, and gives its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {}\n{out}\n{err}", output.status);
    out.into_owned()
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

/// Runs `child` in a new process with a copy of `state`, checks that it passed, and returns `state`.
///
/// The test must run [`alone`], with its other threads asleep.
pub fn in_child<T>(state: T, child: impl FnOnce(T)) -> T {
    // SAFETY: every other thread is asleep and holds no lock.
    let pid = unsafe { libc::fork() };
    assert!(pid >= 0, "fork failed");
    if pid == 0 {
        // SAFETY: the call has no precondition. Its signal ends a child that hangs.
        unsafe { libc::alarm(super::PATIENCE.as_secs() as u32) };
        let failed = catch_unwind(AssertUnwindSafe(|| child(state))).is_err();
        // SAFETY: the child ends here, without running the parent's exit handlers.
        unsafe { libc::_exit(failed.into()) };
    }
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    assert_eq!(unsafe { libc::waitpid(pid, &mut status, 0) }, pid);
    assert_eq!(status, 0, "the child failed; --nocapture shows why");
    state
}
