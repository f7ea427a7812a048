//! What the enclave allows to whom, whatever the module would check first.

use crate::rig::*;

#[test]
fn only_the_user_sees_uses_or_changes_a_key() {
    let rig = Rig::new();
    let key = rig.user().generate("key");
    let mut forger = rig.anonymous();
    forger.context.login_id = Some([7; 16]);
    for (client, refusal) in [
        (rig.anonymous(), Refusal::NotLoggedIn),
        (rig.log_in(Role::Officer, OFFICER_PIN).unwrap(), Refusal::NotLoggedIn),
        (forger, Refusal::StaleLogin),
    ] {
        let uses = [
            Request::Sign(key, Signing::Ecdsa, &[0; 32]),
            Request::Decrypt(key, Padding::None, &[0; 256]),
        ];
        for request in uses.into_iter().chain([new_pair(b"")]) {
            assert_eq!(client.refusal(request), refusal);
        }
        let unseen = if refusal == Refusal::StaleLogin { refusal } else { Refusal::NoSuchObject };
        for request in [
            Request::Destroy(key),
            Request::SetAttributes(key, Attributes::default()),
            Request::Copy(key, flags(&[(TOKEN, false), (PRIVATE, false)])),
            Request::Attributes(key),
        ] {
            assert_eq!(client.refusal(request), unseen);
        }
    }
    assert_eq!(rig.anonymous().private_keys(None), []);
    assert_eq!(rig.user().refusal(Request::InitPin(b"mine now")), Refusal::NotLoggedIn);
    rig.audit_log_with("action=sign result=not-logged-in");
}

#[test]
fn an_empty_store_is_initialized_only_with_the_owners_secret() {
    use std::os::unix::fs::MetadataExt;
    let mut rig = Rig::empty();
    rig.start();
    for owner in [None, Some([0; 32])] {
        let request = Request::InitToken { officer_pin: b"mine", label: [0; 32], owner };
        assert_eq!(rig.anonymous().refusal(request), Refusal::NotOwner);
    }
    assert_eq!(rig.anonymous().refusal(Request::BeginReceive([0; 32])), Refusal::NotOwner);
    assert_eq!(fs::metadata(rig.path("socket.owner")).unwrap().mode() & 0o777, 0o600);
    assert!(rig.snapshot().is_empty() && rig.log().contains("the store is empty"));
}

#[test]
fn a_wrong_pin_holds_up_every_client_of_its_user_and_changes_nothing() {
    let rig = Rig::new();
    let (key, start) = (rig.user().generate("key"), Instant::now());
    assert_eq!(rig.log_in(Role::User, b"guess").err(), Some(Refusal::WrongPin));
    assert_eq!(
        rig.anonymous().refusal(Request::SetPin { old: b"guess", new: b"mine" }),
        Refusal::WrongPin
    );
    assert_eq!(
        rig.anonymous().refusal(Request::InitToken {
            officer_pin: b"guess",
            label: [0; 32],
            owner: None
        }),
        Refusal::WrongPin
    );
    rig.user().assert_signs(key);
    assert!(start.elapsed() >= Duration::from_millis(250 + 500));
    rig.audit_log_with("action=login result=wrong-pin");
}

#[test]
fn a_login_ends_with_its_client_a_new_pin_or_a_new_token() {
    let rig = Rig::new();
    let sign =
        |client: &Client, key| client.ask(Request::Sign(key, Signing::Ecdsa, &[0; 32])).err();
    let (user, leaver) = (rig.user(), rig.user());
    let (key, heir) = (user.generate("key"), Client { context: leaver.context, ..rig.anonymous() });
    drop(leaver);
    await_true("the login has ended", || sign(&heir, key) == Some(Refusal::StaleLogin));

    rig.log_in(Role::Officer, OFFICER_PIN).unwrap().ask(Request::InitPin(b"new pin")).unwrap();
    assert_eq!(sign(&user, key), Some(Refusal::StaleLogin));
    let user = rig.log_in(Role::User, b"new pin").unwrap();
    user.assert_signs(key);

    rig.initialize();
    assert_eq!(
        (sign(&user, key), sign(&rig.user(), key)),
        (Some(Refusal::StaleLogin), Some(Refusal::NoSuchObject))
    );
    assert_eq!((rig.files("object-").len(), rig.files("token-").len()), (0, 2));
}

#[test]
fn a_key_is_deleted_under_its_signers_and_its_handle_is_then_stale() {
    let rig = Rig::new();
    let user = rig.user();
    for _ in 0..10 {
        let key = user.generate("key");
        let sign =
            || (0..).find_map(|_| user.ask(Request::Sign(key, Signing::Ecdsa, &[0; 32])).err());
        thread::scope(|scope| {
            let signers = [(); 3].map(|()| scope.spawn(sign));
            user.ask(Request::Destroy(key)).unwrap();
            assert_eq!(
                signers.map(|signer| signer.join().unwrap()),
                [const { Some(Refusal::NoSuchObject) }; 3]
            );
        });
    }
}
