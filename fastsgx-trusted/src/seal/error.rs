//! Why sealing, unsealing or storage failed.

use core::fmt;

use fastsgx_common::internal::ExchangeError;

/// Why sealing, unsealing or storage failed.
///
/// The host can cause any of these, so a cause is a hint for the operator and proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SealError {
    /// The bytes are not sealed data, or are cut short.
    NotSealed,
    /// The data has a format that this release does not know.
    LaterFormat,
    /// The data was sealed natively, and this is an SGX enclave.
    InsecureNative,
    /// An SGX enclave sealed the data, and this is a native enclave.
    NeedsEnclave,
    /// The data is sealed to the build and the sealer is for the signer, or the reverse.
    OtherBinding,
    /// The security version of the data, or of the enclave that seals, is below the sealer's least.
    #[non_exhaustive]
    OldVersion {
        /// That security version.
        version: u16,
    },
    /// The data was sealed at a later security version of the enclave or of the processor.
    LaterVersion,
    /// The data was changed, has other associated data or another name, or is not this enclave's.
    NotAuthentic,
    /// The processor gave no key or no random bytes.
    Unavailable,
    /// The enclave's heap has no room for the data.
    OutOfMemory,
    /// The host has named no folder for this enclave.
    NoFolder,
    /// The name is longer than [`Storage::MAX_NAME_LEN`](super::Storage::MAX_NAME_LEN).
    NameTooLong,
    /// A value or a list is longer than [`Storage::MAX_VALUE_LEN`](super::Storage::MAX_VALUE_LEN).
    TooLarge,
    /// The host could not read or write the folder, and gave this `errno`.
    Io(i32),
    /// The host's answer is one that no honest host gives.
    BadAnswer,
}

impl From<ExchangeError> for SealError {
    fn from(error: ExchangeError) -> Self {
        match error {
            ExchangeError::BadAnswer => SealError::BadAnswer,
            ExchangeError::OutOfMemory => SealError::OutOfMemory,
        }
    }
}

impl fmt::Display for SealError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::NotSealed => "the bytes are damaged, or are not sealed data of this kind",
            Self::LaterFormat => "the sealed data is damaged, or a later release wrote it",
            Self::InsecureNative => "the data was sealed natively, which is insecure, so an SGX enclave refuses it",
            Self::NeedsEnclave => "an SGX enclave sealed the data, so a native one cannot open it",
            Self::OtherBinding => "the data is sealed to the build and the sealer is for the signer, or the reverse",
            Self::OldVersion { version } => return write!(f, "the security version {version} is below the sealer's min_version"),
            Self::LaterVersion => "the data is damaged, or was sealed at a later security version of the enclave or the processor",
            Self::NotAuthentic => "the data was sealed in another debug mode or by another signer, product, build or processor, has another name or other associated data, or is damaged",
            Self::Unavailable => "the processor gave no key or no random bytes",
            Self::OutOfMemory => "the enclave's heap has no room for the data",
            Self::NoFolder => "the host has named no folder for this enclave; call Enclave::storage",
            Self::NameTooLong => "the name is longer than 1,024 bytes",
            Self::TooLarge => "the value or the list of names is longer than 1 MiB; split the value, or list a longer prefix",
            Self::Io(errno) => return write!(f, "the host cannot use the storage folder: {} (os error {errno})", explain(errno)),
            Self::BadAnswer => "the host gave an invalid answer to a storage request",
        })
    }
}

/// Explains the usual numbers of Linux. An enclave has no table of them.
fn explain(errno: i32) -> &'static str {
    match errno {
        1 | 13 | 30 => "it lacks permission, or the disk is read-only",
        2 => "the folder has been removed",
        21 | 22 => "a value's file is not a plain file",
        23 | 24 => "too many files are open",
        27 | 28 | 122 => "the disk is full, or a quota is used up",
        _ => "input or output failed",
    }
}

#[cfg(feature = "std")]
impl std::error::Error for SealError {}
