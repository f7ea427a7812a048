//! The program `fastsgx-semd`.

use std::fs;
use std::process::Command;

use test_support::{assert_mentions, Process, Signal};

use crate::*;

fn semd() -> Command {
    Command::new(env!("CARGO_BIN_EXE_fastsgx-semd"))
}

#[test]
fn it_serves_until_sigterm_and_removes_its_socket() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("two\nlines");
    let mut command = semd();
    command.args(["-v", "--socket"]).arg(&socket);
    let server = Process::start_service(&mut command, None, Signal::TERM);
    let text = server.errors();
    assert_mentions(text.lines().next().unwrap(), &[r"two\nlines", "protects nothing"]);

    let client = Client::connect(&socket).unwrap();
    client.post(client.create_unnamed(0).unwrap()).unwrap();
    let stats = semd().args(["--stats", "--socket"]).arg(&socket).output().unwrap().stdout;
    let expected = "clients 1\nsemaphores 1\nwaiters 0\nwaits 0\nblocked 0\nposts 1\nrefused 0\n";
    let stats = String::from_utf8(stats).unwrap();
    assert!(stats.starts_with(expected), "{stats}");

    let text = server.stop().errors();
    assert!(!socket.exists() && text.ends_with("stopped\n"), "{text}");
    assert_mentions(text, &[&format!("process {} of user", std::process::id())]);
    assert!(client.statistics().unwrap_err().to_string().contains("stopped"));
}

#[test]
fn bad_arguments_name_their_cause() {
    let rig = Rig::new();
    let file = rig.socket.with_file_name("notes");
    fs::write(&file, "keep me").unwrap();
    let (taken, file_name) = (rig.socket.to_str().unwrap(), file.to_str().unwrap());
    let free = &format!("{taken}2");
    let cases: [(&[&str], &str); 8] = [
        (&["--socket", free], "--native"),
        (&["--socket", free, "--native", "--enclave", "x"], "cannot be used with"),
        (&["--socket", free, "--native", "--admit-user", "no such one"], "no such user"),
        (&["--socket", free, "--native", "--max-clients", "1024"], "1023"),
        (&["--socket", free, "--enclave", file_name], file_name),
        (&["--socket", free, "--stats"], "no such file"),
        (&["--socket", taken, "--native"], "another server"),
        (&["--socket", file_name, "--native"], "not a socket"),
    ];
    for (arguments, cause) in cases {
        let output = semd().args(arguments).output().unwrap();
        let text = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && text.contains(cause), "{arguments:?}: {text}");
    }
    assert_eq!(fs::read_to_string(file).unwrap(), "keep me");
}
