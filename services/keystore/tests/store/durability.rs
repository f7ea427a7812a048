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
                user.connection.ask(user.context, &new_pair(b"key"))
            {
                made.send(pair).unwrap();
                let _ = user.connection.ask(user.context, &Request::SetPin { old: PIN, new: PIN });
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

#[test]
fn a_write_that_finds_no_room_changes_nothing() {
    let mut rig = Rig::new();
    let user = rig.user();
    let (key, files) = (user.generate("old"), rig.files(""));
    rig.limit_files(100);
    let rename = Request::SetAttributes(key, Attributes::default().with(LABEL, b"new"));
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

    rig.limit_files(libc::RLIM_INFINITY);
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
    let name = file.file_name().unwrap().to_str().unwrap();
    await_true("the cause", || {
        rig.log().contains(&format!("cannot change the store's file {name}: "))
    });
    rig.restart();
    assert_mentions(rig.log(), &[&format!("{name} is left alone"), "plain file"]);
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
    assert!(!rig.try_start() && rig.log().contains("no token in it opens"), "{}", rig.log());
    assert_eq!(rig.files("object-").len(), 1);
}

/// Every later release must open this store, whole. Add a folder for each new format, and never change one.
#[test]
fn the_store_of_format_1_opens() {
    let mut rig = Rig::with_store("format-1");
    let before = rig.snapshot();
    rig.start();
    assert!(
        rig.log().contains("protects nothing") && !rig.log().contains("left alone"),
        "{}",
        rig.log()
    );
    rig.log_in(Role::Officer, OFFICER_PIN).unwrap();
    assert_eq!(rig.list(), fs::read_to_string(sample("format-1.list")).unwrap());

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

    // It gains the attributes that it lacked, with no change to its files.
    let generated = user.attributes(user.private_keys(Some("generated"))[0]);
    assert!(generated.is(COPYABLE) && generated.get(START_DATE) == Some(&[]));
    assert_eq!(generated.number(KEY_GEN_MECHANISM), Some(cryptoki_sys::CKM_EC_KEY_PAIR_GEN));
    assert_eq!(
        user.attribute(user.private_keys(Some("p256"))[0], PUBLIC_KEY_INFO),
        der_of("public.pem")
    );
    assert!(rig.snapshot() == before);
}

/// It is of the same format, with the other types of key.
#[test]
fn the_store_of_format_1_with_p384_and_ed25519_opens() {
    let mut rig = Rig::with_store("format-1-curves");
    rig.start();
    let user = rig.user();
    for (label, how) in [("p384", Signing::Ecdsa), ("ed25519", Signing::EdDsa)] {
        user.assert_signs_for(
            user.private_keys(Some(label))[0],
            how,
            &format!("{label}-public.pem"),
        );
    }
}
