//! Without a server a call fails and says why. It never hangs, and never falls back to glibc.

use std::path::Path;
use std::process::Command;

use fastsgx_semaphore::DEFAULT_SOCKET;
use test_support::in_four_gib;
use test_support::semaphore::{is_root, Backend, Process, Rig};

use crate::builds::{has_cc, role};
use crate::{On, Tests};

pub fn list(tests: &mut Tests) {
    let has_cc = has_cc();
    tests.add("failures::no_socket", On::Library, has_cc, no_socket);
    tests.add(
        "failures::unset_variable",
        On::Library,
        has_cc && !Path::new(DEFAULT_SOCKET).exists(),
        unset_variable,
    );
    tests.add("failures::server_killed_while_calls_wait", On::Ours, has_cc, server_killed);
    tests.add("failures::many_servers_in_four_gib", On::Ours, has_cc, many_servers_in_four_gib);
    tests.add("failures::many_servers_stop_under_posts", On::Ours, has_cc, stop_under_posts);
    tests.add("failures::user_not_admitted", On::Ours, has_cc && is_root(), user_not_admitted);
}

#[track_caller]
fn expect_one_line(command: &mut Command, cause: &str) {
    let errors = Process::start(command).succeed().errors();
    assert!(errors.lines().count() == 1 && errors.contains(cause), "no {cause:?} in {errors:?}");
}

/// Each call that can be a program's first.
fn first_calls(rig: &Rig) -> [Command; 3] {
    ["sem_open", "sem_unlink", "sem_init"].map(|call| {
        let mut command = role(rig, "fail_to_reach_the_server");
        command.arg(call);
        command
    })
}

fn expect_socket_named(rig: &Rig) {
    for mut call in first_calls(rig) {
        expect_one_line(&mut call, rig.socket().to_str().unwrap());
    }
}

fn no_socket(backend: &Backend) {
    expect_socket_named(&Rig::without_server(backend));
}

fn unset_variable(backend: &Backend) {
    const VARIABLE: &str = "FASTSGX_SEM_SOCKET";
    let rig = Rig::without_server(backend);
    for mut call in first_calls(&rig) {
        expect_one_line(call.env_remove(VARIABLE), VARIABLE);
    }
}

fn server_killed(backend: &Backend) {
    let mut rig = Rig::start(backend, &[]);
    let program = Process::start(&mut role(&rig, "outlive_the_server"));
    rig.server().unwrap().await_counters(|now| now.waiters == 8);
    rig.kill_server();
    let errors = program.succeed().errors();
    assert!(errors.contains("server"), "the calls did not say why they failed: {errors:?}");

    assert!(rig.socket().exists());
    expect_socket_named(&rig);
}

/// A client that kept the addresses of each server, or of each parent, would run out at the fourth.
fn many_servers_in_four_gib(backend: &Backend) {
    let mut rig = Rig::start(backend, &[]);
    let program = Process::start(in_four_gib(role(&rig, "outlive_many_servers").arg("6")));
    for _ in 0..6 {
        rig.server().unwrap().await_counters(|now| now.waiters == 1);
        rig.kill_server();
        rig.start_server(backend, &[]);
    }
    program.succeed();
}

/// A busy client learns of an orderly stop while the server's process still runs.
fn stop_under_posts(backend: &Backend) {
    let mut rig = Rig::start(backend, &[]);
    let program = Process::start(role(&rig, "post_to_many_servers").arg("12"));
    for _ in 0..12 {
        rig.server().unwrap().await_counters(|now| now.posts > 0);
        rig.stop_server();
        rig.start_server(backend, &[]);
    }
    program.succeed();
}

fn user_not_admitted(backend: &Backend) {
    let rig = Rig::start(backend, &[]);
    expect_one_line(&mut role(&rig, "open_as_another_user"), rig.socket().to_str().unwrap());
    rig.server().unwrap().await_empty();
}
