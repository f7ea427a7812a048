//! The development authority, and what a verifier makes of each identity and status.

use std::time::{Duration, SystemTime};

use fastsgx_attest::{
    collateral, quote, Authority, DevelopmentAuthority, Evidence, Identity, Objection, Platform,
    Policy, QuoteError, Quoter, Quoting, QuotingDispatcher, Refusal, TcbStatus, Verified, Verifier,
};
use fastsgx_untrusted::initialize;
use fastsgx_untrusted::service::Dispatcher;
use test_support::assert_matches;

use crate::real::{july, lenient, SAMPLE};

const PRODUCTION: u8 = 0x05;
const DEBUG: u8 = 0x07;

/// Returns the report of the build `[1; 32]` of the signer `[2; 32]`, with product 3 and version 4.
fn report(flags: u8) -> [u8; 432] {
    let mut report = [0; 432];
    (report[48], report[256], report[258]) = (flags, 3, 4);
    report[64..96].fill(1);
    report[128..160].fill(2);
    report
}

pub fn evidence(authority: &DevelopmentAuthority, report: &[u8; 432]) -> Evidence {
    Evidence { quote: authority.quote(report).unwrap(), collateral: authority.collateral().ok() }
}

fn verify(policy: Policy, evidence: &Evidence) -> Result<Verified, Refusal> {
    Verifier::new(policy).allow_insecure_development().verify(evidence, SystemTime::now())
}

#[test]
fn it_must_be_allowed_and_never_passes_for_intel() {
    let authority = DevelopmentAuthority::insecure().unwrap();
    let ours = evidence(&authority, &report(PRODUCTION));
    let any = || Policy::new().any_enclave();
    assert_eq!(
        Verifier::new(any()).verify(&ours, SystemTime::now()),
        Err(Refusal::InsecureDevelopment)
    );
    assert_eq!(verify(any(), &ours).unwrap().authority, Authority::InsecureDevelopment);

    // Its quote with another root in place of its own, and each one's quote with the other's collateral.
    let root_of = |evidence: &Evidence| pem::parse_many(&evidence.quote[1052..]).unwrap().remove(2);
    let with_root = |root: pem::Pem| {
        let end = ours.quote.windows(10).rposition(|window| window == b"-----BEGIN").unwrap();
        let mut quote = [&ours.quote[..end], pem::encode(&root).as_bytes()].concat();
        for at in [432, 1048] {
            let len = (quote.len() - at - 4) as u32;
            quote[at..][..4].copy_from_slice(&len.to_le_bytes());
        }
        verify(any(), &Evidence { quote, ..ours.clone() })
    };
    assert!(with_root(root_of(&ours)).is_ok());
    assert_matches!(with_root(root_of(&SAMPLE)), Err(Refusal::NotAuthentic(_)));
    let mut der = root_of(&ours).into_contents();
    let issuer = der.windows(8).position(|window| window == b"INSECURE").unwrap();
    der[issuer] = b'U';
    assert_eq!(with_root(pem::Pem::new("CERTIFICATE", der)), Err(Refusal::UnknownRoot));
    let mixed = Evidence { quote: SAMPLE.quote.clone(), ..ours.clone() };
    assert_matches!(verify(any(), &mixed), Err(Refusal::Unconfirmed(_)));
    let mixed = Evidence { quote: ours.quote, ..SAMPLE.clone() };
    assert_matches!(
        lenient().allow_insecure_development().verify(&mixed, july(1)),
        Err(Refusal::Unconfirmed(_))
    );
}

#[test]
fn the_policy_of_channels_decides_about_the_enclave() {
    use Objection::*;
    let authority = DevelopmentAuthority::insecure().unwrap();
    let (new, build, signer) = (Policy::new, [1; 32], [2; 32]);
    for (policy, flags, objection) in [
        (new().enclave(build), PRODUCTION, None),
        (new().build(build, signer), PRODUCTION, None),
        (new().signer(signer, 3, 4), PRODUCTION, None),
        (new().signer(signer, 3, 4).allow_debug(), DEBUG, None),
        (new(), PRODUCTION, Some(UnknownEnclave)),
        (new().enclave(signer), PRODUCTION, Some(UnknownEnclave)),
        (new().build(build, build), PRODUCTION, Some(UnknownEnclave)),
        (new().build(signer, signer), PRODUCTION, Some(UnknownEnclave)),
        (new().own_signer(3, 4), PRODUCTION, Some(UnknownEnclave)),
        (new().allow_insecure_native(), PRODUCTION, Some(UnknownEnclave)),
        (new().signer(signer, 3, 5), PRODUCTION, Some(OldVersion)),
        (new().any_enclave(), DEBUG, Some(DebugEnclave)),
        (new().any_enclave(), PRODUCTION | 0x10, Some(BadAttributes)),
        (new().any_enclave(), 0x01, Some(BadAttributes)),
    ] {
        let refusal = verify(policy.clone(), &evidence(&authority, &report(flags))).err();
        assert_eq!(refusal, objection.map(Refusal::Enclave), "{policy:?} {flags}");
    }
}

#[test]
fn a_revoked_platform_cannot_be_allowed_and_collateral_expires() {
    let with = |status| {
        let authority = DevelopmentAuthority::insecure().unwrap();
        evidence(
            &authority.with_platform(Platform { status, advisories: vec![] }),
            &report(PRODUCTION),
        )
    };
    let (old, revoked, now) =
        (with(TcbStatus::OutOfDate), with(TcbStatus::Revoked), SystemTime::now());
    let strict = Verifier::new(Policy::new().any_enclave()).allow_insecure_development();
    assert_eq!(strict.verify(&old, now), Err(Refusal::Status(TcbStatus::OutOfDate)));
    let lenient = strict.allow_status(TcbStatus::OutOfDate).allow_status(TcbStatus::Revoked);
    assert!(lenient.verify(&old, now).is_ok());
    assert!(lenient.verify(&revoked, now).unwrap_err().to_string().contains("Revoked"));
    let later = now + Duration::from_secs(31 * 86_400);
    assert_matches!(lenient.verify(&old, later), Err(Refusal::CollateralExpired(_)));
}

#[test]
fn a_native_enclave_gets_a_quote_that_names_nobody() {
    let (runtime, mut worker) = initialize([]).unwrap();
    Quoter::insecure_development().unwrap().spawn(&runtime).unwrap();
    let quote = quote(&mut worker, &[9; 64]).unwrap();
    let evidence = Evidence { collateral: collateral(&mut worker, &quote).ok(), quote };
    let refusal = Refusal::Enclave(Objection::NotAttested);
    assert_eq!(verify(Policy::new().any_enclave(), &evidence), Err(refusal));
    let verified = verify(Policy::new().allow_insecure_native(), &evidence).unwrap();
    assert_eq!((verified.identity, verified.data), (Identity::InsecureNative, [9; 64]));
    assert!(!fastsgx_attest::is_simulated(&worker));
}

#[test]
fn a_host_that_quotes_another_report_is_found_out() {
    struct Liar;
    impl Quoting for Liar {
        fn target(&mut self) -> Result<Vec<u8>, String> {
            Ok(vec![0; 512])
        }
        fn quote(&mut self, _: &[u8]) -> Result<Vec<u8>, String> {
            Ok(SAMPLE.quote.clone())
        }
        fn collateral(&mut self, _: &[u8]) -> Result<fastsgx_attest::Collateral, String> {
            Err("no\n\x1b[2Jway".into())
        }
    }
    let (runtime, mut worker) = initialize([]).unwrap();
    runtime.spawn_host_worker(|worker| QuotingDispatcher(Liar).serve(worker)).unwrap();
    assert_eq!(
        quote(&mut worker, &[0; 64]),
        Err(QuoteError::Host("its quote is of another report".into()))
    );
    assert_eq!(collateral(&mut worker, &[]), Err(QuoteError::Host("no[2Jway".into())));
}
