//! Giving the site's key to the same enclave on another machine.
//!
//! Each side verifies the other's quote. That alone would admit anyone who has the image and a
//! processor, and whoever runs a proxy with the key can pass for the site. So both also need a secret.

use std::error::Error;
use std::sync::Arc;

use fastsgx_attest::{Verifier, Versions};
use fastsgx_tls::{Certificate, EnclaveClient, Key, Server};
use fastsgx_trusted::service::Dispatcher;
use fastsgx_trusted::{service, Eid, Worker};
use ring::digest::{digest, SHA256};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::state::{lock, Job, SecretHash, State, SHARING_PORT};

/// The name under which the host's dialer knows the machine to join.
pub const PEER: &str = "peer";
/// The most machines that can be connected to ask for the key.
pub const MAX_JOINING: u32 = 64;

/// The key in PKCS #8, and the certificate that is installed.
#[derive(Serialize, Deserialize)]
struct Shared(Vec<u8>, Option<Vec<u8>>);

/// What a machine gets by joining.
pub(crate) struct Joined {
    pub(crate) key: Key,
    pub(crate) issued: Option<Vec<u8>>,
}

#[service(name = "fastsgx-tlsd sharing", max_len = 131072)]
trait Sharing {
    /// Returns nothing if the secret is not this site's.
    fn get(&self, secret: &[u8]) -> Option<Shared>;
}

struct Giver(Arc<State>, SecretHash);

impl Sharing for Giver {
    fn get(&self, secret: &[u8]) -> Option<Shared> {
        // The time that comparing hashes takes says nothing of the secret.
        if hash(secret) != self.1 {
            log::warn!("a machine with another secret has asked for the key");
            return None;
        }
        let site = self.0.site.get()?;
        log::info!("giving the key to another machine");
        Some(Shared(site.key.pkcs8().into(), lock(&site.issued).clone()))
    }
}

pub(crate) fn dispatcher(state: Arc<State>, secret: SecretHash) -> impl Dispatcher {
    SharingDispatcher(Giver(state, secret))
}

fn hash(secret: &[u8]) -> SecretHash {
    digest(&SHA256, secret).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// Returns the job of giving the key away. An older version may have a flaw, so it gets none.
pub(crate) fn job(worker: &mut Worker, secret: &[u8]) -> Result<Job, Box<dyn Error>> {
    let server = Server::new(SHARING_PORT, Certificate::attested(worker, &[])?)
        .require_attestation(Verifier::own_product(worker, Versions::SameOrLater)?)
        .max_connections(MAX_JOINING)
        .max_buffered(4 << 20);
    Ok(Job::Share(server, hash(secret)))
}

/// Gets the key from the host's peer, with the certificate that is installed there. That may run an
/// older version, so that a site can be upgraded one machine at a time.
pub(crate) fn join(worker: &mut Worker, secret: &[u8]) -> Result<Joined, Box<dyn Error>> {
    let own = Certificate::attested(worker, &[])?;
    let verifier = Verifier::own_product(worker, Versions::Any)?;
    let mut client =
        EnclaveClient::connect(worker, PEER, verifier, Some(&own)).map_err(|error| {
            format!("{error}; --join needs the address of the other machine's --share")
        })?;
    let answer = client.call(worker, SharingClient(Eid::HOST).get(secret));
    client.close(worker);
    let answer = answer.map_err(|error| format!("{error}; the other machine's log may say why"))?;
    let Shared(key, issued) = answer.ok_or("the other machine has another secret")?;
    Ok(Joined { key: Key::from_pkcs8(&Zeroizing::new(key))?, issued })
}
