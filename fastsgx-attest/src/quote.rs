//! Reading a quote, and what can be checked of it without collateral.

use std::ops::Range;
use std::time::Duration;

use dcap_qvl::quote::AuthDataV3;
use fastsgx_trusted::{Identity, SgxIdentity};
use ring::digest::{digest, SHA256};
use ring::signature::{UnparsedPublicKey, ECDSA_P256_SHA256_FIXED};
use rustls_pki_types::{CertificateDer, UnixTime};
use x509_cert::der::Decode;
use x509_cert::Certificate;

use crate::evidence::Authority;
use crate::refusal::{malformed, printable, Refusal};

/// Where a quote has the body of its enclave's report. It follows the header.
pub(crate) const REPORT_BODY: Range<usize> = 48..432;
/// Where a report has its data.
pub(crate) const REPORT_DATA: Range<usize> = 320..384;
/// A quote with Intel's three certificates has under 5 KiB.
const MAX_LEN: usize = 64 << 10;

/// The SHA-256 of the certificate "Intel SGX Root CA", which `dcap-qvl` holds and does not export.
const INTEL_ROOT: &str = "44a0196b2b99f889b8e149e95b807a350e7424964399e885a7cbb8ccfab674d3";
/// The name of the development authority's root. It has no fixed key, because that could not be
/// kept secret anyway.
pub(crate) const DEVELOPMENT_ROOT: &str = "FastSGX INSECURE development authority";

/// A quote that has been read, and not yet verified.
pub(crate) struct Quote<'a> {
    /// The header and the report's body.
    signed: &'a [u8],
    signatures: AuthDataV3,
    /// The platform's certificate, its issuer's and the root's.
    chain: [CertificateDer<'static>; 3],
}

impl<'a> Quote<'a> {
    pub(crate) fn read(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let refuse = |cause: &str| malformed("the quote")(cause);
        if bytes.len() > MAX_LEN {
            return Err(refuse("it is longer than 64 KiB"));
        }
        let quote = dcap_qvl::quote::Quote::parse(bytes).map_err(|_| {
            refuse(&format!("its {} bytes are cut short, or are no quote", bytes.len()))
        })?;
        if quote.header.version != 3 || !quote.header.is_sgx() {
            return Err(refuse("it is not an SGX quote of version 3"));
        }
        let chain = dcap_qvl::intel::extract_cert_chain(&quote).map_err(malformed("the quote"))?;
        let chain: [Vec<u8>; 3] =
            chain.try_into().map_err(|_| refuse("it does not have three certificates"))?;
        Ok(Quote {
            signed: &bytes[..REPORT_BODY.end],
            signatures: quote.auth_data.into_v3(),
            chain: chain.map(CertificateDer::from),
        })
    }

    /// Returns the enclave's report, with zeros for its key id and its MAC.
    pub(crate) fn report(&self) -> [u8; 432] {
        let mut report = [0; 432];
        report[..REPORT_BODY.len()].copy_from_slice(&self.signed[REPORT_BODY]);
        report
    }

    pub(crate) fn data(&self) -> [u8; 64] {
        std::array::from_fn(|at| self.signed[REPORT_BODY.start + REPORT_DATA.start + at])
    }

    /// A native enclave's report has nothing but its data. No processor makes such a report.
    pub(crate) fn identity(&self) -> Identity {
        let report = self.report();
        match report[..REPORT_DATA.start].iter().all(|&byte| byte == 0) {
            true => Identity::InsecureNative,
            false => Identity::Sgx(SgxIdentity::of_report(&report)),
        }
    }

    pub(crate) fn root(&self) -> &[u8] {
        &self.chain[2]
    }

    /// Returns whose root the quote has. [`check_signatures`](Self::check_signatures) shows that it
    /// is rightly there.
    pub(crate) fn authority(&self) -> Option<Authority> {
        if hex::encode(digest(&SHA256, self.root())) == INTEL_ROOT {
            return Some(Authority::Intel);
        }
        let root = Certificate::from_der(self.root()).ok()?;
        let (name, issuer) = (root.tbs_certificate().subject(), root.tbs_certificate().issuer());
        // `dcap-qvl` panics on a root that has not issued itself.
        let is_ours = name == issuer && name.to_string().strip_prefix("CN=")? == DEVELOPMENT_ROOT;
        is_ours.then_some(Authority::InsecureDevelopment)
    }

    /// Follows the signatures from the quote's root to its enclave's report. `dcap-qvl` does this
    /// too, but only with collateral, and does not tell a forged quote from bad collateral.
    pub(crate) fn check_signatures(&self, now: u64) -> Result<(), Refusal> {
        let refuse = |cause: &str| Refusal::NotAuthentic(cause.into());
        let is_signed = |key: &[u8], bytes: &[u8], signature: &[u8]| {
            UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, key).verify(bytes, signature).is_ok()
        };
        let AuthDataV3 { qe_report, ecdsa_attestation_key: key, .. } = &self.signatures;

        // 1. The root has certified the platform's key.
        self.check_chain(now).map_err(|cause| refuse(&format!("its certificates give {cause}")))?;
        let platform =
            Certificate::from_der(&self.chain[0]).map_err(|it| refuse(&printable(it)))?;
        let platform = &platform.tbs_certificate().subject_public_key_info().subject_public_key;

        // 2. That key has signed the report of the quoting enclave.
        if !is_signed(platform.raw_bytes(), qe_report, &self.signatures.qe_report_signature) {
            return Err(refuse("the platform has not signed its quoting enclave's report"));
        }

        // 3. That report names the attestation key.
        let hash = digest(&SHA256, &[key, &self.signatures.qe_auth_data.data[..]].concat());
        if !qe_report[REPORT_DATA].starts_with(hash.as_ref()) {
            return Err(refuse("its quoting enclave does not vouch for its attestation key"));
        }

        // 4. The attestation key has signed the enclave's report. The 4 marks an uncompressed point.
        if !is_signed(&[&[4], &key[..]].concat(), self.signed, &self.signatures.ecdsa_signature) {
            return Err(refuse("the signature of its enclave's report is wrong"));
        }
        Ok(())
    }

    fn check_chain(&self, now: u64) -> Result<(), webpki::Error> {
        let [platform, issuer, root] = &self.chain;
        webpki::EndEntityCert::try_from(platform)?
            .verify_for_usage(
                &[webpki::ring::ECDSA_P256_SHA256],
                &[webpki::anchor_from_trusted_cert(root)?],
                std::slice::from_ref(issuer),
                UnixTime::since_unix_epoch(Duration::from_secs(now)),
                webpki::KeyUsage::server_auth(),
                None,
                None,
            )
            .map(drop)
    }
}
