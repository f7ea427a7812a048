//! The verifier for enclaves that share a secret with their own kind on other machines.

use std::time::{Duration, SystemTime};

use dcap_qvl::TcbStatus;
use fastsgx_trusted::report::{own_identity, Policy};
use fastsgx_trusted::{Error, Identity, Worker};

use crate::quoting::is_simulated;
use crate::verifier::Verifier;

/// The advisories that this build is hardened against.
const ADVISORIES: &[&str] = &[
    "INTEL-SA-00615",
    "INTEL-SA-00657",
    #[cfg(fastsgx_lvi_load)]
    "INTEL-SA-00334",
];
/// 1 December 2026. Whatever time the host names, collateral that had expired by then is refused.
const EARLIEST: Duration = Duration::from_secs(1_796_083_200);

/// The security versions that [`Verifier::own_product`] accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Versions {
    /// For giving a secret away, since an older version may have a flaw.
    SameOrLater,
    /// For taking a secret, so that machines can be upgraded one at a time.
    Any,
}

impl Verifier {
    /// Accepts the signer and the product of `worker`'s enclave, and nothing that protects less than
    /// that enclave does. The host has no say in it.
    ///
    /// On hardware, a platform must be up to date, or need only the hardening that this build has. A
    /// simulated enclave accepts the development authority, and a native one only native enclaves.
    ///
    /// # Errors
    ///
    /// Those of [`own_identity`].
    pub fn own_product(worker: &Worker, versions: Versions) -> Result<Self, Error> {
        let Identity::Sgx(own) = own_identity(worker)? else {
            let policy = Policy::new().allow_insecure_native();
            return Ok(Verifier::new(policy).allow_insecure_development());
        };
        let oldest = if versions == Versions::SameOrLater { own.version } else { 0 };
        let policy = Policy::new().signer(own.mr_signer, own.product, oldest);
        let verifier = Verifier::new(if own.is_debug { policy.allow_debug() } else { policy });
        if is_simulated(worker) {
            return Ok(verifier.allow_insecure_development());
        }
        let verifier = verifier
            .not_before(SystemTime::UNIX_EPOCH + EARLIEST)
            .allow_status(TcbStatus::SWHardeningNeeded);
        Ok(ADVISORIES.iter().fold(verifier, |verifier, &id| verifier.allow_advisory(id)))
    }
}
