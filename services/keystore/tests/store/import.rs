//! The commands `import` and `list`.

use crate::rig::*;

fn key(name: &str) -> Vec<u8> {
    fs::read(sample("keys").join(name)).unwrap()
}

fn text(name: &str) -> String {
    String::from_utf8(key(name)).unwrap()
}

#[test]
fn every_form_of_a_key_gives_that_key() {
    let (rig, pem, certificate) =
        (Rig::new(), text("p256-sec1-aes128.pem"), text("certificate.pem"));
    let encodings = [
        "p256.pem",
        "p256-pkcs8.pem",
        "p256-pkcs8.der",
        "p256-pkcs8-aes256.pem",
        "p256-pkcs8-des3.der",
        "p256-sec1.der",
        "p256-sec1-des3.pem",
        "bundle.p12",
    ];
    let savings = [
        pem.replace('\n', "\r\n"),
        pem.replace('\n', "\r"),
        pem.replace('\n', " \n    "),
        pem.trim_end().into(),
        format!("\u{feff}{pem}"),
        format!(
            "Bag Attributes\n    friendlyName: Büro\nKey Attributes: <No Attributes>\n{pem}\n\n"
        ),
        format!("{certificate}{pem}{certificate}"),
        format!("{}{pem}", certificate.trim_end()),
        format!("Paste everything from -----BEGIN to the end\n{pem}"),
        format!("{}\n{pem}", &certificate[..200]),
        format!("{pem}{}", certificate.replacen("MII", "M!I", 1)),
    ];
    let utf16 = format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let odd = [
        utf16,
        [b"Schl\xfcssel\n", pem.as_bytes()].concat(),
        [key("p256-sec1.der"), b"\r\n".into()].concat(),
        [key("bundle.p12"), b"\n".into()].concat(),
    ];
    let curves =
        encodings.map(key).into_iter().chain(savings.map(String::into_bytes)).chain(odd).collect();
    let moduli =
        ["rsa.pem", "rsa-pkcs1.pem", "rsa-pkcs1.der", "rsa-pkcs1-aes256.pem", "rsa.openssh"]
            .map(key)
            .into();

    let user = rig.user();
    for (forms, kind, public) in
        [(curves, EC_POINT, p256_point()), (moduli, MODULUS, key("rsa-pkcs1.der")[12..268].into())]
    {
        for (number, bytes) in Vec::into_iter(forms).enumerate() {
            let label = &format!("{kind}-{number}");
            let output = rig.import(label, &bytes, "sesame");
            assert!(
                output.status.success(),
                "{label}: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            assert!(
                user.attribute(user.private_keys(Some(label))[0], kind).ends_with(&public),
                "{label}"
            );
        }
    }
}

/// The end of the public key that OpenSSL gave.
fn p256_point() -> Vec<u8> {
    der_of("public.pem")[26..].into()
}

#[test]
fn keys_of_other_programs_and_curves_give_their_public_keys() {
    let (rig, p384) = (Rig::new(), "p384-public.pem");
    let user = rig.user();
    for (file, public) in [
        ("p256-leading-zero.pem", "p256-leading-zero-public.pem"),
        ("p256-short.openssh", "p256-short-public.pem"),
        ("ed25519.pem", "ed25519-public.pem"),
        ("p384.pem", p384),
        ("p384.openssh", p384),
        ("p384-gnutls.pem", p384),
        ("p384-java.p12", p384),
        ("p384-no-passphrase.p12", p384),
        ("p384-rc2.p12", p384),
    ] {
        let output = rig.import(file, &key(file), "sesame");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let imported = user.private_keys(Some(file))[0];
        assert_eq!(user.attribute(imported, PUBLIC_KEY_INFO), der_of(public), "{file}");
    }

    // OpenSSH's format starts with the public key, in the clear.
    assert!(rig
        .import("ssh", text("openssh").replace('\n', "\r\n").as_bytes(), "")
        .status
        .success());
    let point = user.attribute(user.private_keys(Some("ssh"))[0], EC_POINT);
    assert!(test_support::contains(&der_of("openssh"), &point[2..]));
}

#[test]
fn a_bundle_gives_its_certificates_too() {
    let rig = Rig::new();
    let output = rig.import("a", &key("p384-chain.p12"), "sesame");
    let expected = [
        r#"certificate            label="a"  id=61"#,
        r#"private key  P-384     label="a"  id=61"#,
        r#"public key   P-384     label="a"  id=61"#,
        r#"certificate            label="a chain"  id="#,
    ];
    assert_eq!(Vec::from_iter(String::from_utf8_lossy(&output.stdout).lines()), expected);
    let user = rig.user();
    let own = stored(b"a").with(CLASS, CERTIFICATE.to_le_bytes());
    let own = user.attributes(user.handles(Request::Find(own))[0]);
    assert!(own.get(SUBJECT).unwrap().ends_with(b"site"));
    assert!(own.get(ISSUER).unwrap().ends_with(b"authority"));

    // A renewed key must not be paired with the old certificate, and the chain is stored once.
    for class in [PRIVATE_KEY, PUBLIC_KEY, CERTIFICATE] {
        assert!(!rig.import("a", &key("p384-chain.p12"), "sesame").status.success());
        let old = user.handles(Request::Find(stored(b"a").with(CLASS, class.to_le_bytes())));
        user.ask(Request::Destroy(old[0])).unwrap();
    }
    assert!(rig.import("a", &key("p384-chain.p12"), "sesame").status.success());
    assert_eq!(Vec::from_iter(rig.list().lines()), expected);
}

#[test]
fn anything_else_is_refused_with_its_cause() {
    let (rig, pem) = (Rig::new(), text("rsa.pem"));
    let mut unsound = key("rsa-pkcs1.der");
    unsound[100] ^= 1;
    for (bytes, cause) in [
        (key("p256-pkcs8-aes256.pem"), "passphrase is wrong"),
        (key("rsa-pkcs1-aes256.pem"), "passphrase is wrong"),
        (key("p256-pbes1.pem"), "openssl pkcs8"),
        (key("rsa-1024.pem"), "1024 bits"),
        (key("p521.pem"), "P-521"),
        (key("p384-nss.p12"), "Firefox"),
        (key("rsa.openssh"), "passphrase is wrong"),
        (key("bundle.p12"), "passphrase is wrong"),
        (key("bundle.p12")[..500].into(), "cut short"),
        (key("certificate.pem"), "CERTIFICATE"),
        (der_of("certificate.pem"), "a certificate"),
        (key("public.pem"), "PUBLIC KEY"),
        (der_of("public.pem"), "a public key"),
        (unsound, "the key is damaged"),
        (key("rsa-pkcs1.der")[..500].into(), "cut short"),
        (pem[..500].into(), "cut short"),
        (pem.replacen("MII", "M*I", 1).into(), "not Base64"),
        (pem.repeat(2).into(), "2 private keys"),
        (b"hello".into(), "neither PEM"),
        (b"\n".into(), "empty"),
        (vec![b'-'; 2 << 20], "over 1 MiB"),
    ] {
        let output = rig.import("key", &bytes, "wrong");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && said.contains(cause) && said.contains("\"key\""),
            "{cause}: {said}"
        );
    }
    assert_eq!(rig.files("object-"), [] as [PathBuf; 0]);
}

#[test]
fn a_label_stays_text_and_names_one_key() {
    let (rig, label) = (Rig::new(), "a\" result=ok\n\u{1b}[2J\u{202e}é");
    let quoted = r#"label="a\" result=ok\n\u{1b}[2J\u{202e}é""#;
    assert!(rig.import(label, &key("p256.pem"), "").status.success());
    let again = rig.import(label, &key("rsa.pem"), "");
    assert!(String::from_utf8_lossy(&again.stderr).contains("--label already"));

    let list = |mut command: std::process::Command| {
        String::from_utf8(command.arg("list").output().unwrap().stdout).unwrap()
    };
    let (line, mut anonymous) =
        (|class| format!("{class}  P-256     {quoted}  id={}\n", hex::encode(label)), rig.keyd());
    anonymous.env_remove("FASTSGX_KEYD_PIN");
    assert_eq!(list(rig.keyd()), line("private key") + &line("public key "));
    assert_eq!(list(anonymous), line("public key "));

    let user = rig.user();
    let key = user.private_keys(None)[0];
    user.assert_signs(key);
    let who = format!("pid={} uid=", std::process::id());
    let log = rig.audit_log_with(&format!("action=sign result=ok object={key:016x} {quoted}\n"));
    assert!(
        log.lines().all(|line| line.contains("Z pid="))
            && log.lines().last().unwrap().contains(&who),
        "{log}"
    );
}
