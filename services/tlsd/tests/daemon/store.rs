//! The store: its key, its certificate and its format.

use std::fs;
use std::path::Path;

use fastsgx_trusted::seal::{Sealer, Storage};
use fastsgx_untrusted::{initialize, Eid, Enclave};
use test_support::tls::Image;
use test_support::{assert_mentions, await_true, succeed, Signal};

use crate::apache::Apache;
use crate::Test;

pub const TESTS: &[Test] = &[
    ("store::a_certificate_is_installed_and_renewed_while_it_serves", &[], install),
    ("store::a_bad_store_is_refused_and_left_alone", &[], bad_store),
    ("store::format_1_opens", &[], format_1),
];

/// What comes before the secret number of a key on P-256, in DER.
pub const KEY_HEAD: [u8; 5] = [2, 1, 1, 4, 32];

/// Returns the secret number of the key in a native store, which anyone can open.
pub fn native_key(store: &Path) -> [u8; 32] {
    let copy = tempfile::tempdir().unwrap();
    fs::copy(store.join("tls-key-1"), copy.path().join("tls-key-1")).unwrap();
    let (sender, receiver) = std::sync::mpsc::channel();
    let enclave = Enclave::native(move |worker| {
        sender.send(Storage::new(Sealer::signer()).get(worker, "tls-key-1")).unwrap();
        Ok(())
    });
    let (runtime, _main) = initialize([enclave.storage(copy.path())]).unwrap();
    runtime.new_worker(Eid(1)).unwrap();
    let pkcs8 = receiver.recv().unwrap().unwrap().unwrap();
    let at = pkcs8.windows(5).position(|window| window == KEY_HEAD).unwrap() + 5;
    pkcs8[at..][..32].try_into().unwrap()
}

fn install(image: &Image) {
    let apache = Apache::start();
    let folder = &apache.folder;
    let (daemon, address) =
        folder.tlsd(image, "store", apache.address, "--name 127.0.0.1 --name *.example.org");
    let reload = |pem: &[u8], expected: &str| {
        let before = daemon.errors().matches(expected).count();
        folder.write("store/certificate.pem", pem);
        daemon.signal(Signal::HUP);
        await_true(expected, || daemon.errors().matches(expected).count() > before);
    };
    folder.issue("store/request.pem", "one.pem");
    folder.issue("store/request.pem", "two.pem");
    let [one, two, ca] =
        ["one.pem", "two.pem", "ca.pem"].map(|it| String::from_utf8(folder.read(it)).unwrap());

    reload(one.as_bytes(), "presenting the new");
    apache.fetch(address, "--cacert ca.pem");
    reload(format!("{ca}{two}").as_bytes(), "not for this enclave's key");
    reload(format!("{two}{}", &ca[..200]).as_bytes(), "cut short");
    reload(
        format!("{two}-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----").as_bytes(),
        "certificate 2 is malformed",
    );
    succeed(&mut folder.command(
        "openssl x509 -req -copy_extensions copy -in store/request.pem -CA ca.pem -CAkey ca.key -days -1 -out old.pem",
    ));
    reload(&folder.read("old.pem"), "has expired");
    reload(&Vec::from_iter(two.encode_utf16().flat_map(u16::to_le_bytes)), "ASCII or UTF-8");
    assert_eq!(apache.certificate(address), one);
    // As an editor on Windows saves it, with a note between the certificates.
    reload(
        format!("\u{feff}{two}\nissuer:\n{ca}").replace('\n', "\r\n").as_bytes(),
        "presenting the new",
    );
    assert_eq!(apache.certificate(address), two);
    daemon.stop();

    let request = folder.read("store/request.pem");
    folder.tlsd(image, "store", apache.address, "").0.stop();
    assert_eq!(folder.read("store/request.pem"), request);
}

fn bad_store(image: &Image) {
    let apache = Apache::start();
    let folder = &apache.folder;
    let refusal =
        |store, options| folder.try_tlsd(image, store, apache.address, options).fail().errors();
    assert_mentions(refusal("store", "--name https://example.org"), &["is not a host name"]);
    let (daemon, _) = folder.certified_tlsd(image, "store", apache.address, "");
    assert_mentions(refusal("store", ""), &["another enclave has it"]);
    daemon.stop();

    let key = folder.read("store/tls-key-1");
    folder.write("store/tls-key-1", &key[..100]);
    assert_mentions(refusal("store", ""), &["cannot open the key"]);
    assert_eq!(folder.read("store/tls-key-1"), key[..100]);
    fs::remove_file(folder.path("store/tls-key-1")).unwrap();
    assert_mentions(refusal("store", ""), &["but not its key"]);
    assert!(!folder.path("store/tls-key-1").exists());

    folder.write("store/tls-key-1", key);
    folder.write("store/certificate.pem", folder.read("ca.pem"));
    assert_mentions(refusal("store", ""), &["certificate.pem", "not for this enclave's key"]);
}

/// The fixture is a native store, so a signed enclave must refuse it.
fn format_1(image: &Image) {
    let apache = Apache::start();
    let (folder, fixture) =
        (&apache.folder, Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/daemon/format-1"));
    fs::create_dir(folder.path("store")).unwrap();
    for file in ["tls-key-1", "certificate.pem"] {
        fs::copy(fixture.join(file), folder.path("store").join(file)).unwrap();
    }
    if image.is_some() {
        return assert_mentions(
            folder.try_tlsd(image, "store", apache.address, "").fail().errors(),
            &["native"],
        );
    }
    let (_daemon, address) = folder.tlsd(image, "store", apache.address, "");
    assert_eq!(apache.certificate(address).as_bytes(), folder.read("store/certificate.pem"));
}
