//! What the store keeps through kills, full disks, damage and releases.

use std::sync::mpsc;

use crate::rig::*;

#[test]
fn a_kill_during_a_write_loses_no_acknowledged_key() {
    let (mut rig, mut acknowledged) = (Rig::new(), Vec::new());
    for round in 0..20 {
        let (user, (made, keys)) = (rig.user(), mpsc::channel());
        let writer = thread::spawn(move || {
            while let Ok(Answer::Handles(pair)) =
                user.connection.ask(user.ticket, &new_pair(b"key"))
            {
                made.send(pair).unwrap();
                let _ = user.connection.ask(user.ticket, &Request::SetPin { old: PIN, new: PIN });
            }
        });
        acknowledged.push(keys.recv().unwrap());
        thread::sleep(Duration::from_micros(997 * round));
        rig.restart();
        writer.join().unwrap();
        acknowledged.extend(keys);
        assert!(!rig.log().contains("left alone"), "{}", rig.log());
    }
    let user = rig.user();
    for pair in acknowledged {
        user.assert_signs(pair[0]);
        assert_eq!(user.attribute(pair[0], EC_POINT), user.attribute(pair[1], EC_POINT));
    }
}

/// Lets the server's files grow to `bytes` at most, which fails a write half way as a full disk does.
#[allow(unsafe_code)]
fn limit_files(rig: &Rig, bytes: u64) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: it reads one limit, for this test's own child.
    let status =
        unsafe { libc::prlimit(rig.pid(), libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
    assert_eq!(status, 0);
}

#[test]
fn a_write_that_finds_no_room_changes_nothing() {
    let mut rig = Rig::new();
    let user = rig.user();
    let (key, files) = (user.generate("old"), rig.files(""));
    limit_files(&rig, 100);
    let rename = Request::SetAttributes(key, Attributes([(LABEL, b"new".into())].into()));
    for request in [
        new_pair(b"new"),
        rename,
        Request::SetPin { old: PIN, new: b"another" },
        Request::Destroy(key),
    ] {
        assert_eq!(user.refusal(request), Refusal::Storage(libc::EFBIG));
    }
    user.assert_signs(key);
    assert_eq!((rig.files(""), user.private_keys(Some("old"))), (files, vec![key]));

    limit_files(&rig, libc::RLIM_INFINITY);
    let later = user.generate("later");
    rig.restart();
    assert_eq!(
        [rig.user().private_keys(Some("old")), rig.user().private_keys(Some("later"))],
        [[key], [later]]
    );
}

#[test]
fn a_file_that_cannot_be_changed_or_read_is_named_in_the_log() {
    let mut rig = Rig::new();
    let user = rig.user();
    let (key, file) = (user.generate("key"), rig.files("object-").remove(0));
    fs::remove_file(&file).unwrap();
    fs::create_dir(&file).unwrap();
    assert_eq!(user.refusal(Request::Destroy(key)), Refusal::Storage(libc::EISDIR));
    let path = Path::new("store").join(file.file_name().unwrap());
    await_true("the cause", || rig.log().contains(&format!("cannot change {path:?}: ")));
    rig.restart();
    test_support::assert_mentions(rig.log(), &[&format!("{path:?} is left alone"), "plain file"]);
}

#[test]
fn a_damaged_file_is_named_and_left_alone() {
    let (mut rig, other) = (Rig::new(), Rig::new());
    other.user().generate("foreign");
    let user = rig.user();
    (0..4).for_each(|_| _ = user.generate("damaged"));
    let mut damaged = rig.files("object-");
    damaged.push(rig.files("token-").remove(0));
    let sound = user.generate("sound");
    rig.kill();
    let harms: [fn(&mut Vec<u8>); 5] = [
        Vec::clear,
        |bytes| bytes.truncate(70),
        |bytes| bytes[8] = 2,
        |bytes| bytes[40] ^= 1,
        |bytes| bytes[90] ^= 1,
    ];
    let harm = |(path, harm): (&PathBuf, fn(&mut Vec<u8>))| {
        let mut bytes = fs::read(path).unwrap();
        harm(&mut bytes);
        (path.clone(), bytes)
    };
    let mut planted: Vec<_> = damaged.iter().zip(harms).map(harm).collect();
    let foreign = other.files("object-").remove(0);
    planted
        .push((rig.path("store").join(foreign.file_name().unwrap()), fs::read(foreign).unwrap()));
    planted.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());

    rig.start();
    let user = rig.user();
    assert_eq!(user.private_keys(None), [sound]);
    user.assert_signs(sound);
    assert_eq!(rig.files("token-").len(), 3, "the token has two sound copies again");
    // Even this does not remove the files.
    rig.initialize();
    for (path, bytes) in planted {
        assert!(
            rig.log().contains(path.file_name().unwrap().to_str().unwrap()),
            "{path:?}: {}",
            rig.log()
        );
        assert_eq!(fs::read(path).unwrap(), bytes);
    }
}

#[test]
fn a_store_with_no_sound_token_or_with_a_server_is_not_served() {
    let mut rig = Rig::new();
    rig.user().generate("key");
    let second =
        rig.keyd().args(["--native", "--socket", "second", "--store", "store"]).output().unwrap();
    assert!(String::from_utf8_lossy(&second.stderr).contains("another server has the store"));
    rig.kill();
    rig.files("token-").iter().for_each(|file| fs::write(file, "").unwrap());
    assert!(!rig.try_start() && rig.log().contains("no token of the store"), "{}", rig.log());
    assert_eq!(rig.files("object-").len(), 1);
}

#[test]
fn the_files_of_two_stores_are_not_served_together() {
    let (mut rig, other) = (Rig::new(), Rig::new());
    other.user().ask(Request::SetPin { old: PIN, new: PIN }).unwrap();
    let stray = other.files("token-").remove(0);
    rig.kill();
    fs::copy(&stray, rig.path("store").join(stray.file_name().unwrap())).unwrap();
    let before = rig.files("token-");
    assert!(!rig.try_start() && rig.log().contains("two stores are mixed"), "{}", rig.log());
    assert_eq!(rig.files("token-"), before);
}

#[test]
fn a_token_that_a_crash_has_left_beside_its_successor_stays_replaced() {
    let mut rig = Rig::new();
    rig.user().generate("old");
    let before: Vec<_> =
        rig.files("").into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect();
    rig.initialize();
    let key = rig.user().generate("new");
    rig.kill();
    before.into_iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    rig.start();
    assert_eq!(rig.user().private_keys(None), [key]);
}

/// Every later release must open this store, whole. Add a folder for each new format, and never change one.
#[test]
fn the_store_of_format_1_opens() {
    let mut rig = Rig::empty();
    fs::create_dir(rig.path("store")).unwrap();
    for entry in fs::read_dir(sample("format-1")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), rig.path("store").join(entry.file_name())).unwrap();
    }
    rig.start();
    assert!(
        rig.log().contains("protects nothing") && !rig.log().contains("left alone"),
        "{}",
        rig.log()
    );
    rig.log_in(Role::Officer, OFFICER_PIN).unwrap();
    let listed = String::from_utf8(rig.keyd().arg("list").output().unwrap().stdout).unwrap();
    assert_eq!(listed, fs::read_to_string(sample("format-1.list")).unwrap());

    let user = rig.user();
    ["generated", "p256"]
        .into_iter()
        .for_each(|label| user.assert_signs(user.private_keys(Some(label))[0]));
    let rsa = user.private_keys(Some("rsa"))[0];
    let signature = user.bytes(Request::Sign(rsa, Signing::Pkcs1(None), b"format 1"));
    assert_eq!(
        signature,
        fs::read(sample("format-1.signature")).unwrap(),
        "OpenSSL made that with keys/rsa.pem"
    );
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
        (0..SIGNATURES).for_each(|_| _ = user.bytes(Request::Sign(key, Signing::Ecdsa, &[0; 32])));
        rig.stop();
        rig.start();
    }
    let log = rig.audit_log_with("action=sign");
    assert_eq!(log.matches("action=sign result=ok").count(), STOPS * SIGNATURES);
}

#[test]
fn a_key_that_is_made_during_a_stop_is_in_the_audit_log() {
    let mut rig = Rig::new();
    for _ in 0..5 {
        let (user, (made, keys)) = (rig.user(), mpsc::channel());
        let writer = thread::spawn(move || {
            while user.connection.ask(user.ticket, &new_pair(b"key")).is_ok() {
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
