//! Other processes as domains. `verify/tests/steps` kills a client at every single step.

mod api;
mod deaths;
mod interruptible;
mod sockets;
#[path = "../support/mod.rs"]
mod support;

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};

use fastsgx_untrusted::{attach, ClientEvent, Listener};
use support::*;

/// A path that no other test has.
fn new_socket() -> PathBuf {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let name = format!("fastsgx-test-{}-{}", std::process::id(), NEXT.fetch_add(1, Relaxed));
    std::env::temp_dir().join(name)
}

#[derive(Debug, PartialEq)]
enum Event {
    Attached(Eid, u32),
    Left(Eid),
    Refused(String),
}

/// A runtime that listens.
struct Server {
    runtime: Runtime,
    main: Worker,
    socket: PathBuf,
    events: Receiver<Event>,
}

impl Server {
    fn new(config: Config, enclaves: impl IntoIterator<Item = Enclave>) -> Self {
        let ((runtime, main), socket) = (config.initialize(enclaves).unwrap(), new_socket());
        let (report, events) = mpsc::channel();
        let listener = Listener::new(&socket).observe(move |event| {
            let _ = report.send(match event {
                ClientEvent::Attached { eid, credentials, .. } => {
                    Event::Attached(*eid, credentials.pid)
                }
                ClientEvent::Left { eid, .. } => Event::Left(*eid),
                ClientEvent::Refused { fault, .. } => Event::Refused(fault.to_string()),
                other => panic!("{other:?}"),
            });
        });
        runtime.listen(listener).unwrap();
        Server { runtime, main, socket, events }
    }

    fn event(&self) -> Event {
        self.events.recv_timeout(PATIENCE).unwrap()
    }

    /// The eid of the next process that attaches.
    #[track_caller]
    fn arrival(&self) -> Eid {
        match self.event() {
            Event::Attached(eid, _) => eid,
            other => panic!("{other:?}"),
        }
    }

    /// A client in this process.
    fn client(&self) -> Worker {
        let worker = attach(&self.socket).unwrap().1;
        assert_eq!(self.event(), Event::Attached(worker.eid(), std::process::id()));
        worker
    }
}

/// A forked process, which is killed on drop. Its test runs [`alone`].
struct Child(libc::pid_t);

impl Child {
    fn run(body: impl FnOnce()) -> Self {
        // SAFETY: the child takes no lock but the allocator's, which `fork` resets.
        let pid = unsafe { libc::fork() };
        assert!(pid >= 0, "fork failed");
        if pid == 0 {
            // SAFETY: the call has no precondition. Its signal ends a child that is left behind.
            unsafe { libc::alarm(2 * PATIENCE.as_secs() as u32) };
            let failed = catch_unwind(AssertUnwindSafe(body)).is_err();
            // SAFETY: the child ends here, without running the parent's exit handlers.
            unsafe { libc::_exit(failed.into()) };
        }
        Child(pid)
    }

    fn status(&self) -> i32 {
        let mut status = 0;
        // SAFETY: it writes one number.
        assert_eq!(unsafe { libc::waitpid(self.0, &mut status, 0) }, self.0);
        status
    }

    #[track_caller]
    fn succeed(self) {
        let status = std::mem::ManuallyDrop::new(self).status();
        assert_eq!(status, 0, "the child failed; --nocapture shows why");
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // SAFETY: the process is this test's child, and has not been waited for.
        unsafe { libc::kill(self.0, libc::SIGKILL) };
        let status = self.status();
        assert!(status == libc::SIGKILL || std::thread::panicking(), "it had ended with {status}");
    }
}

fn sleep_for_ever() {
    loop {
        std::thread::park();
    }
}
