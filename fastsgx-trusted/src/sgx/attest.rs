//! Reports and random bytes, from the processor through the SDK's trusted runtime.

use fastsgx_common::internal::{Report, ReportData, Reports, TargetInfo};

use super::{Edge, Host};

/// The SDK's structures hold 64-bit numbers.
#[repr(C, align(8))]
struct Aligned<T>(T);

extern "C" {
    fn sgx_create_report(
        target: &Aligned<TargetInfo>,
        data: &ReportData,
        report: &mut Aligned<Report>,
    ) -> u32;
    fn sgx_verify_report(report: &Aligned<Report>) -> u32;
    fn sgx_read_rand(bytes: *mut u8, len: usize) -> u32;
}

#[inline]
pub(super) fn fill_random(bytes: &mut [u8]) -> bool {
    // SAFETY: it writes exactly these bytes.
    unsafe { sgx_read_rand(bytes.as_mut_ptr(), bytes.len()) == 0 }
}

impl<E: Edge> Reports for Host<E> {
    fn create(&self, target: &TargetInfo, data: &ReportData) -> Option<Report> {
        let mut report = Aligned([0; 432]);
        // SAFETY: each argument has the size of the SDK's structure, for which any bytes are valid.
        let status = unsafe { sgx_create_report(&Aligned(*target), data, &mut report) };
        (status == 0).then_some(report.0)
    }

    fn verify(&self, report: &Report) -> bool {
        // SAFETY: as in `create`.
        unsafe { sgx_verify_report(&Aligned(*report)) == 0 }
    }
}
