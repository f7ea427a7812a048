//! A contender that is a process. It is frozen between its turns, so it disturbs no other.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::rc::Rc;
use std::time::Duration;
use std::{fs, thread};

use crate::measure::cpus::Cpus;
use crate::measure::rounds::{Contender, Turn};
use crate::Work;

/// The library's own counts over the timed calls.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub processed: u64,
    pub missed: u64,
}

pub struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
    counts: Rc<Cell<Counts>>,
}

impl Process {
    /// Starts the host in `folder`. It has `retries` before both a fall-back and a sleep.
    pub fn start(
        folder: &Path,
        work: Work,
        retries: u32,
        cpus: Cpus,
        counts: Rc<Cell<Counts>>,
    ) -> Self {
        let numbers = [
            work.is_ocall.into(),
            work.payload as usize,
            retries as usize,
            cpus.leader,
            cpus.follower,
        ];
        let mut child = Command::new(folder.join("host"))
            .arg(folder.join("enclave.signed.so"))
            .args(numbers.map(|number| number.to_string()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the host was just built");
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut process = Process { child, answers, counts };
        process.turn(1);
        process
    }

    fn signal(&self, signal: libc::c_int) {
        // SAFETY: it takes only numbers. The child is not reaped yet, so the id is still its own.
        unsafe { libc::kill(self.child.id() as libc::pid_t, signal) };
    }

    /// Returns once every thread has stopped, or the process has ended.
    fn freeze(&self) {
        self.signal(libc::SIGSTOP);
        let mut info = std::mem::MaybeUninit::uninit();
        let changes = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT;
        // SAFETY: it writes one `siginfo_t`.
        unsafe { libc::waitid(libc::P_PID, self.child.id(), info.as_mut_ptr(), changes) };
    }

    /// The share of a core that it uses with no calls, once its worker has had time to fall asleep.
    pub fn idle_load(&self, window: Duration) -> f64 {
        self.signal(libc::SIGCONT);
        thread::sleep(window / 4);
        let before = self.cpu_nanos();
        thread::sleep(window);
        let used = self.cpu_nanos() - before;
        self.freeze();
        used as f64 / window.as_nanos() as f64
    }

    fn cpu_nanos(&self) -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).expect("it runs");
        let nanos = |thread: fs::DirEntry| {
            let line = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            line.split(' ').next()?.parse::<u64>().ok()
        };
        threads.flatten().map(nanos).sum::<Option<u64>>().expect("the kernel has schedstat files")
    }
}

impl Contender for Process {
    fn turn(&mut self, count: u64) -> Turn {
        self.signal(libc::SIGCONT);
        let mut line = String::new();
        let _ = writeln!(self.child.stdin.as_ref().expect("it is piped"), "{count}");
        let _ = self.answers.read_line(&mut line);
        let numbers = Vec::from_iter(line.split_whitespace().map_while(|word| word.parse().ok()));
        let [nanos, processed, missed] = numbers[..] else {
            panic!("a contender has failed; see its error above");
        };
        self.freeze();
        assert_eq!(processed + missed, count, "the library has miscounted");
        let total = self.counts.get();
        self.counts
            .set(Counts { processed: total.processed + processed, missed: total.missed + missed });
        Turn::new(count, Duration::from_nanos(nanos))
    }
}

impl Drop for Process {
    /// The end of its input ends it.
    fn drop(&mut self) {
        self.signal(libc::SIGCONT);
        let ended = self.child.wait();
        assert!(
            thread::panicking() || ended.is_ok_and(|status| status.success()),
            "a contender failed"
        );
    }
}
