//! The other operations, against SoftHSM. Each has a fixed input, for which OpenSSL gives the result.

use cryptoki_sys::*;
use test_support::keystore::installed::{Need, P11TOOL, SOFTHSM};
use test_support::keystore::{Backend, Key};

use crate::module::{mechanism, Module};
use crate::signatures::to_sign;
use crate::timing::{Bench, Digest, Operation};

pub const NEEDS: &[Need] = &[SOFTHSM, P11TOOL];

const MESSAGE: Digest = [7; 32];
const EACH_TURN: u64 = 10;

/// Times `run` with each module, and with its handle of the key's half of this class.
fn compare(
    bench: &Bench,
    (work, key, class): (&str, Key, CK_OBJECT_CLASS),
    expected: &[u8],
    run: impl Fn(&Module, CK_OBJECT_HANDLE) -> Vec<u8>,
) {
    let operations = bench.modules.iter().map(|(name, module)| {
        let (handle, run) = (module.find(key, class), &run);
        (*name, Box::new(move |_: &Digest| run(module, handle)) as Operation)
    });
    let title = format!("{work} with {key}");
    bench.compare(&title, EACH_TURN, operations.collect(), &|_, result| result == expected);
}

pub fn run(backend: &Backend, is_quick: bool) {
    let bench = &Bench::new(backend, &Key::ALL, is_quick);
    let token = &bench.token;
    token.write("message", MESSAGE);
    let pkeyutl = |arguments: String| {
        token.openssl(&format!("pkeyutl {arguments} -out result"));
        token.take("result")
    };

    let key = Key::Ed25519;
    let signature = pkeyutl(format!("-sign -rawin -inkey {key}.key -in message"));
    compare(bench, ("Signatures", key, CKO_PRIVATE_KEY), &signature, |module, handle| {
        module.sign(mechanism(CKM_EDDSA, &()), handle, &MESSAGE)
    });

    // SoftHSM has OAEP only with SHA-1.
    let oaep = CK_RSA_PKCS_OAEP_PARAMS {
        hashAlg: CKM_SHA_1,
        mgf: CKG_MGF1_SHA1,
        source: CKZ_DATA_SPECIFIED,
        ..Default::default()
    };
    for (padding, how) in
        [("pkcs1", mechanism(CKM_RSA_PKCS, &())), ("oaep", mechanism(CKM_RSA_PKCS_OAEP, &oaep))]
    {
        let (key, work) = (Key::RSA, format!("Decryption ({padding})"));
        let options = format!("-inkey {key}.key -pkeyopt rsa_padding_mode:{padding}");
        let ciphertext = pkeyutl(format!("-encrypt {options} -in message"));
        compare(bench, (&work, key, CKO_PRIVATE_KEY), &MESSAGE, |module, handle| {
            module.decrypt(how, handle, &ciphertext)
        });
    }

    // The key is its own peer.
    for (key, point_len) in [(Key::P256, 65), (Key::P384, 97)] {
        let secret = pkeyutl(format!("-derive -inkey {key}.key -peerkey {key}.pub"));
        token.openssl(&format!("pkey -pubin -in {key}.pub -outform DER -out public"));
        let public = token.take("public");
        compare(bench, ("ECDH", key, CKO_PRIVATE_KEY), &secret, |module, handle| {
            module.agree(handle, &public[public.len() - point_len..])
        });
    }

    for key in Key::ALL {
        let ((how, data), (_, peer)) = (to_sign(key, &MESSAGE), &bench.modules[1]);
        let signature = peer.sign(how, peer.find(key, CKO_PRIVATE_KEY), &data);
        compare(bench, ("Verification", key, CKO_PUBLIC_KEY), &[], |module, handle| {
            module.verify(how, handle, [&data, &signature]);
            Vec::new()
        });
    }
}
