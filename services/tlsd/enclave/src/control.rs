//! What the host asks of the enclave: to open its key, and to take a certificate.

use std::error::Error;
use std::sync::Arc;

use fastsgx_tls::{Certificate, Key, Server};
use fastsgx_trusted::seal::{Sealer, Storage};
use fastsgx_trusted::service::{Context, Dispatcher};
use fastsgx_trusted::{service, Worker};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::sharing;
use crate::state::{lock, proxy_port, Job, Site, State, MAX_CONNECTIONS, MAX_WORKERS};

const STORAGE: Storage = Storage::new(Sealer::signer());
/// Format 1 of the store: this one sealed value, which is the key in PKCS #8.
const KEY_NAME: &str = "tls-key-1";
/// The heap for the unfinished records of all proxies together.
const MAX_BUFFERED: usize = 96 << 20;

/// How the host starts the enclave.
#[derive(Debug, Serialize, Deserialize)]
pub struct Options {
    /// The site's host names and IP addresses.
    pub names: Vec<String>,
    /// The PEM that an authority has issued for the key.
    pub issued: Option<Vec<u8>>,
    /// How many proxies there will be.
    pub workers: u16,
    /// The secret of the site's machines, if this one is to ask another for the key.
    pub join: Option<Vec<u8>>,
    /// That secret, if this machine is to give the key to others.
    pub share: Option<Vec<u8>>,
}

/// What the host keeps in the store, beside the sealed key.
#[derive(Debug, Serialize, Deserialize)]
pub struct Started {
    /// A signing request for the key, in PEM.
    pub request: String,
    /// The certificate that the proxies present, unless that is the attested one.
    pub issued: Option<Vec<u8>>,
}

/// The host's calls. An error is a text for its log.
#[service(name = "fastsgx-tlsd control")]
pub trait Control {
    /// Opens, fetches or makes the key, and prepares the jobs of the other workers.
    fn start(&mut self, context: &mut Context, options: Options) -> Result<Started, String>;
    /// Makes the proxies present this PEM, if it is for the key and has not expired.
    fn install(&mut self, issued: Vec<u8>) -> Result<(), String>;
}

struct Controller(Arc<State>);

pub(crate) fn dispatcher(state: Arc<State>) -> impl Dispatcher {
    ControlDispatcher(Controller(state))
}

impl Control for Controller {
    fn start(&mut self, context: &mut Context, options: Options) -> Result<Started, String> {
        start(context.worker(), &self.0, options).map_err(|error| error.to_string())
    }

    fn install(&mut self, issued: Vec<u8>) -> Result<(), String> {
        let site = self.0.site.get().ok_or("the enclave has not started")?;
        let certificate = Certificate::issued(&site.key, &issued).map_err(|it| it.to_string())?;
        if certificate.has_expired() {
            return Err("it has expired".into());
        }
        site.certificate.replace(&certificate);
        *lock(&site.issued) = Some(issued);
        Ok(())
    }
}

fn start(worker: &mut Worker, state: &State, options: Options) -> Result<Started, Box<dyn Error>> {
    let Options { names, mut issued, workers, join, share } = options;
    if state.site.get().is_some() || !(1..=MAX_WORKERS).contains(&workers) {
        return Err(format!("the enclave starts once, with 1 to {MAX_WORKERS} workers").into());
    }
    let stored = STORAGE.get(worker, KEY_NAME);
    let stored = stored.map_err(|error| format!("cannot open the key {KEY_NAME}: {error}"))?;
    let stored = stored.map(|der| Key::from_pkcs8(&Zeroizing::new(der))).transpose()?;
    let is_new = stored.is_none();
    let key = choose_key(worker, stored, join, &mut issued)?;

    // Nothing is stored unless all of this succeeds.
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let request = key.signing_request(&names)?;
    let certificate = match &issued {
        Some(pem) => {
            Certificate::issued(&key, pem).map_err(|it| format!("certificate.pem: {it}"))?
        }
        None => Certificate::attested(worker, &names)?,
    };
    if certificate.has_expired() {
        log::warn!("certificate.pem has expired");
    }
    let sharing = share.map(|secret| sharing::job(worker, &secret)).transpose()?;
    if is_new {
        STORAGE
            .put(worker, KEY_NAME, key.pkcs8())
            .map_err(|it| format!("cannot store the key: {it}"))?;
    }

    let server = Server::new(proxy_port(0), certificate.clone())
        .max_connections(MAX_CONNECTIONS)
        .max_buffered(MAX_BUFFERED / usize::from(workers));
    state.site.get_or_init(|| Site { key, certificate, issued: issued.clone().into() });
    let proxies = (0..workers).map(|index| Job::Proxy(server.clone().port(proxy_port(index))));
    state.add_jobs(proxies.chain(sharing));
    Ok(Started { request, issued })
}

/// A stored key is never replaced. A machine that joins takes the other's certificate if it has none.
fn choose_key(
    worker: &mut Worker,
    stored: Option<Key>,
    join: Option<Vec<u8>>,
    issued: &mut Option<Vec<u8>>,
) -> Result<Key, Box<dyn Error>> {
    let join = join.filter(|_| stored.is_none() || issued.is_none());
    match (join.map(|secret| sharing::join(worker, &secret)), stored) {
        (None, Some(key)) => Ok(key),
        (None, None) if issued.is_none() => Ok(Key::generate()?),
        (None, None) => Err(format!(
            "the store has certificate.pem, but not its key {KEY_NAME}; restore that, use --join, or remove the certificate"
        )
        .into()),
        (Some(Ok(theirs)), Some(ours)) if theirs.key.pkcs8() != ours.pkcs8() => {
            Err("the store has a key of its own already; to join, use an empty store".into())
        }
        (Some(Ok(theirs)), _) => {
            *issued = issued.take().or(theirs.issued);
            Ok(theirs.key)
        }
        (Some(Err(error)), Some(key)) => {
            log::warn!("cannot ask the other machine for its certificate: {error}");
            Ok(key)
        }
        (Some(Err(error)), None) => Err(format!("cannot get the key: {error}").into()),
    }
}
