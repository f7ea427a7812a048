//! Verifying a peer's quote during a rustls handshake.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fastsgx_attest::{Refusal, Verified, Verifier};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::Resumption;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{ClientConfig, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use crate::crypto::provider;
use crate::error::to_rustls;

/// A rustls verifier, for servers or for clients, that accepts a peer by the quote in its certificate.
/// Names and certificate authorities play no part.
#[derive(Debug)]
pub struct AttestedVerifier {
    verifier: Verifier,
    algorithms: WebPkiSupportedAlgorithms,
}

impl AttestedVerifier {
    /// Accepts the peers that `verifier` accepts.
    pub fn new(verifier: Verifier) -> Self {
        let algorithms = provider().signature_verification_algorithms;
        AttestedVerifier { verifier, algorithms }
    }

    pub(crate) fn verify(&self, certificate: &[u8], now: UnixTime) -> Result<Verified, Refusal> {
        // The host of an enclave can name any time.
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(now.as_secs().min(1 << 40));
        self.verifier.verify_certificate(certificate, now)
    }
}

/// Returns the settings of a client that connects only to the enclaves that `verifier` accepts, for
/// reqwest, hyper or any other user of rustls.
///
/// It resumes no sessions, since those would go on without a new look at the collateral.
pub fn client_config(verifier: Verifier) -> ClientConfig {
    let mut config = ClientConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()
        .expect("ring has both versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AttestedVerifier::new(verifier)))
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    config
}

/// The methods, the same for both sides, that check that the peer holds the certificate's key.
macro_rules! signature_checks {
    () => {
        signature_checks!(verify_tls12_signature);
        signature_checks!(verify_tls13_signature);

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
    ($check:ident) => {
        fn $check(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            $check(message, certificate, signature, &self.algorithms)
        }
    };
}

impl ServerCertVerifier for AttestedVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _issuers: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify(certificate, now).map(|_| ServerCertVerified::assertion()).map_err(to_rustls)
    }

    signature_checks!();
}

impl ClientCertVerifier for AttestedVerifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        // The client learns only that it was refused, so the reason must be in this side's log.
        self.verify(certificate, now)
            .inspect_err(|refusal| log::warn!("a client is refused: {refusal}"))
            .map(|_| ClientCertVerified::assertion())
            .map_err(to_rustls)
    }

    signature_checks!();
}
