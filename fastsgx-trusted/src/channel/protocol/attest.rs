//! Evidence: an SGX report over a handshake's hash and the reporter's role in it.

use alloc::vec::Vec;

use fastsgx_common::internal::{Platform, Report, ReportData, TargetInfo};

use crate::report::fields::{self, own_report, CHANNEL_LABEL};
use crate::report::Policy;
use crate::{Fault, Identity, Objection, SgxIdentity};

/// The part of an `sgx_target_info_t` that is not reserved.
const TARGET_LEN: usize = 128;

/// A side of one handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Initiator,
    Responder,
}

impl Role {
    pub(super) fn other(self) -> Self {
        match self {
            Role::Initiator => Role::Responder,
            Role::Responder => Role::Initiator,
        }
    }

    /// Returns this side's report data. The label keeps a report made for another purpose from being
    /// accepted.
    fn data(self, hash: &[u8; 32]) -> ReportData {
        let role: &[u8; 16] = match self {
            Role::Initiator => b"1 initiator\0\0\0\0\0",
            Role::Responder => b"1 responder\0\0\0\0\0",
        };
        let mut bytes = hash.iter().chain(CHANNEL_LABEL).chain(role);
        [0; 64].map(|_| bytes.next().copied().unwrap_or(0))
    }
}

/// The enclave that a report is to be made for. It is empty if that is native.
#[derive(Debug, Default)]
pub(super) struct Target(Vec<u8>);

impl Target {
    pub(super) fn own(platform: &dyn Platform) -> Result<Self, Fault> {
        let report = platform.reports().map(own_report).transpose()?;
        Ok(report.as_ref().map_or_else(Target::default, Target::of))
    }

    fn of(report: &Report) -> Self {
        Target(fields::target(report)[..TARGET_LEN].into())
    }

    pub(super) fn read(bytes: Vec<u8>) -> Result<Self, Fault> {
        matches!(bytes.len(), 0 | TARGET_LEN).then_some(Target(bytes)).ok_or(Fault::Forged)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn info(&self) -> TargetInfo {
        core::array::from_fn(|at| self.0.get(at).copied().unwrap_or(0))
    }
}

/// Returns a report for `target`, or no bytes if either side is native.
pub(super) fn evidence(
    platform: &dyn Platform,
    target: &Target,
    role: Role,
    hash: &[u8; 32],
) -> Result<Vec<u8>, Fault> {
    let Some(reports) = platform.reports().filter(|_| !target.0.is_empty()) else {
        return Ok(Vec::new());
    };
    reports.create(&target.info(), &role.data(hash)).map(Vec::from).ok_or(Fault::Unavailable)
}

/// Verifies the evidence of the peer in `role`, and returns its identity if `policy` accepts it.
pub(super) fn appraise(
    platform: &dyn Platform,
    policy: &Policy,
    evidence: &[u8],
    role: Role,
    hash: &[u8; 32],
) -> Result<(Identity, Target), Objection> {
    let peer = match (platform.reports(), <&Report>::try_from(evidence)) {
        _ if evidence.is_empty() => (Identity::InsecureNative, Target::default()),
        (Some(reports), Ok(report))
            if reports.verify(report) && fields::data(report) == role.data(hash) =>
        {
            if !fields::has_usual_attributes(report) {
                return Err(Objection::BadAttributes);
            }
            (Identity::Sgx(SgxIdentity::of_report(report)), Target::of(report))
        }
        _ => return Err(Objection::BadReport),
    };
    let own_signer =
        || Some(SgxIdentity::of_report(&own_report(platform.reports()?).ok()?).mr_signer);
    policy.check(&peer.0, own_signer).map(|()| peer)
}
