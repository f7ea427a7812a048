//! Logging to standard error through a background thread, so that a stalled reader blocks no
//! client.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{sync_channel, SyncSender};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fmt, thread};

/// How many lines can be queued. Further ones are dropped and counted.
const BACKLOG: usize = 8192;

static WAITING: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicUsize = AtomicUsize::new(0);

static LINES: LazyLock<SyncSender<String>> = LazyLock::new(|| {
    let (sender, lines) = sync_channel::<String>(BACKLOG);
    let program = env::args_os().next().unwrap_or_default();
    let program =
        Path::new(&program).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let write =
        move |line: &str| _ = io::stderr().write_all(format!("{program}: {line}\n").as_bytes());
    thread::spawn(move || {
        for line in lines {
            write(&line);
            if let dropped @ 1.. = DROPPED.swap(0, Relaxed) {
                write(&format!("{dropped} lines were dropped, because this log was not read"));
            }
            WAITING.fetch_sub(1, Relaxed);
        }
    });
    sender
});

pub fn write_line(text: fmt::Arguments<'_>) {
    WAITING.fetch_add(1, Relaxed);
    if LINES.try_send(text.to_string()).is_err() {
        WAITING.fetch_sub(1, Relaxed);
        DROPPED.fetch_add(1, Relaxed);
    }
}

/// Sends the records of the crate `log`, an enclave's among them, to this log.
pub(crate) fn forward_logs() {
    struct Forwarder;
    impl ::log::Log for Forwarder {
        fn enabled(&self, _: &::log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &::log::Record<'_>) {
            write_line(*record.args());
        }

        fn flush(&self) {}
    }
    if ::log::set_logger(&Forwarder).is_ok() {
        ::log::set_max_level(::log::LevelFilter::Info);
    }
}

/// Waits until every line is written, or for about five seconds.
pub(crate) fn flush() {
    (0..5000)
        .take_while(|_| WAITING.load(Relaxed) != 0)
        .for_each(|_| thread::sleep(Duration::from_millis(1)));
}
