//! What can go wrong with a key, a certificate or a client.

use std::{fmt, io};

use fastsgx_attest::{QuoteError, Refusal};
use fastsgx_trusted::seal::SealError;
use rustls::{CertificateError, OtherError};

/// The error of a key, a certificate or a client.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TlsError {
    /// The verifier has refused the server, which was sent no data.
    #[error("the server is refused: {0}")]
    Refused(#[from] Refusal),
    /// The handshake or a record has failed, or the server has refused this client.
    #[error("TLS failed: {0}")]
    Tls(rustls::Error),
    /// The connection has failed, ended or timed out.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A typed call has failed, as it could without TLS.
    #[error(transparent)]
    Call(#[from] fastsgx_trusted::Error),
    /// The enclave got no quote.
    #[error(transparent)]
    Quote(#[from] QuoteError),
    /// A key cannot be stored or opened.
    #[error(transparent)]
    Seal(#[from] SealError),
    /// A key, a name or a certificate cannot be used, for this reason.
    #[error("{0}")]
    Unusable(String),
}

/// A refusal on its way through rustls, which shows a verifier's error with `Debug`.
#[derive(thiserror::Error)]
#[error(transparent)]
struct Refused(Refusal);

impl fmt::Debug for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

pub(crate) fn to_rustls(refusal: Refusal) -> rustls::Error {
    CertificateError::Other(OtherError(std::sync::Arc::new(Refused(refusal)))).into()
}

impl From<rustls::Error> for TlsError {
    fn from(error: rustls::Error) -> Self {
        if let rustls::Error::InvalidCertificate(CertificateError::Other(other)) = &error {
            if let Some(Refused(refusal)) = other.0.downcast_ref() {
                return TlsError::Refused(refusal.clone());
            }
        }
        TlsError::Tls(error)
    }
}

pub(crate) fn unusable(cause: impl fmt::Display) -> TlsError {
    TlsError::Unusable(cause.to_string())
}
