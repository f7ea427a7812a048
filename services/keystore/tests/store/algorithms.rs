//! The enclave's results, against those of other implementations.

use fastsgx_keystore_protocol::MAX_MESSAGE;
use ring::agreement::{self, EphemeralPrivateKey, UnparsedPublicKey};
use rsa::pkcs8::DecodePrivateKey;
use rsa::traits::PublicKeyParts;

use crate::rig::*;

fn import(user: &Client, name: &str, private: Attributes) -> Handle {
    user.handles(Request::AddKey { source: Source::Pkcs8(&der_of(name)), private, public: None })[0]
}

/// The crate `rsa` rejects implicitly too, so the two must agree on the synthetic bytes.
#[test]
fn bad_pkcs1_padding_gives_the_standards_synthetic_message_and_no_error() {
    let rig = Rig::new();
    let user = rig.user();
    for name in ["rsa.pem", "rsa-1024.pem"] {
        let ours = import(&user, name, flags(&[]));
        let theirs = rsa::PrivateKey::from_pkcs8_der(&der_of(name)).unwrap();
        let size = theirs.size();
        let with_zeros_at = |start: [u8; 2], zeros: &[usize]| {
            let mut block = [&start[..], &vec![9; size - 2]].concat();
            zeros.iter().for_each(|&at| block[at] = 0);
            block
        };
        let good = [&[10][..], &[size - 1], &[20, 30]].map(|zeros| with_zeros_at([0, 2], zeros));
        let bad = [&[][..], &[2], &[9], &[9, 40]].map(|zeros| with_zeros_at([0, 2], zeros));
        let bad = bad.into_iter().chain((3..30).map(|kind| with_zeros_at([0, kind], &[50])));
        let bad = bad.chain([[1, 2], [0, 1]].map(|start| with_zeros_at(start, &[50])));
        for (number, block) in good.into_iter().chain(bad).enumerate() {
            let plain = rsa::BoxedUint::from_be_slice(&block, theirs.n_bits_precision()).unwrap();
            let ciphertext = rsa::hazmat::rsa_encrypt(&theirs, &plain).unwrap().to_be_bytes();
            let message = user.bytes(Request::Decrypt(ours, Padding::Pkcs1, &ciphertext));
            let expected = theirs.decrypt(rsa::Pkcs1v15Encrypt, &ciphertext).unwrap();
            assert_eq!(message, expected, "{name}, block {number}");
            assert!(number >= 3 || block.ends_with(&[&[0], &message[..]].concat()));
        }
    }
}

#[test]
fn a_key_that_may_only_sign_gives_no_raw_result() {
    let rig = Rig::new();
    let user = rig.user();
    let key = import(&user, "rsa.pem", flags(&[(DECRYPT, false)]));
    assert_eq!(user.bytes(Request::Sign(key, Signing::Pkcs1(None), &[1])).len(), 256);
    assert_eq!(user.refusal(Request::Sign(key, Signing::RawRsa, &[1])), Refusal::NotPermitted);
    let too_short = Request::Sign(key, Signing::Pkcs1(Some(Hash::Sha256)), &[0; 20]);
    assert_eq!(user.refusal(too_short), Refusal::DataLength);
    assert_eq!(user.refusal(Request::Sign(key, Signing::EdDsa, &[1])), Refusal::WrongKeyType);
}

#[test]
fn ed25519_signs_messages_up_to_its_limit() {
    let rig = Rig::new();
    let (user, public) = (rig.user(), der_of("ed25519-public.pem"));
    let key = import(&user, "ed25519.pem", flags(&[]));
    for message in [vec![], vec![7; MAX_MESSAGE]] {
        let signature = user.bytes(Request::Sign(key, Signing::EdDsa, &message));
        let public =
            ring::signature::UnparsedPublicKey::new(&ring::signature::ED25519, &public[12..]);
        public.verify(&message, &signature).unwrap();
    }
    let too_long = Request::Sign(key, Signing::EdDsa, &[0; 2 * MAX_MESSAGE]);
    assert_eq!(user.refusal(too_long), Refusal::DataLength);
}

#[test]
fn ecdh_gives_the_peers_secret_unless_that_is_sensitive() {
    let rig = Rig::new();
    let user = rig.user();
    for (name, curve) in
        [("p256-pkcs8.pem", &agreement::ECDH_P256), ("p384-pkcs8.pem", &agreement::ECDH_P384)]
    {
        let key = import(&user, name, flags(&[(DERIVE, true)]));
        let peer = EphemeralPrivateKey::generate(curve, &ring::rand::SystemRandom::new()).unwrap();
        let mut point = peer.compute_public_key().unwrap().as_ref().to_vec();
        let ours = UnparsedPublicKey::new(curve, user.attribute(key, EC_POINT)[2..].to_vec());
        let secret = agreement::agree_ephemeral(peer, &ours, <[u8]>::to_vec).unwrap();

        let derive =
            |point: &[u8], template| user.handles(Request::Derive(key, point, template))[0];
        assert_eq!(user.attribute(derive(&point, flags(&[])), VALUE), secret);
        let (wrapped, short) =
            ([&[4, point.len() as u8], &point[..]].concat(), 16_u64.to_le_bytes());
        let short = derive(&wrapped, flags(&[]).with(VALUE_LEN, short));
        assert_eq!(user.attribute(short, VALUE), secret[secret.len() - 16..]);

        let hidden = derive(&point, flags(&[(SENSITIVE, true)]));
        assert_eq!(user.attributes(hidden).get(VALUE), None);
        assert!(!user.handles(Request::Find(flags(&[]).with(VALUE, secret))).contains(&hidden));
        assert_eq!(user.refusal(Request::Derive(key, &point, stored(b""))), Refusal::Unprotected);

        let signing_only = import(&user, name, flags(&[]));
        let forbidden = Request::Derive(signing_only, &point, flags(&[]));
        assert_eq!(user.refusal(forbidden), Refusal::NotPermitted);
        point[9] ^= 1;
        for off_curve in [&point[..], &[0], &[]] {
            assert_eq!(user.refusal(Request::Derive(key, off_curve, flags(&[]))), Refusal::BadData);
        }
    }
}
