//! Making and verifying reports.

use super::fields::{self, own_report, CHANNEL_LABEL, DATA};
use super::ReportError;
use crate::{Error, Identity, SgxIdentity, Worker};

/// A native report has this in place of a MAC.
const NATIVE_MARK: &[u8; 16] = b"INSECURE NATIVE\0";

/// Returns this enclave's identity, as other SGX enclaves see it.
///
/// # Errors
///
/// [`Fault::Unavailable`](crate::Fault::Unavailable) if the processor makes no report.
pub fn own_identity(worker: &Worker) -> Result<Identity, Error> {
    let report = worker.platform().reports().map(own_report).transpose()?;
    Ok(report.map_or(Identity::InsecureNative, |own| Identity::Sgx(SgxIdentity::of_report(&own))))
}

/// Returns the target for reports that this enclave is to verify. It is no secret. A native enclave's
/// is all zeros.
///
/// # Errors
///
/// [`Fault::Unavailable`](crate::Fault::Unavailable) if the processor makes no report.
pub fn own_target(worker: &Worker) -> Result<[u8; 512], Error> {
    let report = worker.platform().reports().map(own_report).transpose()?;
    Ok(report.as_ref().map_or([0; 512], fields::target))
}

/// Makes a report of this enclave and of `data`, which only the enclave of `target` can verify.
///
/// Anyone can read `data` in the report. To vouch for more than 64 bytes, pass their hash.
///
/// # Errors
///
/// [`ReportError::Reserved`] if `data` has the text `FastSGX channel ` at byte 32, which keeps the
/// report from passing in a channel's handshake; and [`ReportError::Unavailable`].
pub fn create(
    worker: &Worker,
    target: &[u8; 512],
    data: &[u8; 64],
) -> Result<[u8; 432], ReportError> {
    check_data(data)?;
    match worker.platform().reports() {
        Some(reports) => reports.create(target, data).ok_or(ReportError::Unavailable),
        None => Ok(native_report(data)),
    }
}

/// Verifies a report that was made for this enclave, and returns its maker and its data.
///
/// **Any enclave can make a report, the host's own included**, so check the identity, and that it is
/// not in debug mode. The host can also deliver a report twice, so have a nonce put in the data.
/// Only a native enclave accepts a native report, and it gets [`Identity::InsecureNative`].
///
/// # Errors
///
/// Any [`ReportError`] but `Unavailable`.
pub fn verify(worker: &Worker, report: &[u8; 432]) -> Result<(Identity, [u8; 64]), ReportError> {
    let data = fields::data(report);
    let identity = match (worker.platform().reports(), *report == native_report(&data)) {
        (None, true) => Identity::InsecureNative,
        (None, false) => return Err(ReportError::NeedsEnclave),
        (Some(_), true) => return Err(ReportError::InsecureNative),
        (Some(reports), _) if !reports.verify(report) => return Err(ReportError::NotAuthentic),
        _ if !fields::has_usual_attributes(report) => return Err(ReportError::BadAttributes),
        _ => Identity::Sgx(SgxIdentity::of_report(report)),
    };
    check_data(&data).map(|()| (identity, data))
}

fn check_data(data: &[u8; 64]) -> Result<(), ReportError> {
    (!data[32..].starts_with(CHANNEL_LABEL)).then_some(()).ok_or(ReportError::Reserved)
}

fn native_report(data: &[u8; 64]) -> [u8; 432] {
    let mut report = [0; 432];
    report[DATA..][..64].copy_from_slice(data);
    report[416..].copy_from_slice(NATIVE_MARK);
    report
}
