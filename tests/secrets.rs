//! The example `secrets`, with its server and its clients in processes of their own.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use fastsgx_attest::{Policy, Verifier};
use fastsgx_tls::client_config;
use fastsgx_tls::rustls::pki_types::PrivatePkcs8KeyDer;
use fastsgx_tls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use fastsgx_tls::rustls::{ClientConnection, KeyLog, ServerConfig, ServerConnection, Stream};
use test_support::{assert_mentions, await_true, build_image, built, built_program, contains};
use test_support::{is_in_a_region, simulation_image, tls::Tap, Process};

const SECRET: &str = "the cellar's code is 31415926535";

/// Runs the example natively, or with the image in a folder.
fn secrets(images: Option<&Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(built_program("examples/secrets"));
    command.args(arguments).env_remove("FASTSGX_IMAGES").env("SGX_MODE", "SIM");
    command.envs(images.map(|folder| (OsStr::new("FASTSGX_IMAGES"), folder)));
    command
}

fn serve(images: Option<&Path>, store: &Path) -> (Process, String) {
    let server =
        Process::start(secrets(images, &["serve", "127.0.0.1:0"]).env("SECRETS_STORE", store));
    await_true("it prints its address", || server.output().ends_with('\n') || server.has_exited());
    let address = server.output().trim().into();
    (server, address)
}

#[derive(Debug, Default)]
struct TrafficSecrets(Mutex<Vec<Vec<u8>>>);

impl KeyLog for TrafficSecrets {
    fn log(&self, _: &str, _: &[u8], secret: &[u8]) {
        self.0.lock().unwrap().push(secret.into());
    }
}

/// Makes a handshake, and returns its secrets and the server's certificate.
fn handshake(address: &str) -> (Vec<Vec<u8>>, Vec<u8>) {
    let policy = Policy::new().any_enclave().allow_insecure_native();
    let (mut config, log) = (
        client_config(Verifier::new(policy).allow_insecure_development()),
        Arc::new(TrafficSecrets::default()),
    );
    config.key_log = log.clone();
    let mut tls = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    let mut socket = std::net::TcpStream::connect(address).unwrap();
    // A frame that is too long makes the server close, so it has then used each secret.
    let mut stream = Stream::new(&mut tls, &mut socket);
    stream.write_all(&[255; 12]).and_then(|()| stream.read_to_end(&mut Vec::new())).unwrap();
    let secrets = log.0.lock().unwrap().clone();
    (secrets, tls.peer_certificates().unwrap()[0].to_vec())
}

fn a_secret_is_stored_and_read_after_a_restart(images: Option<&Path>) {
    let store = tempfile::tempdir().unwrap();
    let (server, address) = serve(images, store.path());
    // The region has the ciphertext of each request and reply, and neither the secret nor its id.
    let ask = |command: &str, arguments: &[&str]| {
        let tap = Tap::start(address.parse().unwrap());
        let answer =
            Process::run(secrets(images, &[command, &tap.address.to_string()]).args(arguments));
        assert!(tap.last_ciphertexts().iter().all(|it| is_in_a_region(server.id(), it)));
        assert!(![SECRET, answer.trim()].iter().any(|it| is_in_a_region(server.id(), it)));
        answer
    };
    let id = ask("put", &["cellar", SECRET]);
    assert_eq!(ask("get", &[id.trim()]).trim(), SECRET);

    // Nor has it a key of a connection, or the head that any private key on P-256 has in DER.
    let (mut keys, _) = handshake(&address);
    assert!(keys.len() >= 4);
    keys.push(vec![2, 1, 1, 4, 32]);
    assert!(!keys.iter().any(|key| is_in_a_region(server.id(), key)));
    assert!(!contains(&std::fs::read(store.path().join("secrets")).unwrap(), SECRET));

    drop(server);
    let (_server, address) = serve(images, store.path());
    assert_eq!(Process::run(&mut secrets(images, &["get", &address, id.trim()])).trim(), SECRET);

    // A relay presents the enclave's certificate, but has only a key of its own.
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Process::start(&mut secrets(
        images,
        &["put", &relay.local_addr().unwrap().to_string(), "cellar", SECRET],
    ));
    let provider = client_config(Verifier::new(Policy::new())).crypto_provider().clone();
    let key = PrivatePkcs8KeyDer::from(fastsgx_tls::Key::generate().unwrap().pkcs8().to_vec());
    let key = provider.key_provider.load_private_key(key.into()).unwrap();
    let certified = CertifiedKey::new(vec![handshake(&address).1.into()], key);
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = config
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
    assert!(ServerConnection::new(config.into())
        .unwrap()
        .complete_io(&mut relay.accept().unwrap().0)
        .is_err());
    assert_mentions(client.fail().errors(), &["BadSignature"]);
}

#[test]
fn natively() {
    a_secret_is_stored_and_read_after_a_restart(None);
}

fn images() -> PathBuf {
    simulation_image("secrets-enclave").parent().unwrap().into()
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn signed() {
    a_secret_is_stored_and_read_after_a_restart(Some(&images()));
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn another_build_is_refused() {
    let other =
        built("other secrets", |it| build_image("secrets-enclave", "--sim --threads 2", it));
    for (served, objection) in [(Some(&*other), "no rule names that MRENCLAVE"), (None, "native")] {
        let store = tempfile::tempdir().unwrap();
        let (_server, address) = serve(served, store.path());
        let client =
            Process::start(&mut secrets(Some(&images()), &["put", &address, "cellar", SECRET]));
        assert_mentions(client.fail().errors(), &["the server is refused", objection]);
        assert!(!store.path().join("secrets").exists());
    }
}
