//! The fields of an `sgx_report_t`, as both channels and an enclave's own reports read them.

use fastsgx_common::internal::{Report, ReportData, Reports, TargetInfo};

use crate::Fault;

/// For each field of a target: its offset there, its offset in a report, and its length.
const TARGET_FIELDS: [(usize, usize, usize); 6] = [
    (0, 64, 32),   // MRENCLAVE
    (32, 48, 16),  // ATTRIBUTES
    (48, 20, 1),   // CET_ATTRIBUTES
    (50, 260, 2),  // CONFIGSVN
    (52, 16, 4),   // MISCSELECT
    (64, 192, 64), // CONFIGID
];
/// The offset of `report_data` in a report.
pub(super) const DATA: usize = 320;
/// The offset of the lowest byte of `ATTRIBUTES.FLAGS` in a report.
const FLAGS: usize = 48;
/// `INIT` and `MODE64BIT`. The same measured bytes are another program in 32-bit mode.
const REQUIRED_FLAGS: u8 = 0x01 | 0x04;
/// `PROVISIONKEY` and `EINITTOKEN_KEY`, which only the platform's own enclaves need.
const FORBIDDEN_FLAGS: u8 = 0x10 | 0x20;

/// Bytes 32 to 48 of the data of every handshake's report, and of no other.
pub(crate) const CHANNEL_LABEL: &[u8; 16] = b"FastSGX channel ";

pub(crate) fn own_report(reports: &dyn Reports) -> Result<Report, Fault> {
    reports.create(&[0; 512], &[0; 64]).ok_or(Fault::Unavailable)
}

/// Returns the target that names the maker of `report`.
pub(crate) fn target(report: &Report) -> TargetInfo {
    let mut target = [0; 512];
    for (to, from, len) in TARGET_FIELDS {
        target[to..][..len].copy_from_slice(&report[from..][..len]);
    }
    target
}

pub(crate) fn data(report: &Report) -> ReportData {
    core::array::from_fn(|at| report[DATA + at])
}

/// Returns whether its maker is an initialized 64-bit enclave with no key of the platform's.
pub fn has_usual_attributes(report: &Report) -> bool {
    report[FLAGS] & (REQUIRED_FLAGS | FORBIDDEN_FLAGS) == REQUIRED_FLAGS
}
