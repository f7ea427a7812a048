//! Makes a test of each `CASE(name, FLAG, ...)` in the C sources.
//!
//! A case asserts its own results, so it passes on two backends only if they give the same ones.

use std::fs;
use std::process::Command;

use test_support::semaphore::{is_root, Backend, Process, Rig};

use crate::builds::{c_sources, has_cc, role};
use crate::{On, Tests};

#[derive(Clone, Copy, Default)]
struct Flags {
    /// It asserts what glibc does not promise.
    ours_only: bool,
    /// It must work with the library loaded and no server.
    no_server: bool,
    /// It changes its user.
    as_root: bool,
    /// The server admits every user, and not only its own.
    admit_anyone: bool,
    /// The server allows eight operations at once.
    few_threads: bool,
    /// It needs real-time priorities.
    real_time: bool,
}

pub fn list(tests: &mut Tests) {
    let has_cc = has_cc();
    for source in c_sources() {
        let file = source.file_stem().unwrap().to_str().unwrap();
        let text = fs::read_to_string(&source).unwrap();
        for line in text.lines().filter_map(|line| line.strip_prefix("CASE(")) {
            let (name, flags) = parse(line);
            let on = match flags {
                Flags { ours_only: true, .. } => On::Ours,
                Flags { no_server: true, .. } => On::GlibcAndLibrary,
                _ => On::All,
            };
            let can_run =
                has_cc && (is_root() || !flags.as_root) && (!flags.real_time || has_real_time());
            tests.add(&format!("{file}::{name}"), on, can_run, move |backend| {
                run(&name, flags, backend);
            });
        }
    }
}

fn has_real_time() -> bool {
    Command::new("chrt").args(["--fifo", "30", "true"]).output().is_ok_and(|it| it.status.success())
}

fn parse(line: &str) -> (String, Flags) {
    let (inside, _) = line.split_once(')').expect("a CASE is on one line");
    let mut words = inside.split(", ");
    let name = words.next().unwrap().to_owned();
    let mut flags = Flags::default();
    for word in words {
        match word {
            "OURS_ONLY" => flags.ours_only = true,
            "NO_SERVER" => flags.no_server = true,
            "AS_ROOT" => flags.as_root = true,
            "ADMIT_ANYONE" => flags.admit_anyone = true,
            "FEW_THREADS" => flags.few_threads = true,
            "REAL_TIME" => flags.real_time = true,
            _ => panic!("{name} has the unknown flag {word}"),
        }
    }
    (name, flags)
}

fn run(name: &str, flags: Flags, backend: &Backend) {
    let rig = match flags {
        Flags { no_server: true, .. } => Rig::without_server(backend),
        Flags { admit_anyone: true, .. } => Rig::start(backend, &["--admit-anyone"]),
        Flags { few_threads: true, .. } => Rig::start(backend, &["--max-threads", "8"]),
        _ => Rig::start(backend, &[]),
    };
    let program = Process::start(&mut role(&rig, name)).succeed();
    assert_eq!(program.errors(), "");

    // A process that the case started with exec has printed its own counts.
    let report = program.output();
    let [posts, waits] = ["posts ", "waits "].map(|label| {
        let counts = report.lines().filter_map(|line| line.strip_prefix(label));
        counts.map(|count| count.parse::<u64>().unwrap()).sum::<u64>()
    });
    assert!(posts > 0 && waits > 0, "every case must post and wait");
    if let Some(server) = rig.server() {
        // Every case unlinks or destroys what it has made.
        let served = server.await_empty();
        assert!(served.posts >= posts, "the case made {posts} posts: {served:?}");
        assert!(served.waits >= waits, "the case made {waits} waits: {served:?}");
    }
}
