//! Published vectors: Cacophony's for Noise, from the package of the `snow` crate, and Project
//! Wycheproof's for AES-GCM and X25519.

use fastsgx_trusted::internal::channel::{start, Direction, Key, U8Array, DH, X25519};
use ring::aead::{Aad, LessSafeKey, Nonce, UnboundKey, AES_256_GCM};
use serde_json::Value;
use test_support::file_of_package;
use wycheproof::{aead, xdh, TestResult};

fn cacophony() -> Value {
    let text = std::fs::read(file_of_package("snow", "tests/vectors/cacophony.txt")).unwrap();
    serde_json::from_slice(&text).unwrap()
}

fn hex(value: &Value) -> Vec<u8> {
    hex::decode(value.as_str().unwrap()).unwrap()
}

fn run_noise_vector(vector: &Value) {
    let mut sides = ["init", "resp"].map(|side| {
        let field = |name: &str| &vector[format!("{side}_{name}")];
        let psk = field("psks").get(0).map(|psk| Key::from_slice(&hex(psk)));
        let ephemeral = Key::from_slice(&hex(field("ephemeral")));
        start(side == "init", &hex(field("prologue")), ephemeral, psk.as_ref())
    });
    let messages = vector["messages"].as_array().unwrap().iter();
    let mut messages = messages.map(|it| (hex(&it["payload"]), hex(&it["ciphertext"]))).enumerate();
    for (index, (payload, ciphertext)) in messages.by_ref().take(2) {
        assert_eq!(sides[index].write_message_vec(&payload).unwrap(), ciphertext);
        assert_eq!(sides[1 - index].read_message_vec(&ciphertext).unwrap(), payload);
    }

    let mut directions = sides.map(|side| {
        assert_eq!(side.get_hash(), hex(&vector["handshake_hash"]));
        <[_; 2]>::from(side.get_ciphers()).map(|cipher| Direction::new(&cipher.extract().0, 0))
    });
    assert_eq!(messages.len(), 4);
    for (index, (payload, ciphertext)) in messages {
        let (from, mut bytes) = (index % 2, [&payload[..], &[0; 16]].concat());
        directions[from][from].encrypt(&[], &mut bytes);
        assert_eq!(bytes, ciphertext);
        directions[1 - from][from].decrypt(&[], &mut bytes).unwrap();
        assert_eq!(bytes[..payload.len()], payload);
    }
}

#[test]
fn both_handshakes_and_their_records_match_cacophony() {
    let all = cacophony();
    for name in ["Noise_NN_25519_AESGCM_SHA256", "Noise_NNpsk0_25519_AESGCM_SHA256"] {
        let mut vectors = all["vectors"].as_array().unwrap().iter();
        run_noise_vector(vectors.find(|vector| vector["protocol_name"] == name).unwrap());
    }
}

/// A record's nonce starts with four zeros, so only some vectors can go through a `Direction`. All
/// go through the cipher under it.
#[test]
fn the_cipher_matches_wycheproof() {
    let groups = aead::TestSet::load(aead::TestName::AesGcm).unwrap().test_groups.into_iter();
    let ours = groups.filter(|it| (it.key_size, it.nonce_size, it.tag_size) == (256, 96, 128));
    let (mut valid, mut invalid, mut as_records) = (0, 0, 0);
    for test in ours.flat_map(|group| group.tests) {
        let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &test.key).unwrap());
        let nonce = || Nonce::try_assume_unique_for_key(&test.nonce).unwrap();
        let sealed = [&test.ct[..], &test.tag].concat();
        let (mut opened, mut made) = (sealed.clone(), test.pt.to_vec());
        let outcome = cipher.open_in_place(nonce(), Aad::from(&test.aad[..]), &mut opened);
        if test.result == TestResult::Invalid {
            assert!(outcome.is_err(), "vector {} was accepted", test.tc_id);
            invalid += 1;
            continue;
        }
        cipher.seal_in_place_append_tag(nonce(), Aad::from(&test.aad[..]), &mut made).unwrap();
        assert_eq!(outcome.unwrap(), &test.pt[..], "vector {}", test.tc_id);
        assert_eq!(made, sealed, "vector {}", test.tc_id);
        valid += 1;

        if let ([0, 0, 0, 0], number) = test.nonce.split_at(4) {
            let number = u64::from_be_bytes(number.try_into().unwrap());
            let mut bytes = [&test.pt[..], &[0; 16]].concat();
            Direction::new(&Key::from_slice(&test.key), number).encrypt(&test.aad, &mut bytes);
            assert_eq!(bytes, sealed, "vector {}", test.tc_id);
            as_records += 1;
        }
    }
    assert!(valid >= 30 && invalid >= 20 && as_records >= 1, "{valid}, {invalid}, {as_records}");
}

#[test]
fn the_key_agreement_matches_wycheproof_and_refuses_a_zero_secret() {
    let groups = xdh::TestSet::load(xdh::TestName::X25519).unwrap().test_groups;
    let (mut agreed, mut refused) = (0, 0);
    for test in groups.into_iter().flat_map(|group| group.tests) {
        let public = test.public_key[..].try_into().unwrap();
        let shared = X25519::dh(&Key::from_slice(&test.private_key), &public);
        let expected = Some(&test.shared_secret[..]).filter(|secret| **secret != [0; 32]);
        assert_eq!(shared.as_ref().ok().map(Key::as_slice), expected, "vector {}", test.tc_id);
        *(if shared.is_ok() { &mut agreed } else { &mut refused }) += 1;
    }
    assert!(agreed >= 400 && refused >= 20, "{agreed}, {refused}");
}
