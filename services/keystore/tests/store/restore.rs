//! Backups that are unpacked over a store, and the crashes that leave similar files.

use crate::rig::*;

type Snapshot = Vec<(PathBuf, Vec<u8>)>;

fn unpack(backup: &Snapshot) {
    backup.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
}

fn change_pin(rig: &Rig) {
    rig.user().ask(Request::SetPin { old: PIN, new: b"another" }).unwrap();
}

fn change_and_replace(rig: &Rig) {
    change_pin(rig);
    rig.initialize();
    rig.user().generate("later");
    rig.init_token();
}

#[test]
fn a_backup_over_a_changed_token_is_refused_until_one_is_chosen() {
    for change in [Rig::init_token, change_pin, change_and_replace] {
        let mut rig = Rig::new();
        let (key, backup) = (rig.user().generate("key"), rig.snapshot());
        change(&rig);
        rig.stop();
        let newer = rig.files("token-");
        unpack(&backup);

        let mixed = rig.snapshot();
        assert!(!rig.try_start() && rig.snapshot() == mixed, "{}", rig.log());
        let names = newer.iter().map(|path| path.file_name().unwrap().to_str().unwrap());
        let names = Vec::from_iter(names).join(" ");
        assert_mentions(rig.log(), &["move the files", "revision 1 of", "1 object files", &names]);

        newer.iter().for_each(|path| fs::remove_file(path).unwrap());
        rig.start();
        rig.user().assert_signs(key);
    }
}

#[test]
fn a_backup_over_the_same_token_brings_deleted_keys_back() {
    let mut rig = Rig::new();
    let (key, backup) = (rig.user().generate("key"), rig.snapshot());
    rig.user().ask(Request::Destroy(key)).unwrap();
    let later = rig.user().generate("later");
    rig.stop();
    unpack(&backup);
    rig.start();
    [key, later].into_iter().for_each(|key| rig.user().assert_signs(key));
}

#[test]
fn the_files_of_two_stores_are_not_served_together() {
    let (mut rig, other) = (Rig::new(), Rig::new());
    change_pin(&other);
    let stray = other.files("token-").remove(0);
    rig.kill();
    fs::copy(&stray, rig.path("store").join(stray.file_name().unwrap())).unwrap();
    let before = rig.snapshot();
    assert!(!rig.try_start() && rig.log().contains("more than one token"), "{}", rig.log());
    assert!(rig.snapshot() == before);
}

/// A crash after the first copy of a new token leaves that beside all the older files.
#[test]
fn a_change_that_a_crash_has_interrupted_is_finished() {
    let mut rig = Rig::new();
    let (_, before) = (rig.user().generate("old"), rig.snapshot());
    rig.init_token();
    rig.kill();
    let second = rig.files("token-").remove(1);
    fs::write(&second, "").unwrap();
    unpack(&before);
    // With a damaged file, nothing shows whether there was a second copy.
    assert!(!rig.try_start() && rig.log().contains("more than one token"), "{}", rig.log());

    fs::remove_file(second).unwrap();
    rig.start();
    assert_eq!(rig.log_in(Role::User, PIN).err(), Some(Refusal::NoUserPin));
    assert_eq!((rig.files("token-").len(), rig.files("object-").len()), (2, 1));
}
