//! The option `--stats`.

use std::fs::File;
use std::os::unix::process::CommandExt;

use test_support::tls::Folder;
use test_support::{assert_mentions, built_program, number_after, succeed, Process, NOBODY};

use crate::rig::Kind;
use crate::{Test, ROOT};

pub const TESTS: &[Test<fn(Kind)>] = &[
    ("both_formats_have_the_counters", &[], both_formats_have_the_counters),
    ("promtool_accepts_the_metrics", &["promtool"], promtool_accepts_the_metrics),
    ("only_admitted_users_get_statistics", &[ROOT], only_admitted_users_get_statistics),
];

fn both_formats_have_the_counters(kind: Kind) {
    let folder = Folder::default();
    let _server = kind.start(&folder, "");
    let (plain, prometheus) = (kind.stats(&folder, ""), kind.stats(&folder, "prometheus"));
    let prefix = kind.program().replace('-', "_");
    for line in plain.lines() {
        let (name, value) = line.split_once(' ').unwrap();
        assert!(value.parse::<u64>().is_ok(), "{line}");
        let types =
            [" gauge", "_total counter"].map(|end| format!("# TYPE {prefix}_{name}{end}\n"));
        assert!(types.iter().any(|line| prometheus.contains(line)), "{name}: {prometheus}");
    }
    // Each host has sent its enclave something by now.
    let received = number_after(&plain, "enclave_received ");
    assert!(received > 0.0 && number_after(&plain, "host_sent ") > 0.0, "{plain}");
    assert!(number_after(&prometheus, &format!("\n{prefix}_enclave_received_total ")) >= received);
}

fn promtool_accepts_the_metrics(kind: Kind) {
    let folder = Folder::default();
    let _server = kind.start(&folder, "");
    let metrics = kind.stats(&folder, "prometheus");
    assert_mentions(&metrics, &["# HELP "]);
    folder.write("metrics", metrics);
    let metrics = File::open(folder.path("metrics")).unwrap();
    succeed(folder.command("promtool check metrics").stdin(metrics));
}

fn only_admitted_users_get_statistics(kind: Kind) {
    let folder = Folder::default();
    // Other users may be unable to reach cargo's folder. A copy by another process leaves this one no
    // descriptor that a concurrent fork could hold open for writing.
    succeed(folder.command("install -m 755").arg(built_program(kind.program())).arg("program"));
    let stats_as = |user: u32| {
        let mut command = std::process::Command::new(folder.path("program"));
        command.args(["--stats", "--socket"]).arg(folder.path("socket"));
        Process::start(command.uid(user).gid(user))
    };
    let admission = if kind == Kind::Tlsd { "" } else { "--admit-user 65533" };
    let server = kind.start(&folder, admission);
    let refused = stats_as(NOBODY).fail();
    assert_eq!(refused.output(), "");
    let admitted = if kind == Kind::Tlsd { 0 } else { 65533 };
    assert_mentions(stats_as(admitted).succeed().output(), &["enclave_received "]);
    assert_mentions(server.stop().errors(), &["refused process", &format!("of user {NOBODY}")]);
}
