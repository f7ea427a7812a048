//! Operations of ring and aws-lc-rs, to check and to time.

use aws_lc_rs::encoding::AsDer;

/// A name, and a function that does the operation once.
pub type Operation = (String, Box<dyn FnMut()>);

pub fn operations() -> Vec<Operation> {
    let key = rsa_key();
    ring::operations(&key).into_iter().chain(aws_lc::operations(&key)).collect()
}

/// Generates a key in PKCS #8, which ring cannot do.
fn rsa_key() -> Vec<u8> {
    let key = aws_lc_rs::rsa::KeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
    key.as_der().unwrap().as_ref().to_vec()
}

/// The two libraries have one interface, but for the generator that ring's P-256 keys take.
macro_rules! library {
    ($module:ident, $library:ident, $($random:expr)?) => {
        pub(crate) mod $module {
            use std::hint::black_box;

            use ::$library::aead::{Aad, LessSafeKey, Nonce, UnboundKey, AES_256_GCM};
            use ::$library::rand::SystemRandom;
            use ::$library::signature::*;

            fn seal() -> impl Fn(&mut [u8]) -> Vec<u8> {
                let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &[1; 32]).unwrap());
                move |bytes| {
                    let nonce = Nonce::assume_unique_for_key([2; 12]);
                    key.seal_in_place_separate_tag(nonce, Aad::empty(), bytes).unwrap().as_ref().to_vec()
                }
            }

            fn p256() -> EcdsaKeyPair {
                let algorithm = &ECDSA_P256_SHA256_FIXED_SIGNING;
                let key = EcdsaKeyPair::generate_pkcs8(algorithm, &SystemRandom::new()).unwrap();
                EcdsaKeyPair::from_pkcs8(algorithm, key.as_ref() $(, $random)?).unwrap()
            }

            fn sign(key: &RsaKeyPair) -> [u8; 256] {
                let mut signature = [0; 256];
                key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), b"text", &mut signature).unwrap();
                signature
            }

            /// Verifies a signature of each kind, and returns the tag of a long message.
            pub(crate) fn check() -> String {
                let (p256, rsa) = (p256(), RsaKeyPair::from_pkcs8(&super::rsa_key()).unwrap());
                let signature = p256.sign(&SystemRandom::new(), b"text").unwrap();
                let public = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, p256.public_key());
                public.verify(b"text", signature.as_ref()).unwrap();
                let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, rsa.public_key());
                public.verify(b"text", &sign(&rsa)).unwrap();
                hex::encode(seal()(&mut crate::text().into_bytes()))
            }

            pub(super) fn operations(rsa_key: &[u8]) -> [super::Operation; 3] {
                let (seal, mut bytes) = (seal(), vec![0; 16 << 10]);
                let (p256, rsa) = (p256(), RsaKeyPair::from_pkcs8(rsa_key).unwrap());
                let name = |operation: &str| format!("{}, {operation}", stringify!($library));
                [
                    (name("AES-256-GCM of 16 KiB"), Box::new(move || _ = black_box(seal(&mut bytes)))),
                    (name("P-256 signature"), Box::new(move || _ = black_box(p256.sign(&SystemRandom::new(), b"text").unwrap()))),
                    (name("RSA-2048 signature"), Box::new(move || _ = black_box(sign(&rsa)))),
                ]
            }
        }
    };
}
library!(ring, ring, &SystemRandom::new());
library!(aws_lc, aws_lc_rs,);
