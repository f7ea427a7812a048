//! Intel's signed statements about a kind of platform, and their two encodings.

use std::fmt;

use chrono::{DateTime, SecondsFormat};
use dcap_qvl::{QeIdentity, QuoteCollateralV3, TcbInfo};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use x509_cert::certificate::Rfc5280;
use x509_cert::crl::CertificateList;
use x509_cert::der::{asn1::AnyRef, Decode};

use crate::refusal::{malformed, Refusal};

/// The revocation lists, the TCB info and the identity of the quoting enclave. Intel signs each, and
/// they expire after 30 days.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Collateral(pub(crate) QuoteCollateralV3);

/// Collateral as Intel's libraries return it, in the order of the RA-TLS endorsements: the TCB info
/// and its issuers, the PCK CRL, the root's CRL, the PCK CRL's issuers, and the QE identity and its
/// issuers. Each may end in a zero byte.
pub(crate) type Parts<T> = [T; 7];

/// A response of Intel's certification service. The signature covers the body's exact bytes.
#[derive(Deserialize)]
struct Signed<'a> {
    #[serde(borrow, rename = "tcbInfo", alias = "enclaveIdentity")]
    body: &'a RawValue,
    signature: &'a str,
}

impl Collateral {
    /// Reads the JSON of the crate `dcap-qvl`.
    ///
    /// # Errors
    ///
    /// [`Refusal::Malformed`].
    pub fn from_json(json: &str) -> Result<Self, Refusal> {
        let collateral = serde_json::from_str(json).map_err(malformed("the collateral"))?;
        // These would take the place of the certificates in the quote.
        Ok(Collateral(QuoteCollateralV3 { pck_certificate_chain: None, ..collateral }))
    }

    /// Writes what [`from_json`](Self::from_json) reads.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.0).expect("it holds only text and bytes")
    }

    pub(crate) fn from_parts(parts: Parts<&[u8]>) -> Result<Self, Refusal> {
        let [tcb_info, tcb_issuers, pck_crl, root_crl, crl_issuers, qe_identity, qe_issuers] =
            parts;
        let (tcb_info, tcb_info_signature) = read_signed(tcb_info)?;
        let (qe_identity, qe_identity_signature) = read_signed(qe_identity)?;
        Ok(Collateral(QuoteCollateralV3 {
            pck_crl_issuer_chain: read_text(crl_issuers)?.into(),
            root_ca_crl: read_crl(root_crl)?,
            pck_crl: read_crl(pck_crl)?,
            tcb_info_issuer_chain: read_text(tcb_issuers)?.into(),
            tcb_info,
            tcb_info_signature,
            qe_identity_issuer_chain: read_text(qe_issuers)?.into(),
            qe_identity,
            qe_identity_signature,
            pck_certificate_chain: None,
        }))
    }

    pub(crate) fn to_parts(&self) -> Parts<Vec<u8>> {
        let signed = |name: &str, body: &str, signature: &[u8]| {
            format!(r#"{{"{name}":{body},"signature":"{}"}}"#, hex::encode(signature)).into_bytes()
        };
        let it = self.0.clone();
        [
            signed("tcbInfo", &it.tcb_info, &it.tcb_info_signature),
            it.tcb_info_issuer_chain.into_bytes(),
            it.pck_crl,
            it.root_ca_crl,
            it.pck_crl_issuer_chain.into_bytes(),
            signed("enclaveIdentity", &it.qe_identity, &it.qe_identity_signature),
            it.qe_identity_issuer_chain.into_bytes(),
        ]
    }

    /// Returns the second since 1970 at which its first part says that it expires. It verifies nothing.
    pub(crate) fn expiry(&self) -> Option<u64> {
        let of_text =
            |time: &str| DateTime::parse_from_rfc3339(time).ok()?.timestamp().try_into().ok();
        let of_crl = |crl: &[u8]| {
            let list = CertificateList::<Rfc5280>::from_der(crl).ok()?.tbs_cert_list;
            Some(list.next_update?.to_unix_duration().as_secs())
        };
        let tcb_info: TcbInfo = serde_json::from_str(&self.0.tcb_info).ok()?;
        let qe_identity: QeIdentity = serde_json::from_str(&self.0.qe_identity).ok()?;
        let texts = [tcb_info.next_update, qe_identity.next_update].map(|time| of_text(&time));
        let crls = [of_crl(&self.0.pck_crl), of_crl(&self.0.root_ca_crl)];
        texts.into_iter().chain(crls).min()?
    }
}

/// Writes a second since 1970 as Intel's collateral does.
pub(crate) fn rfc3339(second: u64) -> String {
    let time = DateTime::from_timestamp(second as i64, 0).unwrap_or_default();
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn read_text(part: &[u8]) -> Result<&str, Refusal> {
    Ok(str::from_utf8(part).map_err(malformed("the collateral"))?.trim_end_matches('\0'))
}

fn read_signed(part: &[u8]) -> Result<(String, Vec<u8>), Refusal> {
    let Signed { body, signature } =
        serde_json::from_str(read_text(part)?).map_err(malformed("the collateral"))?;
    Ok((body.get().into(), hex::decode(signature).map_err(malformed("the collateral"))?))
}

/// Intel's service gives a CRL in DER. Its caching service gives that in hex by default, under the
/// same version number.
fn read_crl(part: &[u8]) -> Result<Vec<u8>, Refusal> {
    hex::decode(part.strip_suffix(&[0]).unwrap_or(part)).or_else(|_| {
        let (_, rest) = AnyRef::from_der_partial(part).map_err(malformed("a revocation list"))?;
        Ok(part[..part.len() - rest.len()].to_vec())
    })
}

impl TryFrom<String> for Collateral {
    type Error = Refusal;

    fn try_from(json: String) -> Result<Self, Refusal> {
        Self::from_json(&json)
    }
}

impl From<Collateral> for String {
    fn from(collateral: Collateral) -> Self {
        collateral.to_json()
    }
}

impl fmt::Debug for Collateral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let expiry = self.expiry().map(rfc3339);
        f.debug_struct("Collateral").field("expiry", &expiry).finish_non_exhaustive()
    }
}
