//! Copying a store to another server.

use test_support::{is_in_a_region, Process};

use crate::rig::*;

fn empty(image: Option<PathBuf>) -> Rig {
    let mut rig = Rig::empty();
    rig.image = image;
    rig.start();
    rig
}

/// Starts `send`. The shell runs `pipeline`, in which `receive` stands for that command.
fn send(from: &Rig, to: &Rig, pipeline: &str) -> Process {
    let script = format!(r#"receive() {{ "$0" receive --socket "$TO"; }}; {pipeline}"#);
    let mut command = from.keyd();
    command.args(["send", "sh", "-c", &script, env!("CARGO_BIN_EXE_fastsgx-keyd")]);
    Process::start(command.env("TO", to.path("socket")))
}

/// Returns the messages that `from` has for `to`, in order.
fn parts(from: &Rig, to: &Client, owner: [u8; 32]) -> Vec<Vec<u8>> {
    let officer = from.log_in(Role::Officer, OFFICER_PIN).unwrap();
    let mut parts =
        vec![officer.bytes(Request::BeginSend(&to.bytes(Request::BeginReceive(owner))))];
    while let Answer::Bytes(part) = officer.ask(Request::Send).unwrap() {
        parts.push(part.to_vec());
    }
    parts
}

fn owner(rig: &Rig) -> [u8; 32] {
    socket::read(&rig.path("socket"), socket::OWNER).unwrap()
}

#[test]
fn a_copy_has_every_object_and_pin_and_shows_no_key_on_its_way() {
    let (mut from, mut to) = (Rig::with_store("format-1"), empty(None));
    from.start();
    let before = from.snapshot();
    send(&from, &to, "tee carried | receive").succeed();
    assert!(from.snapshot() == before);
    from.audit_log_with("action=send result=ok");
    to.audit_log_with("action=receive result=ok");

    let scalar = &fs::read(sample("keys/p256-sec1.der")).unwrap()[7..39];
    let carried = fs::read(from.path("carried")).unwrap();
    assert!(carried.len() > 4000 && !test_support::contains(&carried, scalar));
    assert!(![&from, &to].iter().any(|rig| is_in_a_region(rig.pid() as u32, scalar)));

    let key = from.user().private_keys(Some("p256"))[0];
    to.user().assert_signs(key);
    to.restart();
    assert_eq!(to.list(), fs::read_to_string(sample("format-1.list")).unwrap());
    to.user().assert_signs(key);
    to.log_in(Role::Officer, OFFICER_PIN).unwrap();
    let names = |rig: &Rig| {
        Vec::from_iter(rig.files("object-").iter().map(|it| it.file_name().unwrap().to_owned()))
    };
    assert_eq!(names(&to), names(&from));
    assert_mentions(send(&from, &to, "receive").fail().errors(), &["only an empty one"]);
}

#[test]
fn only_the_officer_sends() {
    let (from, to) = (Rig::new(), empty(None));
    let offer = to.anonymous().bytes(Request::BeginReceive(owner(&to)));
    for client in [from.anonymous(), from.user()] {
        assert_eq!(client.refusal(Request::BeginSend(&offer)), Refusal::NotLoggedIn);
        assert_eq!(client.refusal(Request::Send), Refusal::NotLoggedIn);
    }
    assert_mentions(send(&from, &to, "echo Welcome to the host").fail().errors(), &["Welcome"]);
}

#[test]
fn a_copy_that_is_cut_changed_or_replayed_changes_neither_store() {
    let (from, to) = (Rig::new(), empty(None));
    let (key, _) = (from.user().generate("one"), from.user().generate("two"));
    let (before, receiver, owner) = (from.snapshot(), to.anonymous(), owner(&to));
    let earlier = parts(&from, &receiver, owner);
    type Parts = Vec<Vec<u8>>;
    let harms: [&dyn Fn(&mut Parts); 6] = [
        &|parts| parts[0][0] ^= 1,
        &|parts| parts[2][9] ^= 1,
        &|parts| parts.swap(1, 2),
        &|parts| drop(parts.remove(1)),
        &|parts| parts[3] = earlier[3].clone(),
        &|parts| *parts = earlier.clone(),
    ];
    for harm in harms {
        let mut parts = parts(&from, &receiver, owner);
        harm(&mut parts);
        let sent =
            parts.iter().try_for_each(|it| receiver.ask(Request::Receive(owner, it)).map(drop));
        assert!(matches!(sent, Err(Refusal::Transfer(_))), "{sent:?}");
    }
    // The last part never comes.
    for part in &parts(&from, &receiver, owner)[..3] {
        receiver.ask(Request::Receive(owner, part)).unwrap();
    }
    assert_mentions(send(&from, &to, "head -c 100 | receive").fail().errors(), &["not confirmed"]);
    assert!(from.snapshot() == before && to.snapshot().is_empty());

    send(&from, &to, "receive").succeed();
    to.user().assert_signs(key);
}

#[test]
fn a_receiver_that_fails_or_dies_while_it_writes_is_empty_again() {
    let (from, mut to) = (Rig::new(), empty(None));
    let user = from.user();
    (0..300).for_each(|_| _ = user.generate("key"));
    let large = stored(b"large").with(CLASS, DATA.to_le_bytes()).with(VALUE, [7; 15_000]);
    user.handles(Request::Create(large));

    to.limit_files(10_000);
    assert_mentions(send(&from, &to, "receive").fail().errors(), &["cannot write to its store"]);
    assert!(to.snapshot().is_empty());

    // The kill may come after the last write, and the copy is then whole.
    to.restart();
    let sender = send(&from, &to, "receive");
    await_true("it writes", || !to.files("object-").is_empty());
    to.restart();
    drop(sender);
    if to.files("token-").is_empty() {
        assert!(to.snapshot().is_empty(), "{}", to.log());
        send(&from, &to, "receive").succeed();
    }
    assert_eq!(to.list(), from.list());
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_signed_store_goes_only_to_its_own_product_at_no_older_version() {
    let mut from = Rig::empty();
    let sign = crate::upgrade::signer(from.path("images"));
    from.image = sign("ours", 1, 2);
    from.start();
    from.initialize();
    let key = from.user().generate("key");
    for image in [sign("theirs", 1, 2), sign("ours", 2, 2), sign("ours", 1, 1), None] {
        let to = empty(image);
        assert_mentions(send(&from, &to, "receive").fail().errors(), &["enclave is refused"]);
        assert!(to.snapshot().is_empty());
    }

    let mut to = empty(sign("ours", 1, 3));
    assert_mentions(send(&Rig::new(), &to, "receive").fail().errors(), &["enclave is refused"]);
    send(&from, &to, "receive").succeed();
    to.restart();
    to.user().assert_signs(key);
}
