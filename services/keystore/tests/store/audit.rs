//! What the audit log keeps, and what it says of the lines that it lacks.

use std::sync::mpsc;

use crate::rig::*;

fn sign(user: &Client, key: Handle, times: usize) {
    (0..times).for_each(|_| _ = user.bytes(Request::Sign(key, Signing::Ecdsa, &[0; 32])));
}

/// The log's writer rests after a line, so the stop finds later ones still in its queue.
#[test]
fn a_stop_loses_no_line_of_the_audit_log() {
    const STOPS: usize = 10;
    const SIGNATURES: usize = 3;
    let mut rig = Rig::new();
    let key = rig.user().generate("key");
    for _ in 0..STOPS {
        let user = rig.user();
        sign(&user, key, SIGNATURES);
        rig.stop();
        rig.start();
    }
    let log = rig.audit_log_with("action=sign");
    assert_eq!(log.matches("action=sign result=ok").count(), STOPS * SIGNATURES);
    assert!(!log.contains("action=gap"), "{log}");
}

#[test]
fn a_key_that_is_made_during_a_stop_is_in_the_audit_log() {
    let mut rig = Rig::new();
    for _ in 0..5 {
        let (user, (made, keys)) = (rig.user(), mpsc::channel());
        let writer = thread::spawn(move || {
            while user.connection.ask(user.context, &new_pair(b"key")).is_ok() {
                made.send(()).unwrap();
            }
        });
        keys.recv().unwrap();
        rig.stop();
        writer.join().unwrap();
        rig.start();
    }
    let log = rig.audit_log_with("label=\"key\"");
    assert_eq!(log.matches("label=\"key\"").count(), rig.files("object-").len());
}

#[test]
fn a_hangup_loses_no_line_and_ends_nothing() {
    let rig = Rig::new();
    let user = rig.user();
    let key = user.generate("key");
    sign(&user, key, 200);
    rig.signal(Signal::HUP);
    user.generate("later");
    assert_eq!(rig.audit_log_with("label=\"later\"").matches("action=sign").count(), 200);
}

#[test]
fn after_a_crash_the_log_says_that_lines_may_be_missing() {
    let mut rig = Rig::new();
    rig.kill();
    let log = rig.path("store/audit.log");
    fs::write(&log, fs::read_to_string(&log).unwrap() + "half a li").unwrap();
    rig.start();
    let log = rig.audit_log_with("action=gap");
    let [start, gap, torn] = Vec::from_iter(log.lines().rev().take(3))[..] else { panic!("{log}") };
    assert_eq!(torn, "half a li");
    assert!(gap.ends_with(" action=gap result=lines-may-be-missing"), "{log}");
    assert!(start.ends_with(" action=start result=ok"), "{log}");

    fs::rename(rig.path("store/audit.log"), rig.path("rotated")).unwrap();
    rig.restart();
    rig.audit_log_with("result=lines-may-be-missing");
}

#[test]
fn a_log_that_cannot_be_rotated_grows() {
    let mut rig = Rig::new();
    std::os::unix::fs::symlink("store/audit.log", rig.path("link")).unwrap();
    rig.options = &["--audit-log-size", "1", "--audit-log", "link"];
    rig.restart();
    let user = rig.user();
    for label in ["first", "second"] {
        sign(&user, user.generate("key"), 20);
        user.generate(label);
        rig.audit_log_with(label);
    }
    await_true("it says so", || rig.log().contains("cannot rotate the audit log"));
    assert!(rig.path("link").is_symlink());
}

#[test]
fn a_session_copy_of_a_key_can_be_traced_to_it() {
    let rig = Rig::new();
    let user = rig.user();
    let key = user.generate("key");
    let copy = user.handles(Request::Copy(key, flags(&[(TOKEN, false)]).with(LABEL, b"x")))[0];
    rig.audit_log_with(&format!(
        "action=copy result=ok object={copy:016x} label=\"x\" from={key:016x}\n"
    ));
}

#[test]
fn the_log_rotates_and_keeps_its_latest_lines() {
    let mut rig = Rig::new();
    rig.options = &["--audit-log-size", "1"];
    rig.restart();
    let user = rig.user();
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    for round in 0..8 {
        sign(&user, user.generate("key"), 20);
        user.generate(&format!("end of {round}"));
        let end = format!("end of {round}");
        await_true(&end, || read(rig.path("store/audit.log")).contains(&end));
    }
    rig.stop();
    let files = rig.files("audit.log");
    assert_eq!(files.len(), 5, "{files:?}");
    let log = String::from_iter(files.into_iter().rev().map(read));
    let (_, last_round) = log.split_once("end of 6").unwrap();
    assert_eq!(last_round.matches("action=sign").count(), 20, "{log}");
    assert!(!log.contains("end of 0"), "{log}");
}

#[test]
fn lines_that_the_file_does_not_take_are_counted_in_it() {
    let rig = Rig::new();
    let user = rig.user();
    let key = user.generate("key");
    rig.audit_log_with("action=generate");
    let log = rig.path("store/audit.log");
    fs::remove_file(&log).and_then(|()| fs::create_dir(&log)).unwrap();
    sign(&user, key, 3);
    await_true("the server's log has them", || rig.log().matches("action=sign").count() == 3);
    fs::remove_dir(&log).and_then(|()| fs::write(&log, "")).unwrap();
    sign(&user, key, 1);
    rig.audit_log_with(" action=gap result=in-server-log lines=3\n");
}

#[test]
fn session_objects_are_logged_only_when_they_are_used() {
    let rig = Rig::new();
    let (user, private) = (rig.user(), Attributes::default().with(LABEL, b"brief"));
    let key = user.handles(Request::AddKey { source: NEW_P256, private, public: None })[0];
    sign(&user, key, 1);
    user.handles(Request::Copy(key, stored(b"kept")));
    user.ask(Request::Destroy(key)).unwrap();
    user.generate("last");
    let log = rig.audit_log_with("label=\"last\"");
    let actions =
        log.lines().filter(|line| line.contains("label=")).map(|line| line.split(' ').nth(3));
    assert_eq!(
        Vec::from_iter(actions.flatten()),
        ["action=sign", "action=copy", "action=generate"]
    );
}

#[test]
fn clients_that_come_and_go_do_not_hold_up_a_stop() {
    let mut rig = Rig::new();
    for _ in 0..10 {
        let (socket, (attached, first)) = (rig.path("socket"), mpsc::channel());
        let visitor = thread::spawn(move || {
            while Connection::open(&socket).is_ok() {
                attached.send(()).unwrap();
            }
        });
        first.recv().unwrap();
        rig.stop();
        visitor.join().unwrap();
        assert!(rig.audit_log_with("action=stop").ends_with("action=stop result=ok\n"));
        rig.start();
    }
}
