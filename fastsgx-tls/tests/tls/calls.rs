//! Typed calls, from a plain program and from an enclave.

use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use fastsgx_attest::{Identity, Policy, Quoter, Refusal, Verifier};
use fastsgx_tls::{client_config, Certificate, Client, Dialer, EnclaveClient, Server, TlsError};
use fastsgx_trusted::service::{Context, Responder};
use fastsgx_trusted::{service, Error, Flaw, Worker};
use fastsgx_untrusted::{initialize, Enclave};
use test_support::{assert_matches, assert_mentions, TIMEOUT};

use crate::support::{read_until_ended, verifier, Site, ENCLAVE};

#[service(max_len = 8388608)]
trait Sampler {
    fn echo(&self, text: &str) -> String;
    fn fill(&self, len: usize) -> String;
    fn is_attested(&self, context: &mut Context) -> bool;
    fn wait(&mut self, responder: Responder<u32>);
    fn release(&mut self, context: &mut Context, first: u32);
    fn ignore(&mut self, responder: Responder<u32>);
}

#[service]
trait Absent {
    fn ping(&self);
}

const SAMPLER: SamplerClient = SamplerClient(ENCLAVE);
/// The bytes that `fill` has returned with [`COUNTED`] as its length.
static FILLED: AtomicUsize = AtomicUsize::new(0);
const COUNTED: usize = 1_000_000;

#[derive(Default)]
struct Waiters(Vec<Responder<u32>>);

impl Sampler for Waiters {
    fn echo(&self, text: &str) -> String {
        text.into()
    }

    fn fill(&self, len: usize) -> String {
        FILLED.fetch_add(if len == COUNTED { len } else { 0 }, SeqCst);
        "x".repeat(len)
    }

    fn is_attested(&self, context: &mut Context) -> bool {
        context.caller_identity() == Some(&Identity::InsecureNative)
    }

    fn wait(&mut self, responder: Responder<u32>) {
        self.0.push(responder);
    }

    fn release(&mut self, context: &mut Context, first: u32) {
        for (number, responder) in (first..).zip(self.0.drain(..).rev()) {
            responder.reply(context.worker(), &number);
        }
    }

    fn ignore(&mut self, _: Responder<u32>) {}
}

fn serve(server: Server, worker: &mut Worker) -> Result<(), Error> {
    server.serve_calls(worker, SamplerDispatcher(Waiters::default()))
}

fn connect(site: &Site) -> Client {
    Client::connect(site.address, verifier()).unwrap()
}

#[test]
fn many_calls_are_in_flight_and_are_collected_in_any_order() {
    let site = Site::start(|it| it, serve);
    let mut client = connect(&site);
    assert_eq!(client.server().identity, Identity::InsecureNative);
    assert!(!client.call(SAMPLER.is_attested()).unwrap());
    // More calls than may be open, and more bytes each way than the sockets hold.
    for (count, repeats) in [(1000, 1), (40, 500_000)] {
        let text = |number: usize| (number % 10).to_string().repeat(repeats);
        let calls = Vec::from_iter(
            (0..count).map(|it| (it, client.start(SAMPLER.echo(&text(it))).unwrap())),
        );
        for (number, call) in calls.into_iter().rev() {
            assert!(client.collect(call).unwrap() == text(number));
        }
    }
}

#[test]
fn a_reply_can_come_later_and_a_timeout_leaves_the_connection_usable() {
    let site = Site::start(|it| it, serve);
    let (mut client, mut other) = (connect(&site), connect(&site));
    let [first, second, third] = [(); 3].map(|()| client.start(SAMPLER.wait()).unwrap());
    client.set_timeout(Duration::from_millis(20));
    assert_matches!(client.collect(third), Err(TlsError::Io(ref it)) if it.kind() == ErrorKind::TimedOut);
    client.set_timeout(TIMEOUT);
    assert_eq!(client.call(SAMPLER.echo("still")).unwrap(), "still");
    other.call(SAMPLER.release(10)).unwrap();
    assert_eq!([first, second].map(|call| client.collect(call).unwrap()), [12, 11]);
    assert_matches!(client.call(SAMPLER.ignore()), Err(TlsError::Call(Error::Unanswered)));
    let foreign = other.start(SAMPLER.wait()).unwrap();
    assert_mentions(client.collect(foreign).unwrap_err(), &["another client's"]);
}

#[test]
fn another_worker_can_answer() {
    struct Forwarder(mpsc::Sender<Responder<u32>>);
    #[service]
    trait Later {
        fn get(&mut self, responder: Responder<u32>);
    }
    impl Later for Forwarder {
        fn get(&mut self, responder: Responder<u32>) {
            self.0.send(responder).unwrap();
        }
    }
    let (sender, receiver) = mpsc::channel();
    let (sender, receiver) =
        (std::sync::Mutex::new(Some(sender)), std::sync::Mutex::<Receiver<_>>::new(receiver));
    let site = Site::start(
        |it| it,
        move |server, worker| {
            let first = sender.lock().unwrap().take();
            if let Some(sender) = first {
                return server.serve_calls(worker, LaterDispatcher(Forwarder(sender)));
            }
            for (number, responder) in (0..).zip(receiver.lock().unwrap().iter()) {
                assert!(Responder::reply(responder, worker, &number));
            }
            Ok(())
        },
    );
    site.runtime.new_worker(ENCLAVE).unwrap();
    let mut client = connect(&site);
    // If each waited for the relay's next tick, this would outlast the test's time limit.
    (0..200)
        .for_each(|number| assert_eq!(client.call(LaterClient(ENCLAVE).get()).unwrap(), number));
}

#[test]
fn a_bad_call_fails_alone() {
    let site = Site::start(|it| it, serve);
    let mut client = connect(&site);
    let unknown = client.call(AbsentClient(ENCLAVE).ping());
    assert_matches!(
        unknown,
        Err(TlsError::Call(Error::BadRequest { flaw: Flaw::UnknownService, .. }))
    );
    assert_matches!(
        client.call(SAMPLER.fill(5 << 20)),
        Err(TlsError::Call(Error::TooLarge { .. }))
    );
    assert_matches!(
        client.call(SAMPLER.echo(&"x".repeat(5 << 20))),
        Err(TlsError::Call(Error::TooLarge { .. }))
    );
    assert_eq!(client.call(SAMPLER.fill(4_000_000)).unwrap().len(), 4_000_000);

    let mut config = client_config(verifier());
    config.alpn_protocols = vec![b"fastsgx-calls/1".into()];
    let mut raw = site.tls_with(config.into());
    raw.write_all(&[255; 12]).unwrap();
    assert!(read_until_ended(&mut raw).is_empty());

    let proxy = Site::start(|it| it, Server::proxy);
    assert_mentions(
        Client::connect(proxy.address, verifier()).unwrap_err(),
        &["does not serve typed calls"],
    );
}

#[test]
fn the_calls_of_a_client_that_does_not_read_wait() {
    let site = Site::start(|it| it, serve);
    let (mut deaf, mut other) = (connect(&site), connect(&site));
    let calls = Vec::from_iter((0..100).map(|_| deaf.start(SAMPLER.fill(COUNTED)).unwrap()));
    (0..300).for_each(|_| assert_eq!(other.call(SAMPLER.echo("hi")).unwrap(), "hi"));
    assert!(FILLED.load(SeqCst) < 50 * COUNTED);
    calls.into_iter().for_each(|call| assert_eq!(deaf.collect(call).unwrap().len(), COUNTED));
}

/// Runs `body` in the enclave of another runtime, whose dialer knows `site` as "peer".
fn in_another_enclave(site: &Site, body: fn(&mut Worker)) {
    let enclave = Enclave::native(move |worker| {
        body(worker);
        Ok(())
    });
    let (runtime, _) = initialize([enclave]).unwrap();
    Quoter::insecure_development().unwrap().spawn(&runtime).unwrap();
    Dialer::new().server("peer", site.address).spawn(&runtime).unwrap();
    runtime.new_worker(ENCLAVE).unwrap().join().unwrap();
}

#[test]
fn two_enclaves_attest_each_other() {
    let site = Site::start(
        |it| it,
        |server, worker| serve(server.require_attestation(verifier()), worker),
    );
    in_another_enclave(&site, |worker| {
        let own = Certificate::attested(worker, &[]).unwrap();
        let mut client = EnclaveClient::connect(worker, "peer", verifier(), Some(&own)).unwrap();
        assert!(client.call(worker, SAMPLER.is_attested()).unwrap());
        let text = "y".repeat(200_000);
        let calls =
            Vec::from_iter((0..10).map(|_| client.start(worker, SAMPLER.echo(&text)).unwrap()));
        calls.into_iter().for_each(|call| assert!(client.collect(worker, call).unwrap() == text));
        client.close(worker);

        let strict = Verifier::in_enclave(worker, Policy::new().allow_insecure_native()).unwrap();
        let refused = EnclaveClient::connect(worker, "peer", strict, Some(&own));
        assert_matches!(refused, Err(TlsError::Refused(Refusal::InsecureDevelopment)));
        let unknown = EnclaveClient::connect(worker, "127.0.0.1:1", verifier(), None);
        assert_mentions(unknown.unwrap_err(), &["has no server"]);
    });
    assert_mentions(
        connect(&site).call(SAMPLER.is_attested()).unwrap_err(),
        &["CertificateRequired"],
    );

    let strict = || Verifier::new(Policy::new().any_enclave()).allow_insecure_development();
    let site = Site::start(
        |it| it,
        move |server, worker| serve(server.require_attestation(strict()), worker),
    );
    in_another_enclave(&site, |worker| {
        let own = Certificate::attested(worker, &[]).unwrap();
        let mut client = EnclaveClient::connect(worker, "peer", verifier(), Some(&own)).unwrap();
        assert_matches!(client.call(worker, SAMPLER.is_attested()), Err(TlsError::Tls(_)));
    });
}
