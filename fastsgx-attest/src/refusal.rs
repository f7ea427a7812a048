//! Why evidence is not accepted.

use std::fmt::Display;

use dcap_qvl::TcbStatus;
use fastsgx_trusted::Objection;

/// Why a verifier does not accept a quote or a certificate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// A quote, a certificate or collateral cannot be read.
    #[error("{what} is malformed: {cause}")]
    Malformed {
        /// The part that cannot be read.
        what: &'static str,
        /// What is wrong with it.
        cause: String,
    },
    /// The certificate is an ordinary one.
    #[error("the certificate has no quote (extension 2.23.133.5.4.9)")]
    NoQuote,
    /// The certificate has a quote that was made for another key.
    #[error("the quote does not bind the certificate's key, so someone has copied it")]
    UnboundKey,
    /// A signature in the quote is wrong, or a certificate in it is not valid at this time.
    #[error("the quote is not authentic: {0}")]
    NotAuthentic(String),
    /// The quote's certificates do not end in Intel's root.
    #[error("the quote's root certificate is not Intel's")]
    UnknownRoot,
    /// The quote is from the development authority, which was not allowed.
    #[error("the quote is from the insecure development authority, so anyone can have made it")]
    InsecureDevelopment,
    /// There is no collateral.
    #[error("there is no collateral, so the platform may be revoked or out of date")]
    NoCollateral,
    /// The collateral expired at this time.
    #[error("the collateral expired at {0}")]
    CollateralExpired(String),
    /// The collateral is forged, not yet valid or for another platform, or it revokes this platform.
    #[error("the collateral does not confirm the quote: {0}")]
    Unconfirmed(String),
    /// The platform has a status that was not allowed.
    #[error("the platform is not up to date: its status is {0}")]
    Status(TcbStatus),
    /// Advisories that were not allowed apply to the platform.
    #[error("the platform is subject to {}", .0.join(", ").escape_debug())]
    Advisories(Vec<String>),
    /// The policy does not accept the enclave.
    #[error("the policy refuses the enclave: {0}")]
    Enclave(Objection),
}

/// Returns a function that turns a parser's error into [`Refusal::Malformed`].
pub(crate) fn malformed<E: Display>(what: &'static str) -> impl Fn(E) -> Refusal {
    move |cause| Refusal::Malformed { what, cause: printable(cause) }
}

/// Formats an error with its causes. It may repeat hostile text, so control characters are dropped.
pub(crate) fn printable(error: impl Display) -> String {
    format!("{error:#}").chars().filter(|char| !char.is_control()).take(300).collect()
}
