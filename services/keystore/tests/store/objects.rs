//! What the enclave makes of templates, changes and copies.

use crate::rig::*;

fn of_class(class: u64) -> Attributes {
    stored(b"object").with(CLASS, class.to_le_bytes())
}

fn certificate() -> Attributes {
    let value = der_of("certificate.pem");
    of_class(CERTIFICATE).with(CERTIFICATE_TYPE, X_509).with(SUBJECT, b"name").with(VALUE, value)
}

fn add_key(source: Source<'_>, private: Attributes) -> Request<'_> {
    Request::AddKey { source, private, public: None }
}

#[test]
fn a_template_that_cannot_be_kept_is_refused() {
    let rig = Rig::new();
    let user = rig.user();
    let key = |more: &[_]| add_key(NEW_P256, flags(more).or(stored(b"key")));
    let key_with = |kind, bytes: &[u8]| add_key(NEW_P256, stored(b"key").with(kind, bytes));
    let public_key = of_class(PUBLIC_KEY).with(KEY_TYPE, KeyType::P256.number().to_le_bytes());
    let on_p256 = public_key.clone().with(EC_PARAMS, KeyType::P256.curve_names()[0]);
    let cases = [
        (key(&[(EXTRACTABLE, true), (SENSITIVE, false)]), Refusal::Unprotected),
        (key(&[(PRIVATE, false)]), Refusal::Unprotected),
        (key(&[(LOCAL, true)]), Refusal::ReadOnly(LOCAL)),
        (key(&[(VERIFY, true)]), Refusal::UnknownAttribute(VERIFY)),
        (key(&[(ALWAYS_AUTHENTICATE, true)]), Refusal::BadAttribute),
        (key_with(0x8000_0001, b"vendor"), Refusal::UnknownAttribute(0x8000_0001)),
        (key_with(SIGN, &[1, 0]), Refusal::BadAttribute),
        (key_with(END_DATE, b"31.12.30"), Refusal::BadAttribute),
        (key_with(KEY_TYPE, &[0; 8]), Refusal::Inconsistent(KEY_TYPE)),
        (key_with(CLASS, &PUBLIC_KEY.to_le_bytes()), Refusal::Inconsistent(CLASS)),
        (key_with(ID, &[0; 16 << 10]), Refusal::BadAttribute),
        (add_key(Source::NewRsa { bits: 1024 }, stored(b"key")), Refusal::KeySize),
        (add_key(Source::NewRsa { bits: 2050 }, stored(b"key")), Refusal::KeySize),
        (Request::Create(stored(b"no class")), Refusal::Incomplete),
        (Request::Create(of_class(SECRET_KEY)), Refusal::BadAttribute),
        (Request::Create(of_class(CERTIFICATE).with(CERTIFICATE_TYPE, X_509)), Refusal::Incomplete),
        (
            Request::Create(certificate().with(CHECK_VALUE, [0; 3])),
            Refusal::Inconsistent(CHECK_VALUE),
        ),
        (Request::Create(public_key.with(EC_PARAMS, b"\x06\x01\x00")), Refusal::Curve),
        (Request::Create(on_p256.clone()), Refusal::Incomplete),
        (Request::Create(on_p256.with(EC_POINT, [4; 65])), Refusal::BadKey),
    ];
    for (number, (request, refusal)) in cases.into_iter().enumerate() {
        assert_eq!(user.refusal(request), refusal, "case {number}");
    }
    assert_eq!(rig.files("object-"), [] as [PathBuf; 0]);
}

#[test]
fn what_a_template_gives_is_kept_and_the_rest_has_the_standards_defaults() {
    let mut rig = Rig::new();
    let given = flags(&[(TOKEN, true), (EXTRACTABLE, true), (DERIVE, true), (UNWRAP, true)])
        .with(END_DATE, b"20301231");
    let key = rig.user().handles(add_key(NEW_P256, given.clone()))[0];
    rig.restart();
    let all = rig.user().attributes(key);
    assert_eq!(given.or(all.clone()), all);
    assert!([PRIVATE, SENSITIVE, ALWAYS_SENSITIVE, LOCAL, COPYABLE].iter().all(|&it| all.is(it)));
    assert_eq!((all.get(NEVER_EXTRACTABLE), all.get(START_DATE)), (Some(&[0][..]), Some(&[][..])));
    assert_eq!(all.number(KEY_GEN_MECHANISM), Some(cryptoki_sys::CKM_EC_KEY_PAIR_GEN));
    assert!(all.get(PUBLIC_KEY_INFO).unwrap().ends_with(&all.get(EC_POINT).unwrap()[2..]));
}

#[test]
fn data_is_private_unless_it_says_otherwise() {
    let rig = Rig::new();
    let user = rig.user();
    let [hidden, open] = [of_class(DATA), of_class(DATA).with(PRIVATE, [0])]
        .map(|template| user.handles(Request::Create(template.with(VALUE, b"text")))[0]);
    let stranger = rig.anonymous();
    assert_eq!(stranger.handles(Request::Find(Attributes::default().with(VALUE, b"text"))), [open]);
    assert_eq!(stranger.refusal(Request::Attributes(hidden)), Refusal::NoSuchObject);
    for request in [Request::Destroy(open), Request::Create(certificate())] {
        assert_eq!(stranger.refusal(request), Refusal::NotLoggedIn);
    }
}

#[test]
fn only_the_officer_makes_or_changes_what_is_trusted() {
    let rig = Rig::new();
    let (user, officer) = (rig.user(), rig.log_in(Role::Officer, OFFICER_PIN).unwrap());
    let (trust, rename) = (flags(&[(TRUSTED, true)]), stored(b"another"));
    let trusted = officer.handles(Request::Create(trust.clone().or(certificate())))[0];
    let plain = user.handles(Request::Create(certificate()))[0];
    for request in [
        Request::Create(trust.clone().or(certificate())),
        Request::SetAttributes(plain, trust.clone()),
        Request::SetAttributes(trusted, rename.clone()),
        Request::Copy(trusted, rename),
    ] {
        assert_eq!(user.refusal(request), Refusal::ReadOnly(TRUSTED));
    }
    officer.ask(Request::SetAttributes(plain, trust.clone())).unwrap();
    assert_eq!(rig.anonymous().handles(Request::Find(trust)).len(), 2);
}

#[test]
fn no_change_or_copy_weakens_a_key() {
    let rig = Rig::new();
    let user = rig.user();
    let key = user.generate("key");
    for weaker in [(SENSITIVE, false), (EXTRACTABLE, true), (NEVER_EXTRACTABLE, false)] {
        for request in [Request::SetAttributes, Request::Copy] {
            assert_eq!(user.refusal(request(key, flags(&[weaker]))), Refusal::ReadOnly(weaker.0));
        }
    }
    let public = flags(&[(TOKEN, false), (PRIVATE, false)]);
    assert_eq!(user.refusal(Request::Copy(key, public.clone())), Refusal::Inconsistent(PRIVATE));
    assert_eq!(user.refusal(Request::SetAttributes(key, public)), Refusal::ReadOnly(TOKEN));

    let fixed = flags(&[(SIGN, false), (MODIFIABLE, false)]);
    let fixed = user.handles(Request::Copy(key, fixed))[0];
    let may_sign = || flags(&[(SIGN, true)]);
    assert_eq!(user.refusal(Request::Sign(fixed, Signing::Ecdsa, &[0; 32])), Refusal::NotPermitted);
    assert_eq!(user.refusal(Request::SetAttributes(fixed, may_sign())), Refusal::NotPermitted);
    assert_eq!(user.refusal(Request::Copy(fixed, may_sign())), Refusal::ReadOnly(SIGN));

    user.ask(Request::SetAttributes(key, flags(&[(COPYABLE, false)]))).unwrap();
    assert_eq!(user.refusal(Request::Copy(key, flags(&[]))), Refusal::NotPermitted);
    user.assert_signs(key);

    // A short key, or one that needs no PIN, cannot reach the store as a copy.
    for (source, private, refusal) in [
        (Source::NewRsa { bits: 1024 }, flags(&[]), Refusal::KeySize),
        (NEW_P256, flags(&[(PRIVATE, false)]), Refusal::Unprotected),
    ] {
        let brief = user.handles(add_key(source, private))[0];
        assert_eq!(user.refusal(Request::Copy(brief, stored(b"kept"))), refusal);
    }
}

#[test]
fn a_session_key_is_its_makers_alone_and_is_stored_only_as_a_copy() {
    let mut rig = Rig::new();
    let (user, other) = (rig.user(), rig.user());
    let key = user.handles(add_key(NEW_P256, flags(&[])))[0];
    user.assert_signs(key);
    assert_eq!((other.private_keys(None), rig.files("object-")), (vec![], vec![]));
    assert_eq!(other.refusal(Request::Sign(key, Signing::Ecdsa, &[0; 32])), Refusal::NoSuchObject);

    let (copy, point) =
        (user.handles(Request::Copy(key, stored(b"kept"))), user.attribute(key, EC_POINT));
    rig.restart();
    assert_eq!(
        (rig.user().private_keys(None), rig.user().attribute(copy[0], EC_POINT)),
        (copy, point)
    );
}

#[test]
fn one_client_cannot_take_all_the_room_for_session_objects() {
    let rig = Rig::new();
    let large =
        || flags(&[(PRIVATE, false)]).with(CLASS, DATA.to_le_bytes()).with(VALUE, [0; 16_000]);
    let greedy = rig.anonymous();
    let refusal = (0..600).find_map(|_| greedy.ask(Request::Create(large())).err());
    assert_eq!(refusal, Some(Refusal::Full));
    rig.anonymous().handles(Request::Create(large()));
    greedy.ask(Request::CloseSession).unwrap();
    greedy.handles(Request::Create(large()));
}
