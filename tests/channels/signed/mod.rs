//! Channels between signed enclaves in simulation, with the SDK's reports.

mod identities;
mod traffic;

use channel_enclave::{Outcome, PuppetClient, Rule};
use fastsgx_untrusted::service::{Invocation, Pending};
use serde::{de::DeserializeOwned, Serialize};
use test_support::{
    config, Build, Config, Eid, Enclave, Runtime, Signed, Signing, Worker, TIMEOUT,
};

const FIRST: PuppetClient = PuppetClient(Eid(1));
const SECOND: PuppetClient = PuppetClient(Eid(2));
const THIRD: PuppetClient = PuppetClient(Eid(3));

/// Both bytes of each number count.
const USUAL: Signing = Signing {
    build: Build::Channels,
    key: "ours",
    product: 0x0107,
    version: 0x0203,
    heap: 2 << 20,
    is_debug: false,
    has_provision_key: false,
};
/// It differs in every field of an identity but the mode.
const UNRELATED: Signing =
    Signing { key: "theirs", product: 9, version: 4, heap: 3 << 20, ..USUAL };
/// It accepts [`USUAL`], for an enclave with the same key.
const KIN: Rule = Rule::OwnSigner(USUAL.product, USUAL.version);

/// Enclaves with one worker each, and the host that tells them what to do.
struct Stage {
    host: Worker,
    runtime: Runtime,
}

impl Stage {
    fn new<const N: usize>(config: Config, enclaves: [&Enclave; N]) -> Self {
        let (runtime, host) = config.initialize(enclaves.map(Enclave::clone)).unwrap();
        (1..=N as u32).for_each(|eid| drop(runtime.new_worker(Eid(eid)).unwrap()));
        Stage { host, runtime }
    }

    fn of<const N: usize>(signed: [&Signed; N]) -> Self {
        Self::new(config(), signed.map(|signed| &signed.enclave))
    }

    /// `N` usual enclaves. Each later one has a channel to the first.
    fn linked<const N: usize>(config: Config) -> Self {
        let mut stage = Self::new(config, [&USUAL.sign().enclave; N]);
        for eid in 2..=N as u32 {
            stage.link(&[KIN], PuppetClient(Eid(eid)), &[KIN]);
        }
        stage
    }

    fn start<A: Serialize, R: DeserializeOwned>(&mut self, step: Invocation<A, R>) -> Pending<R> {
        step.start(&mut self.host).unwrap()
    }

    #[track_caller]
    fn finish<R: DeserializeOwned>(&mut self, step: Pending<R>) -> R {
        step.collect_timeout(&mut self.host, TIMEOUT).unwrap()
    }

    #[track_caller]
    fn run<A: Serialize, R: DeserializeOwned>(&mut self, step: Invocation<A, R>) -> R {
        step.call_timeout(&mut self.host, TIMEOUT).unwrap()
    }

    /// Has `caller` connect to the first enclave.
    #[track_caller]
    fn connect(&mut self, caller: PuppetClient, policy: &[Rule]) -> Outcome<Vec<u8>> {
        self.run(caller.connect(1, policy.into()))
    }

    /// Has the first enclave accept `caller`. Returns whom the first sees, and whom the caller does.
    #[track_caller]
    fn link(&mut self, accepts: &[Rule], caller: PuppetClient, expects: &[Rule]) -> [Vec<u8>; 2] {
        let accepting = self.start(FIRST.accept(accepts.into()));
        let acceptor = self.connect(caller, expects).unwrap();
        [self.finish(accepting).unwrap(), acceptor]
    }

    /// Checks that messages pass between the first enclave and `caller`, which then closes.
    #[track_caller]
    fn talk(&mut self, caller: PuppetClient) {
        let reversing = self.start(FIRST.reverse());
        assert_eq!(self.run(caller.ping(b"stressed", 2)), Ok(b"desserts".into()));
        assert_eq!(self.run(caller.close()), Ok(()));
        assert_eq!(self.finish(reversing), Err(fastsgx_untrusted::Fault::Closed.into()));
    }
}
