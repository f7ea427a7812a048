//! The certificate that an enclave presents, and its renewal.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use fastsgx_attest::{collateral, quote, ra_tls, Collateral, Evidence};
use fastsgx_trusted::Worker;
use rcgen::{CertificateParams, CustomExtension, PublicKeyData};
use rustls::client::ResolvesClientCert;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::SignatureScheme;
use x509_cert::der::Decode;
use x509_cert::Certificate as X509;

use crate::crypto::provider;
use crate::error::{unusable, TlsError};
use crate::key::{subject, Key};

/// The seconds after which an attested certificate gets new collateral, and after which a failure to
/// get that is tried again.
const RENEW_AFTER: u64 = 3600;
const RETRY_AFTER: u64 = 60;
/// rustls takes no longer message in a handshake, so its clients could not connect.
const MAX_CHAIN_LEN: usize = 60 << 10;

/// A certificate with its private key. Its clones share it, so one worker can replace what others serve.
#[derive(Clone)]
pub struct Certificate(Arc<Mutex<Current>>);

struct Current {
    chain: Arc<CertifiedKey>,
    attestation: Option<Attestation>,
}

/// What an attested certificate is made from.
struct Attestation {
    key: Key,
    subject: CertificateParams,
    evidence: Evidence,
    /// When the host was last asked for collateral, and whether it gave some.
    asked_at: u64,
    was_answered: bool,
}

impl Attestation {
    fn issue(&self) -> Result<Arc<CertifiedKey>, TlsError> {
        let mut params = self.subject.clone();
        for (id, content) in
            ra_tls::extensions(&self.key.0.subject_public_key_info(), &self.evidence)
        {
            params.custom_extensions.push(CustomExtension::from_oid_content(id, content));
        }
        // Browsers refuse two certificates with one issuer and one serial number.
        let mut serial = [0; 16];
        let random = provider().secure_random;
        random.fill(&mut serial).map_err(rustls::Error::from)?;
        params.serial_number = Some(serial.to_vec().into());
        let certificate = params.self_signed(&*self.key.0).map_err(unusable)?;
        certify(&self.key, vec![certificate.into()])
    }
}

fn certify(key: &Key, chain: Vec<CertificateDer<'static>>) -> Result<Arc<CertifiedKey>, TlsError> {
    if chain.iter().map(|certificate| certificate.len()).sum::<usize>() > MAX_CHAIN_LEN {
        return Err(unusable("the certificates have more than 60 KiB"));
    }
    let certified = CertifiedKey::new(chain, key.signer()?);
    match certified.keys_match() {
        Ok(()) => Ok(certified.into()),
        Err(rustls::Error::InconsistentKeys(_)) => Err(unusable(
            "the first certificate is not for this enclave's key; put the one that answers its signing request first",
        )),
        Err(error) => Err(unusable(format_args!("the first certificate is malformed: {error}"))),
    }
}

impl Certificate {
    /// Makes a key, and a self-signed certificate with a quote that binds it to this enclave. The host
    /// must run a `Quoter`. Only clients that ignore the quote look at `names`.
    ///
    /// The key is never stored, so no other enclave can have it. A [`Server`](crate::Server) or an
    /// [`EnclaveClient`](crate::EnclaveClient) renews the collateral in the certificate every hour. If
    /// the host has none, they log that and try again each minute.
    ///
    /// # Errors
    ///
    /// [`TlsError::Quote`], and those of [`Key::signing_request`].
    pub fn attested(worker: &mut Worker, names: &[&str]) -> Result<Self, TlsError> {
        let (key, subject) = (Key::generate()?, subject(names)?);
        let quote = quote(worker, &ra_tls::report_data(&key.0.subject_public_key_info()))?;
        let collateral = collateral(worker, &quote).inspect_err(|error| warn(error)).ok();
        let (asked_at, was_answered) = (UnixTime::now().as_secs(), collateral.is_some());
        let evidence = Evidence { quote, collateral };
        let attestation = Attestation { key, subject, evidence, asked_at, was_answered };
        Ok(Self::new(Current { chain: attestation.issue()?, attestation: Some(attestation) }))
    }

    /// Takes the PEM that an ordinary authority has returned for a [signing request](Key::signing_request)
    /// of `key`: that key's certificate, and then its issuers'.
    ///
    /// # Errors
    ///
    /// [`TlsError::Unusable`] if the first certificate is not for `key`, or if there is none, or if
    /// any is malformed.
    pub fn issued(key: &Key, pem: &[u8]) -> Result<Self, TlsError> {
        let blocks = pem::parse_many(pem)
            .map_err(|error| unusable(format_args!("the PEM is malformed: {error}")))?;
        if pem.windows(10).filter(|&window| window == b"-----BEGIN").count() > blocks.len() {
            return Err(unusable("the PEM is cut short: a block has no END line"));
        }
        let blocks = blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE");
        let chain = Vec::from_iter(blocks.map(|block| CertificateDer::from(block.into_contents())));
        for (number, der) in (1..).zip(&chain) {
            let refuse =
                |cause: &dyn fmt::Display| unusable(format_args!("certificate {number} {cause}"));
            let read =
                X509::from_der(der).map_err(|it| refuse(&format_args!("is malformed: {it}")))?;
            if number == 1 && read.tbs_certificate().version() != x509_cert::Version::V3 {
                return Err(refuse(&"has no extensions, and so no names; with OpenSSL, issue it with `-copy_extensions copy`"));
            }
        }
        if chain.is_empty() {
            return Err(unusable(
                "there is no block from BEGIN CERTIFICATE to END CERTIFICATE; save it as PEM, in ASCII or UTF-8",
            ));
        }
        Ok(Self::new(Current { chain: certify(key, chain)?, attestation: None }))
    }

    fn new(current: Current) -> Self {
        Certificate(Arc::new(Mutex::new(current)))
    }

    /// Makes this certificate and its clones present `issued` from the next handshake on.
    pub fn replace(&self, issued: &Certificate) {
        *self.lock() = Current { chain: issued.current(), attestation: None };
    }

    /// Returns the certificate, followed by its issuers'.
    pub fn chain(&self) -> Vec<CertificateDer<'static>> {
        self.current().cert.clone()
    }

    /// Returns whether it has expired, by the host's clock.
    pub fn has_expired(&self) -> bool {
        let now = UnixTime::now().as_secs();
        let end = X509::from_der(&self.current().cert[0])
            .map(|it| it.tbs_certificate().validity().not_after);
        end.is_ok_and(|end| end.to_unix_duration().as_secs() < now)
    }

    fn current(&self) -> Arc<CertifiedKey> {
        Arc::clone(&self.lock().chain)
    }

    fn lock(&self) -> MutexGuard<'_, Current> {
        self.0.lock().expect("no holder of the lock has panicked")
    }

    /// Returns the quote if it is time to ask for its collateral. Only one caller gets it.
    pub(crate) fn begin_renewal(&self, now: u64) -> Option<Vec<u8>> {
        let mut current = self.lock();
        let it = current.attestation.as_mut()?;
        let is_due =
            now.abs_diff(it.asked_at) >= if it.was_answered { RENEW_AFTER } else { RETRY_AFTER };
        is_due.then(|| {
            (it.asked_at, it.was_answered) = (now, false);
            it.evidence.quote.clone()
        })
    }

    /// Puts new collateral in the certificate. After a failure it keeps the old.
    pub(crate) fn finish_renewal(&self, answer: Result<Collateral, impl fmt::Display>) {
        let Current { chain, attestation: Some(it) } = &mut *self.lock() else { return };
        let issued = answer.map_err(unusable).and_then(|collateral| {
            it.evidence.collateral = Some(collateral);
            it.issue()
        });
        match issued {
            Ok(issued) => (*chain, it.was_answered) = (issued, true),
            Err(error) => warn(&error),
        }
    }
}

fn warn(error: &dyn fmt::Display) {
    log::warn!("the certificate got no current collateral, so clients may refuse it: {error}");
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}

impl ResolvesClientCert for Certificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Certificate").finish_non_exhaustive()
    }
}
