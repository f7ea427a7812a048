//! The attested certificate: HTTP through hyper, impostors, and the renewal of its collateral.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::Arc;
use std::thread;
use std::time::SystemTime;

use fastsgx_attest::{Collateral, Policy, Quoter, Quoting, QuotingDispatcher, Refusal, Verifier};
use fastsgx_tls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use fastsgx_tls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use fastsgx_tls::rustls::{ServerConfig, ServerConnection};
use fastsgx_tls::{
    client_config, Certificate, Client, Connection, Key, Protocol, Server, TlsError,
};
use fastsgx_trusted::service::Dispatcher;
use fastsgx_untrusted::{initialize, Enclave, Mid, Worker};
use http_body_util::BodyExt;
use test_support::{assert_matches, assert_mentions, eventually};

use crate::support::{listen, verifier, Site, ENCLAVE, PORT};

/// Answers each HTTP request with the number of those before it.
struct Counter;

impl Protocol for Counter {
    type State = u8;

    fn receive(
        &mut self,
        _: &mut Worker,
        connection: &mut Connection,
        count: &mut u8,
        bytes: &[u8],
    ) -> usize {
        let Some(end) = bytes.windows(4).position(|window| window == b"\r\n\r\n") else { return 0 };
        connection.send(format!("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n{count}").as_bytes());
        *count += 1;
        end + 4
    }
}

#[test]
fn hyper_takes_the_verifier() {
    let site = Site::start(|it| it, |server, worker| server.serve(worker, Counter));
    let connect = |verifier| async {
        let stream = tokio::net::TcpStream::connect(site.address).await?;
        let connector = tokio_rustls::TlsConnector::from(Arc::new(client_config(verifier)));
        connector.connect("any.example".try_into().unwrap(), stream).await
    };
    tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
        let stream = hyper_util::rt::TokioIo::new(connect(verifier()).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        for expected in ["0", "1"] {
            sender.ready().await.unwrap();
            let response = sender.send_request(hyper::Request::new(String::new())).await.unwrap();
            assert_eq!(response.collect().await.unwrap().to_bytes(), expected);
        }
        let refused = connect(Verifier::new(Policy::new().any_enclave())).await.unwrap_err();
        assert_mentions(refused, &["insecure development authority"]);
    });
}

/// Connects to a server that presents `certificate`, and signs with `key`.
fn connect_to_impostor(certificate: CertificateDer<'static>, key: &Key) -> TlsError {
    let provider = client_config(verifier()).crypto_provider().clone();
    let key = provider
        .key_provider
        .load_private_key(PrivatePkcs8KeyDer::from(key.pkcs8().to_vec()).into());
    let certified = SingleCertAndKey::from(CertifiedKey::new(vec![certificate], key.unwrap()));
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_cert_resolver(Arc::new(certified));
    let (listener, address) = listen();
    thread::spawn(move || {
        ServerConnection::new(config.into()).unwrap().complete_io(&mut listener.accept()?.0)
    });
    Client::connect(address, verifier()).unwrap_err()
}

#[test]
fn a_relay_that_ends_the_tls_itself_is_refused() {
    let site = Site::start(|it| it, Server::proxy);
    let genuine = site.tls().conn.peer_certificates().unwrap()[0].clone();
    let key = Key::generate().unwrap();
    let pair = rcgen::KeyPair::try_from(key.pkcs8()).unwrap();

    // It can present the enclave's certificate, its own, or the enclave's with its own key put in.
    assert_mentions(connect_to_impostor(genuine.clone(), &key), &["BadSignature"]);
    let own = rcgen::CertificateParams::default().self_signed(&pair).unwrap();
    assert_matches!(connect_to_impostor(own.into(), &key), TlsError::Refused(Refusal::NoQuote));
    let mut changed = genuine.to_vec();
    let point = changed.windows(4).position(|window| window == [3, 66, 0, 4]).unwrap() + 3;
    changed[point..][..65].copy_from_slice(pair.public_key_raw());
    assert_matches!(
        connect_to_impostor(changed.into(), &key),
        TlsError::Refused(Refusal::UnboundKey)
    );
}

#[test]
fn collateral_is_renewed_and_a_failure_keeps_the_old() {
    /// Fails the first and the third request for collateral.
    struct Flaky(Quoter, Arc<AtomicUsize>);
    impl Quoting for Flaky {
        fn target(&mut self) -> Result<Vec<u8>, String> {
            self.0.target()
        }
        fn quote(&mut self, report: &[u8]) -> Result<Vec<u8>, String> {
            self.0.quote(report)
        }
        fn collateral(&mut self, quote: &[u8]) -> Result<Collateral, String> {
            match self.1.fetch_add(1, SeqCst) {
                0 | 2 => Err("down".into()),
                _ => self.0.collateral(quote),
            }
        }
    }
    let (sender, receiver) = std::sync::mpsc::channel();
    let enclave = Enclave::native(move |worker| {
        let certificate = Certificate::attested(worker, &[]).unwrap();
        sender.send(certificate.clone()).unwrap();
        Server::new(PORT, certificate).proxy(worker)
    });
    let ((runtime, mut main), asked) =
        (initialize([enclave]).unwrap(), Arc::new(AtomicUsize::new(0)));
    let flaky = Flaky(Quoter::insecure_development().unwrap(), asked.clone());
    runtime.spawn_host_worker(|worker| QuotingDispatcher(flaky).serve(worker)).unwrap();
    runtime.new_worker(ENCLAVE).unwrap();
    let certificate = receiver.recv_timeout(test_support::TIMEOUT).unwrap();
    let verify = || verifier().verify_certificate(&certificate.chain()[0], SystemTime::now());
    assert_eq!(verify(), Err(Refusal::NoCollateral));

    // This test is the relay, so that it can name the time. It sends empty batches.
    let (mid, start) = (Mid(0x7715_0001), SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let mut at = |seconds| {
        main.send(ENCLAVE, mid, start + seconds).and_then(|()| main.recv(ENCLAVE, mid)).is_ok()
    };
    eventually("it has collateral", || at(60) && verify().is_ok());
    let second = certificate.chain();
    assert!(at(3600) && at(3600) && asked.load(SeqCst) == 2);
    eventually("it asks after an hour", || at(3660) && asked.load(SeqCst) == 3);
    assert!(at(3660) && at(3660) && certificate.chain() == second);
    eventually("it asks again after a minute", || at(3720) && certificate.chain() != second);
    assert!(verify().is_ok());
}
