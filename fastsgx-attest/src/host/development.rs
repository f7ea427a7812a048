//! A stand-in for Intel's certificates, quoting enclave and collateral.

use std::time::{Duration, SystemTime};
use std::{fmt, io};

use dcap_qvl::{QuoteCollateralV3, TcbStatus, INTEL_QE_VENDOR_ID};
use rcgen::{
    date_time_ymd, BasicConstraints, CertificateParams, CertificateRevocationListParams,
    CertifiedIssuer, CustomExtension, DistinguishedName, DnType, IsCa, KeyIdMethod, KeyPair,
    KeyUsagePurpose,
};
use ring::digest::{digest, SHA256};
use ring::rand::SystemRandom;
use ring::signature::{EcdsaKeyPair, ECDSA_P256_SHA256_FIXED_SIGNING};
use serde_json::json;
use yasna::models::ObjectIdentifier;
use yasna::{DERWriter, DERWriterSeq};

use crate::collateral::{rfc3339, Collateral};
use crate::evidence::Platform;
use crate::quote::{DEVELOPMENT_ROOT, REPORT_BODY, REPORT_DATA};

/// Collateral lasts as long as Intel's. It starts a little early, for a verifier whose clock is behind.
const LIFETIME: u64 = 30 * 24 * 3600;
const CLOCK_SKEW: u64 = 3600;
/// The extension in which a platform's certificate gives its kind and its versions.
const SGX_EXTENSION: [u64; 7] = [1, 2, 840, 113741, 1, 13, 1];

type Certified = CertifiedIssuer<'static, KeyPair>;

/// Makes quotes and collateral in Intel's formats, under a root of its own. **It quotes any report
/// without checking it**, so a verifier accepts its quotes only after
/// [`allow_insecure_development`](crate::Verifier::allow_insecure_development).
///
/// Each has new keys, and its root's name says that it is insecure.
pub struct DevelopmentAuthority {
    root: Certified,
    /// Issues the platform's certificate.
    platform_issuer: Certified,
    platform: Certified,
    /// Signs the TCB info and the identity of the quoting enclave.
    collateral_signer: Certified,
    attestation_key: KeyPair,
    state: Platform,
}

impl DevelopmentAuthority {
    /// Makes an authority whose platform is up to date.
    ///
    /// # Errors
    ///
    /// If the system gives no random bytes.
    pub fn insecure() -> io::Result<Self> {
        Self::generate().map_err(io::Error::other)
    }

    fn generate() -> Result<Self, rcgen::Error> {
        let named = |suffix: &str, is_ca: bool| {
            let mut params = CertificateParams::default();
            params.distinguished_name = DistinguishedName::new();
            params.distinguished_name.push(DnType::CommonName, [DEVELOPMENT_ROOT, suffix].concat());
            if is_ca {
                params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
                params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            }
            params
        };
        let issue =
            |params, issuer: &Certified| CertifiedIssuer::signed_by(params, new_key()?, issuer);
        let root = CertifiedIssuer::self_signed(named("", true), new_key()?)?;
        let platform_issuer = issue(named(" PCK CA", true), &root)?;
        let mut platform = named(" PCK", false);
        let extension = CustomExtension::from_oid_content(&SGX_EXTENSION, sgx_extension());
        platform.custom_extensions.push(extension);
        Ok(DevelopmentAuthority {
            platform: issue(platform, &platform_issuer)?,
            collateral_signer: issue(named(" TCB signing", false), &root)?,
            attestation_key: new_key()?,
            state: Platform { status: TcbStatus::UpToDate, advisories: Vec::new() },
            root,
            platform_issuer,
        })
    }

    /// Makes its collateral say this of the platform, to test what a verifier then does.
    #[must_use]
    pub fn with_platform(self, state: Platform) -> Self {
        DevelopmentAuthority { state, ..self }
    }

    /// Returns an `sgx_quote3_t` of an `sgx_report_t`.
    ///
    /// # Errors
    ///
    /// If the system gives no random bytes.
    pub fn quote(&self, report: &[u8; 432]) -> io::Result<Vec<u8>> {
        // Version 3, a P-256 key, and the only vendor that verifiers know.
        let header = [&[3, 0, 2, 0][..], &[0; 8], &INTEL_QE_VENDOR_ID, &[0; 20]].concat();
        let signed = [&header, &report[..REPORT_BODY.len()]].concat();

        // The quoting enclave's identity is all zeros, and its data names the attestation key.
        let (key, auth_data) = (&self.attestation_key.public_key_raw()[1..], [0; 32]);
        let mut qe_report = [0; 384];
        let key_hash = digest(&SHA256, &[key, &auth_data].concat());
        qe_report[REPORT_DATA][..32].copy_from_slice(key_hash.as_ref());

        const PCK_CHAIN: u16 = 5;
        let chain = to_pem(&[&self.platform, &self.platform_issuer, &self.root]);
        let signatures = [
            &sign(&self.attestation_key, &signed)?,
            key,
            &qe_report,
            &sign(self.platform.key(), &qe_report)?,
            &(auth_data.len() as u16).to_le_bytes(),
            &auth_data,
            &PCK_CHAIN.to_le_bytes(),
            &(chain.len() as u32).to_le_bytes(),
            chain.as_bytes(),
        ]
        .concat();
        Ok([&signed[..], &(signatures.len() as u32).to_le_bytes(), &signatures].concat())
    }

    /// Returns collateral for its quotes, which expires in 30 days.
    ///
    /// # Errors
    ///
    /// If the system gives no random bytes.
    pub fn collateral(&self) -> io::Result<Collateral> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let (start, end) = (now.saturating_sub(CLOCK_SKEW), now + LIFETIME);
        let (issued, expires, zeros) = (rfc3339(start), rfc3339(end), |len| "00".repeat(len));
        let tcb_info = json!({
            "id": "SGX", "version": 3, "issueDate": issued, "nextUpdate": expires,
            "fmspc": zeros(6), "pceId": zeros(2), "tcbType": 0, "tcbEvaluationDataNumber": 1,
            "tcbLevels": [{
                "tcb": { "sgxtcbcomponents": vec![json!({ "svn": 0 }); 16], "pcesvn": 0 },
                "tcbDate": issued, "tcbStatus": self.state.status, "advisoryIDs": self.state.advisories,
            }],
        })
        .to_string();
        let qe_identity = json!({
            "id": "QE", "version": 2, "issueDate": issued, "nextUpdate": expires,
            "tcbEvaluationDataNumber": 1, "miscselect": zeros(4), "miscselectMask": zeros(4),
            "attributes": zeros(16), "attributesMask": zeros(16), "mrsigner": zeros(32), "isvprodid": 0,
            "tcbLevels": [{ "tcb": { "isvsvn": 0 }, "tcbDate": issued, "tcbStatus": "UpToDate" }],
        })
        .to_string();

        let time = |second| date_time_ymd(1970, 1, 1) + Duration::from_secs(second);
        let empty_list = CertificateRevocationListParams {
            this_update: time(start),
            next_update: time(end),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: Vec::new(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        let crl = |issuer: &Certified| {
            empty_list.signed_by(issuer).map(|list| list.der().to_vec()).map_err(io::Error::other)
        };
        let signer = &self.collateral_signer;
        Ok(Collateral(QuoteCollateralV3 {
            pck_crl_issuer_chain: to_pem(&[&self.platform_issuer, &self.root]),
            root_ca_crl: crl(&self.root)?,
            pck_crl: crl(&self.platform_issuer)?,
            tcb_info_issuer_chain: to_pem(&[signer, &self.root]),
            tcb_info_signature: sign(signer.key(), tcb_info.as_bytes())?,
            tcb_info,
            qe_identity_issuer_chain: to_pem(&[signer, &self.root]),
            qe_identity_signature: sign(signer.key(), qe_identity.as_bytes())?,
            qe_identity,
            pck_certificate_chain: None,
        }))
    }
}

impl fmt::Debug for DevelopmentAuthority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DevelopmentAuthority").field("state", &self.state).finish_non_exhaustive()
    }
}

fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// Returns the two numbers of an ECDSA signature, with 32 bytes each.
fn sign(key: &KeyPair, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let (algorithm, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
    let key = EcdsaKeyPair::from_pkcs8(algorithm, key.serialized_der(), &random).ok();
    let signature = key.and_then(|key| key.sign(&random, bytes).ok());
    Ok(signature.ok_or(io::Error::other("cannot sign"))?.as_ref().into())
}

fn to_pem(chain: &[&Certified]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    let blocks = chain.iter().map(|it| pem::Pem::new("CERTIFICATE", it.der().to_vec()));
    blocks.map(|block| pem::encode_config(&block, config)).collect()
}

/// Returns the fields that Intel's PCK certificates must have, each of them zero.
fn sgx_extension() -> Vec<u8> {
    fn field(list: &mut DERWriterSeq<'_>, id: &[u64], value: impl FnOnce(DERWriter<'_>)) {
        list.next().write_sequence(|pair| {
            pair.next().write_oid(&ObjectIdentifier::new([&SGX_EXTENSION, id].concat()));
            value(pair.next());
        });
    }
    yasna::construct_der(|writer| {
        writer.write_sequence(|list| {
            field(list, &[1], |ppid| ppid.write_bytes(&[0; 16]));
            field(list, &[2], |tcb| {
                tcb.write_sequence(|tcb| {
                    field(tcb, &[2, 17], |pce_svn| pce_svn.write_u8(0));
                    field(tcb, &[2, 18], |cpu_svn| cpu_svn.write_bytes(&[0; 16]));
                })
            });
            field(list, &[3], |pce_id| pce_id.write_bytes(&[0; 2]));
            field(list, &[4], |fmspc| fmspc.write_bytes(&[0; 6]));
            field(list, &[5], |sgx_type| sgx_type.write_enum(0));
        })
    })
}
