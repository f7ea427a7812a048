//! What another attached process, or a reader of the files, can learn and do.

use fastsgx_keystore_protocol::host::{AUDIT, HANDSHAKE, NOTICE};
use fastsgx_keystore_protocol::{FRAME, HELLO, SERVER};
use fastsgx_untrusted::{attach, Eid, Error, Mid};
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::traits::{PrivateKeyParts, PublicKeyParts};
use test_support::{contains, is_in_a_region, written_ranges};

use crate::rig::*;

#[test]
fn no_key_pin_or_plaintext_is_in_the_region_the_store_or_the_logs() {
    const PLAINTEXT: &[u8] = b"the treasure is under the oak";
    let (rig, read) = (Rig::new(), |name| fs::read(sample("keys").join(name)).unwrap());
    let (rsa_der, p256_der) = (read("rsa-pkcs1.der"), read("p256-sec1.der"));
    let key = rsa::PrivateKey::from_pkcs1_der(&rsa_der).unwrap();
    let numbers =
        key.primes().iter().map(|prime| prime.to_be_bytes()).chain([key.d().to_be_bytes()]);
    let numbers = numbers.map(Vec::from).chain([p256_der[7..39].into()]);
    // In both orders, since limbs are little-endian.
    let pieces = numbers
        .flat_map(|number| [number[8..24].into(), number[8..24].iter().rev().copied().collect()]);
    let secrets: Vec<Vec<u8>> = pieces
        .chain([PIN, OFFICER_PIN, PLAINTEXT].map(Vec::from))
        .chain([fs::read(rig.path("socket.owner")).unwrap()])
        .collect();
    // A buffer is used again, so the region is searched after each step.
    let look = |step: &str| {
        let files = rig.files("").into_iter().chain([rig.path("socket.pub")]);
        let files = files.map(|file| fs::read(file).unwrap()).chain([rig.log().into()]);
        for bytes in files.chain(written_ranges(rig.pid() as u32)) {
            secrets
                .iter()
                .for_each(|secret| assert!(!contains(&bytes, secret), "after {step}: {secret:x?}"));
        }
    };

    look("the PINs");
    for (label, der) in [("rsa", &rsa_der), ("p256", &p256_der)] {
        assert!(rig.import(label, der, "").status.success());
        look(label);
    }
    let user = rig.user();
    let mut padded = [&[0, 2][..], &[9; 256]].concat();
    padded.splice(255 - PLAINTEXT.len().., [&[0], PLAINTEXT].concat());
    let number = rsa::BoxedUint::from_be_slice(&padded, key.n_bits_precision()).unwrap();
    let ciphertext = rsa::hazmat::rsa_encrypt(&key, &number).unwrap().to_be_bytes();
    assert_eq!(
        user.bytes(Request::Decrypt(
            user.private_keys(Some("rsa"))[0],
            Padding::Pkcs1,
            &ciphertext
        )),
        PLAINTEXT
    );
    rig.audit_log_with("action=decrypt result=ok");
    look("a decryption");

    // The search does find what travels in the clear.
    attach(rig.path("socket")).unwrap().1.notify(SERVER, Mid(0), &rsa_der).unwrap();
    assert!(is_in_a_region(rig.pid() as u32, &secrets[0]));
}

#[test]
fn a_client_sends_no_pin_to_a_server_without_the_published_key() {
    let (rig, other) = (Rig::new(), Rig::new());
    fs::copy(other.path("socket.pub"), rig.path("socket.pub")).unwrap();
    assert!(matches!(
        rig.anonymous().connection.ask(Context::default(), &Request::Login(Role::User, PIN)),
        Err(ClientError::Impostor)
    ));
}

#[test]
fn junk_from_a_client_gets_no_answer_and_stops_nobody() {
    let rig = Rig::new();
    let (user, mut worker) = (rig.user(), attach(rig.path("socket")).unwrap().1);
    let key = user.generate("key");
    for len in [0, 1, 8, 9, 64, 200, 65_536] {
        for (to, mid) in [FRAME, HELLO, HANDSHAKE, NOTICE, Mid(0)]
            .map(|mid| (SERVER, mid))
            .into_iter()
            .chain([(Eid::HOST, AUDIT)])
        {
            let reply = worker.call(to, mid, &vec![1; len]).map(|reply| reply.to_vec());
            assert!(reply == Err(Error::Unanswered) || mid == HELLO, "{len} bytes as {mid:?}");
            worker.send(to, mid, 0).unwrap();
        }
    }
    user.assert_signs(key);
    rig.user().generate("another");
}
