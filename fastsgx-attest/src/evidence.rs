//! What a verifier takes, and what it learns.

use std::fmt;

use dcap_qvl::TcbStatus;
use fastsgx_trusted::Identity;
use serde::{Deserialize, Serialize};

use crate::collateral::Collateral;

/// A quote, with the collateral that says whether its platform is up to date. Neither is secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// An SGX quote of version 3, with its PCK certificates.
    pub quote: Vec<u8>,
    /// Without it, a verifier refuses the quote unless it has collateral of its own.
    pub collateral: Option<Collateral>,
}

/// The root of a quote's certificates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Authority {
    /// The Intel SGX Root CA.
    Intel,
    /// The development authority, **whose quotes anyone can make**.
    InsecureDevelopment,
}

impl fmt::Display for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Authority::Intel => "Intel SGX Root CA",
            Authority::InsecureDevelopment => "the insecure development authority",
        })
    }
}

/// What the collateral says of a processor, its firmware and its quoting enclave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Platform {
    /// Whether it is up to date.
    pub status: TcbStatus,
    /// Intel's security advisories that apply, such as `INTEL-SA-00615`.
    pub advisories: Vec<String>,
}

/// What an accepted quote shows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// The enclave.
    pub identity: Identity,
    /// What it vouches for.
    pub data: [u8; 64],
    /// Who vouches for its platform.
    pub authority: Authority,
    /// The state of that platform.
    pub platform: Platform,
}
