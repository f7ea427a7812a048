//! A token's life under OpenSC's pkcs11-tool.

use std::fs;

use test_support::keystore::{assert_fails, Backend, Key, Process, Token, PIN, SO_PIN};

use crate::checks::make_peer;
use crate::signatures::{assert_signs, MESSAGE};
use crate::{On, Tests, ALL, BOTH};

pub fn list(tests: &mut Tests) {
    tests.add("tool::generates_keys", BOTH, &[], generates_keys);
    tests.add("tool::generates_p384_and_ed25519", ALL, &[], generates_p384_and_ed25519);
    tests.add("tool::derives", ALL, &[], derives);
    tests.add("tool::initializes", BOTH, &[], initializes);
    tests.add("tool::changes_the_pin", BOTH, &[], changes_the_pin);
    tests.add("tool::writes_reads_and_deletes", BOTH, &[], writes_reads_and_deletes);
    tests.add("tool::decrypts", BOTH, &[], decrypts);
    tests.add("tool::self_test", BOTH, &[], self_test);
    // SoftHSM 2.6 takes no raw RSA input in parts, and tells a child that it is initialized already.
    tests.add("tool::whole_self_test", &[On::Native], &[], whole_self_test);
    tests.add("tool::fork_test", &[On::Native], &[], fork_test);
}

/// Each object of a listing as its class, type, label and id, in order.
fn objects(listing: &str) -> Vec<String> {
    let mut objects = Vec::<String>::new();
    for line in listing.lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            [class, "Key", "Object;", kind, ..] => objects.push(format!("{class} {kind}")),
            ["label:" | "ID:", value] => *objects.last_mut().unwrap() += &format!(" {value}"),
            _ => {}
        }
    }
    objects.sort();
    objects
}

const ALL_OBJECTS: [&str; 4] = [
    "Private EC p-256 0256",
    "Private RSA rsa-2048 2048",
    "Public EC p-256 0256",
    "Public RSA rsa-2048 2048",
];

fn initializes(backend: &Backend) {
    assert!(Token::blank(backend).tool("--list-slots").contains("uninitialized"));

    let token = Token::with(backend, &[Key::P256]);
    let slots = token.tool("--list-slots");
    for part in [": test\n", "login required", "token initialized", "PIN initialized"] {
        assert!(slots.contains(part), "{part:?} is not in:\n{slots}");
    }

    let again = |so_pin| format!("--init-token --label second --so-pin {so_pin}");
    assert_fails(&mut token.tool_command(&again("not-the-pin")), "CKR_PIN_INCORRECT");
    assert_signs(&token, Key::P256);
    token.tool(&again(SO_PIN));
    let slots = token.tool("--list-slots");
    assert!(slots.contains(": second\n") && !slots.contains("PIN initialized"), "{slots}");
    set_pin_as_officer(&token);
    assert_eq!(objects(&token.user("--list-objects")), [""; 0]);
}

fn set_pin_as_officer(token: &Token) {
    token.tool(&format!("--login --login-type so --so-pin {SO_PIN} --init-pin --new-pin {PIN}"));
}

fn changes_the_pin(backend: &Backend) {
    let token = Token::with(backend, &[Key::P256]);
    let login = |pin| token.tool_command(&format!("--login --pin {pin} --list-objects"));
    token.user("--change-pin --new-pin another-pin");
    assert_fails(&mut login(PIN), "CKR_PIN_INCORRECT");
    assert_eq!(objects(&Process::run(&mut login("another-pin"))).len(), 2);

    // The officer replaces a forgotten PIN, and the key stays.
    set_pin_as_officer(&token);
    assert_fails(&mut login("another-pin"), "CKR_PIN_INCORRECT");
    assert_signs(&token, Key::P256);
}

fn generates_keys(backend: &Backend) {
    let token = Token::with(backend, &[]);
    for key in Key::BOTH {
        key.generate_in(&token);
        assert_signs(&token, key);
    }
    let listing = token.user("--list-objects");
    assert_eq!(objects(&listing), ALL_OBJECTS);
    let access = "sensitive, always sensitive, never extractable, local";
    assert_eq!(listing.matches(access).count(), 2, "{listing}");
    assert!(listing.contains("RSA 2048 bits"), "{listing}");
}

fn generates_p384_and_ed25519(backend: &Backend) {
    let token = Token::with(backend, &[]);
    for key in [Key::P384, Key::Ed25519] {
        key.generate_in(&token);
        assert_signs(&token, key);
    }
    let expected = [
        "Private EC p-384 0384",
        "Private EC_EDWARDS ed25519 025519",
        "Public EC p-384 0384",
        "Public EC_EDWARDS ed25519 025519",
    ];
    assert_eq!(objects(&token.user("--list-objects")), expected);
}

fn derives(backend: &Backend) {
    let token = Token::with(backend, &[]);
    for key in Key::NIST {
        key.generate_in(&token);
        let secret = make_peer(&token, key);
        let files = format!("-i {key}.peer.der -o secret");
        token.user(&format!("--derive --id {} -m ECDH1-DERIVE {files}", key.id()));
        assert_eq!(token.take("secret"), secret, "{key}");
    }
    let listing = token.user("--list-objects");
    assert!(!listing.contains("Secret Key"), "a secret has outlasted its session:\n{listing}");
}

fn writes_reads_and_deletes(backend: &Backend) {
    let token = Token::with(backend, &Key::BOTH);
    let listing = token.user("--list-objects");
    assert_eq!(objects(&listing), ALL_OBJECTS);
    assert!(!listing.contains("always sensitive") && !listing.contains("local"), "{listing}");
    assert_eq!(objects(&token.tool("--list-objects")), ALL_OBJECTS[2..], "without a login");
    for key in Key::BOTH {
        let written = fs::read_to_string(token.path(&format!("{key}.pub"))).unwrap();
        assert_eq!(key.read_from(&token), written);
    }

    token.user("--delete-object --type privkey --id 2048");
    token.user("--delete-object --type pubkey --label p-256");
    assert_eq!(objects(&token.user("--list-objects")), [ALL_OBJECTS[0], ALL_OBJECTS[3]]);
    assert_signs(&token, Key::P256);
    let sign = format!("--login --pin {PIN} --sign --id 2048 -m SHA256-RSA-PKCS -i message");
    assert_fails(&mut token.tool_command(&sign), "Private key not found");
}

fn decrypts(backend: &Backend) {
    let (token, key) = (Token::with(backend, &[Key::RSA]), Key::RSA);
    let whole_block = "x".repeat(256);
    let decrypt = format!("--decrypt --id {} -i secret -o plain -m", key.id());
    for (padding, mechanism, message) in [
        ("pkcs1", "RSA-PKCS", MESSAGE),
        ("oaep", "RSA-PKCS-OAEP --hash-algorithm SHA-1 --mgf MGF1-SHA1", MESSAGE),
        ("none", "RSA-X-509", &whole_block),
    ] {
        token.write("message", message);
        token.openssl(&format!(
            "pkeyutl -encrypt -pubin -inkey {key}.pub -pkeyopt rsa_padding_mode:{padding}
             -in message -out secret"
        ));
        token.user(&format!("{decrypt} {mechanism}"));
        assert_eq!(token.take("plain"), message.as_bytes(), "{mechanism}");
    }
    // The last one has no padding.
    let oaep = format!("--login --pin {PIN} {decrypt} RSA-PKCS-OAEP --hash-algorithm SHA-1");
    assert_fails(&mut token.tool_command(&oaep), "C_Decrypt");
}

#[track_caller]
fn assert_passes(report: &str, parts: &[&str]) {
    for part in parts.iter().chain(&["\nNo errors"]) {
        assert!(report.contains(part), "{part:?} is not in:\n{report}");
    }
}

fn self_test(backend: &Backend) {
    let token = Token::with(backend, &Key::BOTH);
    if *backend == Backend::SoftHsm {
        // It offers OAEP, but with neither the SHA-256 nor the label that this test uses.
        let offered = "CKM_SHA_1,CKM_SHA256,CKM_RSA_X_509,CKM_RSA_PKCS,CKM_SHA1_RSA_PKCS,CKM_ECDSA";
        let before = String::from_utf8(token.take("softhsm.conf")).unwrap();
        token.write("softhsm.conf", format!("{before}slots.mechanisms = {offered}\n"));
    }
    let passed = ["all 4 digest functions", "SHA256: OK", "RSA-X-509: OK", " RSA-PKCS: OK"];
    assert_passes(&token.user("--test"), &passed);
}

/// Without that option it leaves out the signatures of a token that is not hardware.
fn whole_self_test(backend: &Backend) {
    let report = Token::with(backend, &[Key::RSA]).user("--test --allow-sw");
    assert_passes(&report, &["all 4 signature functions", "SHA256-RSA-PKCS: OK", "RSA-PKCS-OAEP"]);
}

fn fork_test(backend: &Backend) {
    let report = Token::with(backend, &[Key::P256]).user("--test-fork --list-objects");
    assert!(report.contains("C_Initialize in forked child"), "{report}");
    assert_eq!(objects(&report).len(), 2, "the parent goes on");
}
