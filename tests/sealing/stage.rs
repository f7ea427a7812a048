//! One running test enclave, native or signed.

use std::path::Path;

use fastsgx_trusted::seal::SealError;
use fastsgx_untrusted::service::Invocation;
use seal_enclave::{Outcome, PuppetClient, To};
use serde::{de::DeserializeOwned, Serialize};
use test_support::{config, Build, Enclave, Runtime, Signing, Worker, E1, TIMEOUT};

pub const PUPPET: PuppetClient = PuppetClient(E1);
pub const SIGNER: To = To::Signer(0);

/// Both bytes of the version count.
pub const USUAL: Signing = Signing {
    build: Build::Sealing,
    key: "ours",
    product: 0x0107,
    version: 0x0203,
    heap: 8 << 20,
    is_debug: false,
    has_provision_key: false,
};

pub fn native() -> Enclave {
    Enclave::native(seal_enclave::start_routine)
}

/// Makes two tests of each function that takes an enclave.
macro_rules! native_and_signed {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn native() {
                super::$test(crate::stage::native());
            }

            #[test]
            #[ignore = "needs the Intel SGX SDK"]
            fn signed() {
                super::$test(crate::stage::USUAL.sign().enclave);
            }
        }
    )*};
}
pub(crate) use native_and_signed;

/// How the enclave reports `error`.
pub fn failure<T>(error: SealError) -> Outcome<T> {
    Err(format!("{error:?}"))
}

pub struct Stage {
    pub host: Worker,
    pub runtime: Runtime,
}

impl Stage {
    pub fn new(enclave: Enclave) -> Self {
        let (runtime, host) = config().initialize([enclave]).unwrap();
        runtime.new_worker(E1).unwrap();
        Stage { host, runtime }
    }

    pub fn storing(enclave: &Enclave, folder: impl AsRef<Path>) -> Self {
        Self::new(enclave.clone().storage(folder.as_ref()))
    }

    #[track_caller]
    pub fn run<A: Serialize, R: DeserializeOwned>(&mut self, step: Invocation<A, R>) -> R {
        step.call_timeout(&mut self.host, TIMEOUT).unwrap()
    }

    #[track_caller]
    pub fn put(&mut self, name: &str, value: &str) {
        self.run(PUPPET.put(name, value.as_bytes())).unwrap();
    }

    #[track_caller]
    pub fn get(&mut self, name: &str) -> Outcome<Option<String>> {
        Ok(self.run(PUPPET.get(SIGNER, name))?.map(|value| String::from_utf8(value).unwrap()))
    }

    #[track_caller]
    pub fn list(&mut self, prefix: &str) -> Vec<String> {
        self.run(PUPPET.list(prefix)).unwrap()
    }
}

/// Returns the names of the files in `folder`, in order.
pub fn files(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut files = Vec::from_iter(entries.map(|name| name.into_string().unwrap()));
    files.sort();
    files
}
