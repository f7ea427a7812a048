//! Several daemons with one key.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use fastsgx_attest::image_identity;
use fastsgx_untrusted::internal::{Sdk, DEBUG_BUILDS};
use test_support::tls::{address_after, Folder, Image, Tap};
use test_support::{
    assert_mentions, await_true, built_program, is_in_a_region, succeed, Process, Signal,
};

use crate::apache::Apache;
use crate::store::{native_key, KEY_HEAD};
use crate::Test;

pub const TESTS: &[Test] = &[
    ("machines::both_serve_one_certificate_and_one_may_be_killed", &["haproxy"], fail_over),
    ("machines::only_the_same_enclave_with_the_secret_gets_the_key", &[], refusals),
    ("machines::a_join_that_gets_no_answer_can_be_stopped", &[], stopped),
];

/// Starts the first machine, and returns where it serves and where it shares.
fn first(apache: &Apache, image: &Image) -> (Process, SocketAddr, SocketAddr) {
    apache.folder.write("secret", "0123456789abcdef0123\n");
    let options = "--share 127.0.0.1:0 --secret secret";
    let (daemon, address) = apache.folder.certified_tlsd(image, "first", apache.address, options);
    let sharing = address_after(&daemon, "sharing the key at ");
    (daemon, address, sharing)
}

fn fail_over(image: &Image) {
    let apache = Apache::start();
    let folder = &apache.folder;
    let (first, first_address, sharing) = first(&apache, image);
    let tap = Tap::start(sharing);
    let options = format!("--join {} --secret copy", tap.address);
    folder.write("copy", "0123456789abcdef0123\r\n");
    let (second, second_address) = folder.tlsd(image, "second", apache.address, &options);

    // Both regions have carried the key, but only in TLS. Any key in DER has this head.
    let [_, reply] = tap.last_ciphertexts();
    for id in [first.id(), second.id()] {
        assert!(is_in_a_region(id, &reply) && !is_in_a_region(id, KEY_HEAD));
        assert!(image.is_some() || !is_in_a_region(id, native_key(&folder.path("first"))));
    }
    let certificate = String::from_utf8(folder.read("first/certificate.pem")).unwrap();
    assert_eq!(
        [first_address, second_address].map(|it| apache.certificate(it)),
        [&certificate[..]; 2]
    );

    let servers = format!(
        "\noption redispatch 1\nserver first {first_address}\nserver second {second_address}"
    );
    let (_balancer, address) = folder.haproxy(&servers);
    (0..4).for_each(|_| apache.fetch(address, "--cacert ca.pem"));
    first.signal(Signal::KILL);
    await_true("it has ended", || first.has_exited());
    (0..4).for_each(|_| apache.fetch(address, "--cacert ca.pem"));

    // The second has stored the key, so it restarts alone with the same options.
    second.stop();
    let (_second, address) = folder.tlsd(image, "second", apache.address, &options);
    assert_eq!(apache.certificate(address), certificate);
}

/// Signs the image again with the security version 0, and with a new key if none is named.
fn signed_again(folder: &Folder, image: &Image, name: &str, key: &str) -> Image {
    let (image, mode) = image.as_ref()?;
    let key = match key {
        "" => succeed(&mut folder.command("openssl genrsa -3 3072")),
        _ => fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(key)).unwrap(),
    };
    folder.write("signer.pem", key);
    let product = image_identity(image).unwrap().product;
    let settings = format!("<ProdID>{product}</ProdID><ISVSVN>0</ISVSVN><TCSNum>2</TCSNum>");
    folder.write("config.xml", format!("<EnclaveConfiguration>{settings}</EnclaveConfiguration>"));
    let signer = Sdk::find().unwrap().root.join("bin/x64/sgx_sign");
    let line =
        format!("{} sign -resign -key signer.pem -config config.xml -out {name}", signer.display());
    succeed(folder.command(&line).arg("-enclave").arg(image));
    Some((folder.path(name), mode))
}

fn refusals(image: &Image) {
    let apache = Apache::start();
    let folder = &apache.folder;
    let (first, first_address, sharing) = first(&apache, image);
    let join = format!("--join {sharing} --secret");
    let older = signed_again(folder, image, "older", "../../.fastsgx/development-key.pem");
    let foreign = signed_again(folder, image, "foreign", "");
    let refusal = |image, store, options: String| {
        folder.try_tlsd(image, store, apache.address, &options).fail().errors()
    };
    folder.write("other", "0123456789abcdef0124");
    assert_mentions(refusal(image, "new", format!("{join} other")), &["another secret"]);
    folder.write("short", "1234\n");
    assert_mentions(refusal(image, "new", format!("{join} short")), &["16 to 4,096 bytes"]);
    let proxy = format!("--join {first_address} --secret secret");
    assert_mentions(refusal(image, "new", proxy), &["has no quote"]);

    if let Some((path, _)) = image {
        assert_mentions(
            refusal(&None, "new", format!("{join} secret")),
            &["the server is refused"],
        );
        // These two accept the first machine, so it is that which must refuse them.
        let build = hex::encode(image_identity(path).unwrap().mr_enclave);
        refusal(image, "new", format!("{join} secret {DEBUG_BUILDS}={build}"));
        await_true("it refuses a debug enclave", || {
            first.errors().contains("it is a debug enclave")
        });
        refusal(&older, "new", format!("{join} secret"));
        await_true("it refuses an old one", || {
            first.errors().contains("version is below the minimum")
        });
        assert_mentions(refusal(&foreign, "new", format!("{join} secret")), &["no rule names"]);
    }
    assert!(!folder.path("new/tls-key-1").exists() && !first.errors().contains("giving the key"));

    folder.tlsd(image, "own", apache.address, "").0.stop();
    let key = folder.read("own/tls-key-1");
    assert_mentions(refusal(image, "own", format!("{join} secret")), &["a key of its own"]);
    assert_eq!(folder.read("own/tls-key-1"), key);
}

fn stopped(image: &Image) {
    let (folder, silent) = (Folder::default(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = silent.local_addr().unwrap();
    folder.write("secret", "0123456789abcdef");
    let mut command = folder.command(&format!(
        "{} --listen 127.0.0.1:0 --backend {address} --store store --join {address} --secret secret",
        built_program("fastsgx-tlsd").display()
    ));
    match image {
        Some((image, mode)) => command.arg("--enclave").arg(image).env("SGX_MODE", mode),
        None => command.arg("--native"),
    };
    let daemon = Process::start_stopped_by(&mut command, Signal::TERM);
    let _connection = silent.accept().unwrap();
    daemon.stop();
    assert!(!folder.path("store/tls-key-1").exists());
}
