//! Deciding whether to accept evidence.

use std::time::SystemTime;

use dcap_qvl::verify::QuoteVerifier;
use dcap_qvl::TcbStatus;
use fastsgx_trusted::internal::has_usual_attributes;
use fastsgx_trusted::report::{own_identity, Policy};
use fastsgx_trusted::{Error, Identity, Objection, Worker};

use crate::collateral::{rfc3339, Collateral};
use crate::evidence::{Authority, Evidence, Platform, Verified};
use crate::quote::Quote;
use crate::ra_tls::Attested;
use crate::refusal::{printable, Refusal};

/// Verifies quotes and RA-TLS certificates, with no runtime and no network.
///
/// By default it accepts only a quote that leads to Intel's root, with current collateral, of a
/// platform that is up to date, and of an enclave that its [`Policy`] accepts.
///
/// In an enclave, write it in the code. A verifier that the host sets up protects nothing from the host.
#[derive(Clone, Debug)]
#[must_use]
pub struct Verifier {
    policy: Policy,
    own_signer: Option<[u8; 32]>,
    statuses: Vec<TcbStatus>,
    advisories: Vec<String>,
    allows_development: bool,
    earliest: SystemTime,
    collateral: Option<Collateral>,
}

/// What a quote claims, and the result of each check. **Nothing here is true unless all have passed.**
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Findings {
    /// The enclave.
    pub identity: Identity,
    /// What it vouches for.
    pub data: [u8; 64],
    /// Whose root the quote has, if that is known.
    pub authority: Option<Authority>,
    /// The state of the platform, if the collateral has confirmed the quote.
    pub platform: Option<Platform>,
    /// What was checked, and how that ended. A check is left out if one that it builds on has failed.
    pub checks: Vec<(&'static str, Result<(), Refusal>)>,
}

impl Findings {
    fn conclude(self) -> Result<Verified, Refusal> {
        self.checks.into_iter().try_for_each(|(_, result)| result)?;
        Ok(Verified {
            identity: self.identity,
            data: self.data,
            authority: self.authority.ok_or(Refusal::UnknownRoot)?,
            platform: self.platform.ok_or(Refusal::NoCollateral)?,
        })
    }
}

impl Verifier {
    /// Accepts the enclaves of `policy`. Its [`own_signer`](Policy::own_signer) rules accept nobody.
    pub fn new(policy: Policy) -> Self {
        Verifier {
            policy,
            own_signer: None,
            statuses: Vec::new(),
            advisories: Vec::new(),
            allows_development: false,
            earliest: SystemTime::UNIX_EPOCH,
            collateral: None,
        }
    }

    /// Like [`new`](Self::new), but [`own_signer`](Policy::own_signer) means the signer of `worker`'s
    /// enclave.
    ///
    /// # Errors
    ///
    /// Those of [`own_identity`].
    pub fn in_enclave(worker: &Worker, policy: Policy) -> Result<Self, Error> {
        let own_signer = match own_identity(worker)? {
            Identity::Sgx(own) => Some(own.mr_signer),
            _ => None,
        };
        Ok(Verifier { own_signer, ..Self::new(policy) })
    }

    /// Also accepts a platform with this status, if each of its advisories is allowed too. A revoked
    /// platform is never accepted.
    pub fn allow_status(mut self, status: TcbStatus) -> Self {
        self.statuses.push(status);
        self
    }

    /// Allows one of Intel's advisories, such as `INTEL-SA-00615`, on a platform whose status is allowed.
    pub fn allow_advisory(mut self, id: impl Into<String>) -> Self {
        self.advisories.push(id.into());
        self
    }

    /// Also accepts the quotes of the development authority, **which anyone can make for any identity**.
    pub fn allow_insecure_development(mut self) -> Self {
        self.allows_development = true;
        self
    }

    /// Takes any earlier time for this one. It limits how far the host of an enclave can turn the
    /// clock back to pass off old collateral.
    pub fn not_before(mut self, earliest: SystemTime) -> Self {
        self.earliest = earliest;
        self
    }

    /// Uses this collateral in place of any that comes with a quote.
    pub fn with_collateral(mut self, collateral: Collateral) -> Self {
        self.collateral = Some(collateral);
        self
    }

    /// Verifies a quote. A quote can be sent twice, so have a nonce or a key put in its data.
    ///
    /// # Errors
    ///
    /// The first check that fails.
    pub fn verify(&self, evidence: &Evidence, now: SystemTime) -> Result<Verified, Refusal> {
        self.examine(evidence, now)?.conclude()
    }

    /// Verifies the quote in an RA-TLS certificate in DER, and that it binds the certificate's key.
    ///
    /// The certificate's names, dates and issuer prove nothing, and are not looked at. The caller must
    /// see the peer use the key, as a TLS handshake does.
    ///
    /// # Errors
    ///
    /// The first check that fails.
    pub fn verify_certificate(&self, der: &[u8], now: SystemTime) -> Result<Verified, Refusal> {
        self.examine_certificate(der, now)?.conclude()
    }

    /// Runs every check of [`verify`](Self::verify), to show their results to a person.
    ///
    /// # Errors
    ///
    /// [`Refusal::Malformed`] if the quote cannot be read.
    pub fn examine(&self, evidence: &Evidence, now: SystemTime) -> Result<Findings, Refusal> {
        let since_1970 = now.max(self.earliest).duration_since(SystemTime::UNIX_EPOCH);
        let now = since_1970.unwrap_or_default().as_secs();
        let quote = Quote::read(&evidence.quote)?;
        let (identity, authority) = (quote.identity(), quote.authority());
        let root = self.check_authority(authority);
        // A root that is not trusted comes from the peer, so it is not used for anything more.
        let confirmed = root.is_ok().then(|| self.confirm(evidence, &quote, now));
        let platform = confirmed.clone().and_then(Result::ok);

        let mut checks = vec![
            ("the quote's signatures lead to its root", quote.check_signatures(now)),
            ("the root is trusted", root),
        ];
        if let Some(confirmed) = confirmed {
            checks.push(("the collateral is current and confirms the quote", confirmed.map(drop)));
        }
        if let Some(platform) = &platform {
            checks.push(("the platform is up to date or allowed", self.check_platform(platform)));
        }
        checks.push(("the enclave is accepted", self.check_enclave(&quote)));
        Ok(Findings { identity, data: quote.data(), authority, platform, checks })
    }

    /// Runs every check of [`verify_certificate`](Self::verify_certificate).
    ///
    /// # Errors
    ///
    /// [`Refusal::NoQuote`], and [`Refusal::Malformed`] if the certificate or its quote cannot be read.
    pub fn examine_certificate(&self, der: &[u8], now: SystemTime) -> Result<Findings, Refusal> {
        let certificate = Attested::read(der)?;
        let mut findings = self.examine(&certificate.evidence, now)?;
        let binding = certificate.check_binding(&findings.data);
        findings.checks.insert(0, ("the quote binds the certificate's key", binding));
        Ok(findings)
    }

    fn check_authority(&self, authority: Option<Authority>) -> Result<(), Refusal> {
        match authority.ok_or(Refusal::UnknownRoot)? {
            Authority::InsecureDevelopment if !self.allows_development => {
                Err(Refusal::InsecureDevelopment)
            }
            _ => Ok(()),
        }
    }

    /// Verifies the whole quote with its collateral, and returns what that says of the platform.
    fn confirm(&self, evidence: &Evidence, quote: &Quote, now: u64) -> Result<Platform, Refusal> {
        let collateral = self.collateral.as_ref().or(evidence.collateral.as_ref());
        let collateral = collateral.ok_or(Refusal::NoCollateral)?;
        let verifier = match quote.authority() {
            Some(Authority::InsecureDevelopment) => QuoteVerifier::new(quote.root().into()),
            _ => QuoteVerifier::new_prod(),
        };
        // The policy decides about debug enclaves.
        match verifier.allow_debug(true).verify(&evidence.quote, &collateral.0, now) {
            Ok(report) => {
                let merged = report.platform_status.merge(&report.qe_status);
                Ok(Platform { status: merged.status, advisories: merged.advisory_ids })
            }
            Err(error) => Err(match collateral.expiry().filter(|&expiry| expiry <= now) {
                Some(expiry) => Refusal::CollateralExpired(rfc3339(expiry)),
                None => Refusal::Unconfirmed(printable(error)),
            }),
        }
    }

    fn check_platform(&self, platform: &Platform) -> Result<(), Refusal> {
        let mut open = platform.advisories.clone();
        open.retain(|id| !self.advisories.contains(id));
        match platform.status {
            TcbStatus::UpToDate => Ok(()),
            status if !self.statuses.contains(&status) => Err(Refusal::Status(status)),
            _ if !open.is_empty() => Err(Refusal::Advisories(open)),
            _ => Ok(()),
        }
    }

    fn check_enclave(&self, quote: &Quote) -> Result<(), Refusal> {
        let identity = quote.identity();
        if identity != Identity::InsecureNative && !has_usual_attributes(&quote.report()) {
            return Err(Refusal::Enclave(Objection::BadAttributes));
        }
        self.policy.check(&identity, || self.own_signer).map_err(Refusal::Enclave)
    }
}
