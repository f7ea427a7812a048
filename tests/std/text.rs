//! Logs and the standard streams.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;
use std::sync::Mutex;

use log::LevelFilter;
use std_enclave::WORKERS;
use test_support::*;

use crate::{enclave, run};

/// This process's logger, which keeps each record as a line.
pub struct Lines(Mutex<Vec<String>>);

impl Lines {
    pub fn install(level: LevelFilter) -> &'static Self {
        static LINES: Lines = Lines(Mutex::new(Vec::new()));
        log::set_logger(&LINES).unwrap();
        log::set_max_level(level);
        &LINES
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl log::Log for Lines {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0.lock().unwrap().push(format!(
            "{} {} {}",
            record.level(),
            record.target(),
            record.args()
        ));
    }

    fn flush(&self) {}
}

/// Returns what this process writes to its standard output and standard error during `body`.
pub fn streams(body: impl FnOnce()) -> [String; 2] {
    // The first use builds the image, which writes to those streams too.
    drop(enclave(""));
    let files = [1, 2].map(|stream| {
        let file = File::options().read(true).write(true).create(true).truncate(true).clone();
        let path = scratch("streams").join(format!("{}-{stream}", std::process::id()));
        let file = file.open(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        // SAFETY: the stream is open.
        let saved = unsafe { libc::dup(stream) };
        // SAFETY: so is the file.
        unsafe { libc::dup2(file.as_raw_fd(), stream) };
        (stream, saved, file)
    });
    body();
    files.map(|(stream, saved, mut file)| {
        // SAFETY: both are open.
        unsafe { libc::dup2(saved, stream) };
        let mut text = String::new();
        file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
        text
    })
}

#[on_signed_enclaves(alone)]
fn printed_text_reaches_the_hosts_streams_as_text() {
    let printed = streams(|| drop(run("print", 1)));
    assert_eq!(printed, ["größe\t1.5\n日本no end of line", "\\u{1b}[2J\\rover\\u{202e}\n"]);
}

#[on_signed_enclaves(alone)]
fn records_keep_their_level_and_only_a_debug_enclave_gives_the_fine_ones() {
    let lines = Lines::install(LevelFilter::Trace);
    let expected = [
        r"ERROR a\nb enclave 1: one\nERROR forged\u{0}".into(),
        r#"WARN std_enclave::text enclave 1: two user="ann""#.into(),
        format!("INFO std_enclave::text enclave 1: {}", "é".repeat(200_000)),
        "DEBUG std_enclave::text enclave 1: four".into(),
    ];
    for (level, debug, count) in [
        (LevelFilter::Trace, true, 4),
        (LevelFilter::Trace, false, 3),
        (LevelFilter::Warn, true, 2),
    ] {
        log::set_max_level(level);
        let (runtime, _) = config().initialize([enclave("levels").debug(debug)]).unwrap();
        runtime.new_worker(E1).unwrap().join().unwrap();
        assert!(lines.take() == expected[..count], "at {level}, with debug mode {debug}");
    }
}

#[on_signed_enclaves(alone)]
fn a_very_long_line_becomes_several_whole_records() {
    let lines = Lines::install(LevelFilter::Info);
    run("long", 1);
    let lines = lines.take();
    let parts =
        lines.iter().map(|line| line.strip_prefix("INFO std_enclave::text enclave 1: ").unwrap());
    assert!(lines.len() == 3 && String::from_iter(parts) == "語".repeat(800_000));
}

#[on_signed_enclaves(alone)]
fn a_flood_loses_no_line_and_keeps_each_workers_order() {
    let (lines, mut next) = (Lines::install(LevelFilter::Info), HashMap::new());
    run("flood", WORKERS);
    for line in lines.take() {
        let (worker, number) = line.rsplit_once(' ').unwrap();
        let next = next.entry(worker.to_owned()).or_insert(0);
        assert_eq!(number.parse(), Ok(std::mem::replace(next, *next + 1)));
    }
    assert_eq!(Vec::from_iter(next.into_values()), [50_000; WORKERS]);
}

#[on_signed_enclaves(alone)]
fn a_host_that_keeps_up_causes_no_exit() {
    let lines = Lines::install(LevelFilter::Info);
    let (runtime, mut host) = config().initialize([enclave("steady")]).unwrap();
    runtime.new_worker(E1).unwrap();
    let mut exits =
        |request| host.send(E1, A, request).and_then(|()| host.recv(E1, None)).unwrap().value;
    // The first line opens the buffer. Those after it go round the buffer several times.
    assert_eq!(exits(0), 1);
    for _ in 0..10 {
        lines.take();
        assert_eq!((1..=1000).map(&mut exits).sum::<u64>(), 0);
        eventually("the host has the lines", || {
            lines.0.lock().unwrap().last().is_some_and(|line| line.ends_with(" 1000"))
        });
    }
}
