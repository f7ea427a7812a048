//! Why a report was not made or not accepted.

use core::fmt;

/// Why a report was not made or not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReportError {
    /// The processor made no report.
    Unavailable,
    /// The data is reserved for the handshakes of channels.
    Reserved,
    /// The report was changed, or was made for another enclave or on another processor.
    NotAuthentic,
    /// A native enclave made the report, and this is an SGX enclave.
    InsecureNative,
    /// This is a native enclave, which can read only native reports.
    NeedsEnclave,
    /// Its maker lacks the attribute `INIT` or `MODE64BIT`, or has `PROVISIONKEY` or `EINITTOKEN_KEY`.
    BadAttributes,
}

impl fmt::Display for ReportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unavailable => "the processor made no report",
            Self::Reserved => "report data with \"FastSGX channel \" at byte 32 is reserved for the handshakes of channels",
            Self::NotAuthentic => "the report was changed, or was made for another enclave or on another processor",
            Self::InsecureNative => "a native enclave made the report, so it proves nothing",
            Self::NeedsEnclave => "the report is not a native one, so only an SGX enclave can verify it",
            Self::BadAttributes => "the report is of a 32-bit enclave, or of one that may use the provisioning or launch key",
        })
    }
}

#[cfg(feature = "std")]
impl std::error::Error for ReportError {}
