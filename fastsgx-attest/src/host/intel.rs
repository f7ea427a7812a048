//! Intel's DCAP libraries, as `sgx_dcap_ql_wrapper.h` and `sgx_dcap_quoteverify.h` declare them.

#![allow(unsafe_code)]

use std::sync::OnceLock;
use std::{ptr, slice};

use libloading::{Library, Symbol};

use crate::collateral::Collateral;

/// A library that stays loaded once it has been found.
struct Lazy {
    file: &'static str,
    package: &'static str,
    library: OnceLock<Library>,
}

static QUOTING: Lazy =
    Lazy { file: "libsgx_dcap_ql.so.1", package: "libsgx-dcap-ql", library: OnceLock::new() };
static COLLATERAL: Lazy = Lazy {
    file: "libsgx_dcap_quoteverify.so.1",
    package: "libsgx-dcap-quote-verify",
    library: OnceLock::new(),
};

impl Lazy {
    fn load(&self) -> Result<&Library, String> {
        if let Some(library) = self.library.get() {
            return Ok(library);
        }
        // SAFETY: the library is Intel's, which the user has installed to be run.
        let library = unsafe { Library::new(self.file) }.map_err(|error| {
            format!("{error}; install Intel's {} and libsgx-dcap-default-qpl", self.package)
        })?;
        Ok(self.library.get_or_init(|| library))
    }

    /// # Safety
    ///
    /// `F` must be the type of the function `name`.
    unsafe fn function<F>(&self, name: &str) -> Result<Symbol<'_, F>, String> {
        // SAFETY: the caller vouches for the type.
        unsafe { self.load()?.get(name.as_bytes()) }
            .map_err(|error| format!("{error}; update Intel's {}", self.package))
    }
}

/// Loads Intel's library for quotes, and returns its name.
///
/// # Errors
///
/// Why it does not load, and what to install.
pub fn check_quoting_library() -> Result<&'static str, String> {
    QUOTING.load().map(|_| QUOTING.file)
}

/// Like [`check_quoting_library`] and with the same errors, for the library that fetches collateral.
pub fn check_collateral_library() -> Result<&'static str, String> {
    COLLATERAL.load().map(|_| COLLATERAL.file)
}

/// Calls a function of a library, and turns its `quote3_error_t` into a result.
macro_rules! call {
    ($library:ident, $name:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($name);
        // SAFETY: each use gives the types of Intel's header.
        let function = unsafe { $library.function::<unsafe extern "C" fn($($type),*) -> u32>(name) }?;
        // SAFETY: each use passes pointers to as many bytes as the header asks for.
        explain(name, unsafe { function($($argument),*) })
    }};
}

fn explain(function: &str, status: u32) -> Result<(), String> {
    let cause = match status {
        0 => return Ok(()),
        0xe00d | 0xe016 => "Intel's own enclaves do not load; install libsgx-ae-qe3 and libsgx-ae-pce",
        0xe00e => "there is no quote provider; install libsgx-dcap-default-qpl",
        0xe011 | 0xe047 | 0xe049 => "the caching service does not know this platform; register it",
        0xe013 | 0xe015 => "the report is not of this processor; a native or simulated enclave needs the development authority",
        0xe019 | 0xe040..=0xe042 => "the caching service cannot be reached; see /etc/sgx_default_qcnl.conf",
        0xe01b | 0xe061 | 0xe062 => "the caching service has no collateral for this platform",
        0xe035 => "this user may not open /dev/sgx_provision; add it to the group sgx_prv",
        0xe03f => "there is no SGX device",
        0xe065 => "the caching service's TLS certificate is not trusted; see /etc/sgx_default_qcnl.conf",
        _ => "see quote3_error_t in Intel's sgx_ql_lib_common.h",
    };
    Err(format!("{function} failed with {status:#x}: {cause}"))
}

pub(super) fn target() -> Result<[u8; 512], String> {
    let mut target = Aligned([0; 512]);
    call!(QUOTING, sgx_qe_get_target_info(target.0.as_mut_ptr() => *mut u8))?;
    Ok(target.0)
}

pub(super) fn quote(report: [u8; 432]) -> Result<Vec<u8>, String> {
    let (report, mut len) = (Aligned(report), 0);
    call!(QUOTING, sgx_qe_get_quote_size(&mut len => *mut u32))?;
    let mut quote = vec![0; len as usize];
    call!(
        QUOTING,
        sgx_qe_get_quote(report.0.as_ptr() => *const u8, len => u32, quote.as_mut_ptr() => *mut u8)
    )?;
    Ok(quote)
}

/// The bytes of a C structure that has 64-bit fields.
#[repr(align(8))]
struct Aligned<const N: usize>([u8; N]);

/// An `sgx_ql_qve_collateral_t`.
#[repr(C)]
struct RawCollateral {
    version: u32,
    tee_type: u32,
    pck_crl_issuer_chain: RawBytes,
    root_ca_crl: RawBytes,
    pck_crl: RawBytes,
    tcb_info_issuer_chain: RawBytes,
    tcb_info: RawBytes,
    qe_identity_issuer_chain: RawBytes,
    qe_identity: RawBytes,
}

#[repr(C)]
struct RawBytes {
    start: *const u8,
    len: u32,
}

impl RawCollateral {
    fn copy(&self) -> Result<Collateral, String> {
        let parts = [
            &self.tcb_info,
            &self.tcb_info_issuer_chain,
            &self.pck_crl,
            &self.root_ca_crl,
            &self.pck_crl_issuer_chain,
            &self.qe_identity,
            &self.qe_identity_issuer_chain,
        ];
        let parts = parts.map(|part| match part.start.is_null() {
            true => &[][..],
            // SAFETY: the library has filled this many bytes, and they live as long as `self`.
            false => unsafe { slice::from_raw_parts(part.start, part.len as usize) },
        });
        Collateral::from_parts(parts).map_err(|error| error.to_string())
    }
}

pub(super) fn collateral(quote: &[u8]) -> Result<Collateral, String> {
    let (mut raw, mut len) = (ptr::null_mut(), 0);
    let quote_len = quote.len().try_into().map_err(|_| "the quote is too long")?;
    call!(
        COLLATERAL,
        tee_qv_get_collateral(
            quote.as_ptr() => *const u8,
            quote_len => u32,
            &mut raw => *mut *mut RawCollateral,
            &mut len => *mut u32
        )
    )?;
    // SAFETY: after a success, it is null or points to collateral that lasts until it is freed.
    let collateral = unsafe { raw.as_ref() }.ok_or("Intel's library gave no collateral")?.copy();
    call!(COLLATERAL, tee_qv_free_collateral(raw => *mut RawCollateral))?;
    collateral
}
