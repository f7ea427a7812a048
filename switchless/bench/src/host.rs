//! A contender that is a process. It is frozen between its turns, so it disturbs no other.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use bench_support::cpus::Cpus;
use bench_support::rounds::{Contender, Turn};
use test_support::{Process, Signal};

use crate::Work;

/// The library's own counts of the timed calls that it has processed and missed.
pub type Counts = Rc<Cell<[u64; 2]>>;

pub struct Host {
    running: Option<(Process, ChildStdin)>,
    answers: BufReader<ChildStdout>,
    counts: Counts,
}

impl Host {
    /// Starts the host in `folder`. It has `retries` before both a fall-back and a sleep.
    pub fn start(folder: &Path, work: Work, retries: u32, cpus: Cpus, counts: Counts) -> Self {
        let (Work { is_ocall, payload, callers, workers }, Cpus { leader, follower }) =
            (work, cpus);
        let numbers =
            [is_ocall.into(), payload, retries as usize, leader, follower, callers, workers];
        let mut command = Command::new(folder.join("host"));
        command
            .arg(folder.join("enclave.signed.so"))
            .args(numbers.map(|number| number.to_string()));
        let mut process = Process::start_redirected(&mut command, Signal::KILL, |command| {
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::inherit())
        });
        let (input, output) = process.pipes();
        let mut host =
            Host { running: Some((process, input)), answers: BufReader::new(output), counts };
        host.turn(1);
        host
    }

    /// The share of a core that it uses with no calls, once its worker has had time to fall asleep.
    pub fn idle_load(&self, window: Duration) -> f64 {
        let (process, _) = self.running.as_ref().expect("it runs until it is dropped");
        process.signal(Signal::CONT);
        thread::sleep(window / 4);
        let before = process.cpu_time();
        thread::sleep(window);
        let used = process.cpu_time() - before;
        process.freeze();
        used.div_duration_f64(window)
    }
}

impl Contender for Host {
    fn turn(&mut self, count: u64) -> Turn {
        let (process, input) = self.running.as_mut().expect("it runs until it is dropped");
        process.signal(Signal::CONT);
        let mut line = String::new();
        let _ = writeln!(input, "{count}");
        let _ = self.answers.read_line(&mut line);
        let numbers = Vec::from_iter(line.split_whitespace().map_while(|word| word.parse().ok()));
        let [nanos, processed, missed] = numbers[..] else {
            panic!("a contender has failed; see its error above");
        };
        process.freeze();
        assert_eq!(processed + missed, count, "the library has miscounted");
        self.counts.update(|total| [total[0] + processed, total[1] + missed]);
        Turn::new(count, Duration::from_nanos(nanos))
    }
}

impl Drop for Host {
    /// Closes the host's input, at which it must exit with success.
    fn drop(&mut self) {
        let (process, input) = self.running.take().expect("it is dropped once");
        process.signal(Signal::CONT);
        drop(input);
        if !thread::panicking() {
            process.succeed();
        }
    }
}
