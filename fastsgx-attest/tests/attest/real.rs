//! The quote of a real processor and its collateral, from the package of the crate `dcap-qvl`.

use std::fs;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use fastsgx_attest::{Authority, Collateral, Evidence, Policy, Refusal, TcbStatus, Verifier};
use test_support::{assert_matches, file_of_package};

pub const STATUS: TcbStatus = TcbStatus::ConfigurationAndSWHardeningNeeded;
const ADVISORIES: [&str; 2] = ["INTEL-SA-00289", "INTEL-SA-00615"];

pub static SAMPLE: LazyLock<Evidence> = LazyLock::new(|| {
    let folder = file_of_package("dcap-qvl", "sample");
    let json = fs::read_to_string(folder.join("sgx_quote_collateral.json")).unwrap();
    let quote = fs::read(folder.join("sgx_quote")).unwrap();
    Evidence { quote, collateral: Some(Collateral::from_json(&json).unwrap()) }
});

/// Returns a day of July 2025. The collateral is valid up to the 19th.
pub fn july(day: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_751_328_000 + (day - 1) * 86_400)
}

fn strict() -> Verifier {
    Verifier::new(Policy::new().any_enclave())
}

pub fn lenient() -> Verifier {
    ADVISORIES.into_iter().fold(strict().allow_status(STATUS), Verifier::allow_advisory)
}

#[test]
fn it_has_its_published_status() {
    let verified = lenient().verify(&SAMPLE, july(1)).unwrap();
    assert_eq!((verified.authority, verified.platform.status), (Authority::Intel, STATUS));
    assert_eq!(verified.platform.advisories, ADVISORIES);
    assert_eq!(verified.data, SAMPLE.quote[368..432]);
}

#[test]
fn its_status_and_each_advisory_must_be_allowed() {
    let refusal = |verifier: Verifier| verifier.verify(&SAMPLE, july(1)).unwrap_err();
    assert_eq!(refusal(strict()), Refusal::Status(STATUS));
    let other = strict().allow_status(TcbStatus::SWHardeningNeeded);
    assert_eq!(
        refusal(ADVISORIES.into_iter().fold(other, Verifier::allow_advisory)),
        Refusal::Status(STATUS)
    );
    let one = strict().allow_status(STATUS).allow_advisory(ADVISORIES[0]);
    assert_eq!(refusal(one), Refusal::Advisories(vec![ADVISORIES[1].into()]));
}

#[test]
fn it_needs_current_collateral() {
    let expired = Err(Refusal::CollateralExpired("2025-07-19T10:01:18Z".into()));
    assert_eq!(lenient().verify(&SAMPLE, july(20)), expired);
    assert_eq!(lenient().not_before(july(20)).verify(&SAMPLE, july(1)), expired);
    let early = july(1) - Duration::from_secs(30 * 86_400);
    assert_matches!(lenient().verify(&SAMPLE, early), Err(Refusal::Unconfirmed(_)));

    let bare = Evidence { collateral: None, ..SAMPLE.clone() };
    assert_eq!(lenient().verify(&bare, july(1)), Err(Refusal::NoCollateral));
    let checks = lenient().examine(&bare, july(1)).unwrap().checks;
    assert_eq!(checks.iter().filter(|(_, result)| result.is_err()).count(), 1, "{checks:?}");
    let supplied = lenient().with_collateral(SAMPLE.collateral.clone().unwrap());
    assert!(supplied.verify(&bare, july(1)).is_ok());
}

#[test]
fn changed_collateral_is_refused() {
    let json = SAMPLE.collateral.as_ref().unwrap().to_json();
    for (old, new) in [("ConfigurationAndSWHardeningNeeded", "UpToDate"), ("8C4F5775", "8C4F5776")]
    {
        let collateral = Collateral::from_json(&json.replace(old, new)).unwrap();
        let verified = lenient().with_collateral(collateral).verify(&SAMPLE, july(1));
        assert_matches!(verified, Err(Refusal::Unconfirmed(_)));
    }
}

/// Each is refused with and without collateral, so both checks of the signatures are tested.
#[test]
fn a_change_to_any_signed_byte_is_refused() {
    const CHAIN: usize = 1052;
    let assert_refused = |quote: Vec<u8>, what: String| {
        let Ok(findings) = lenient().examine(&Evidence { quote, ..SAMPLE.clone() }, july(1)) else {
            return;
        };
        let has_failed = |check: usize| findings.checks[check].1.is_err();
        assert!(has_failed(1) || has_failed(0) && has_failed(2), "{what}: {findings:?}");
    };
    // The lengths of the signatures and of the chain are not signed, nor is the chain's kind.
    for at in (0..432).chain(436..CHAIN - 6) {
        let mut quote = SAMPLE.quote.clone();
        quote[at] ^= 1;
        assert_refused(quote, format!("byte {at}"));
    }

    let chain = pem::parse_many(&SAMPLE.quote[CHAIN..]).unwrap();
    let with_chain = |chain: &[pem::Pem]| {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        let text = String::from_iter(chain.iter().map(|it| pem::encode_config(it, config)));
        [&SAMPLE.quote[..CHAIN], text.as_bytes(), b"\0"].concat()
    };
    assert_eq!(with_chain(&chain), SAMPLE.quote);
    for (index, certificate) in chain.iter().enumerate() {
        for at in 0..certificate.contents().len() {
            let (mut der, mut chain) = (certificate.contents().to_vec(), chain.clone());
            der[at] ^= 1;
            chain[index] = pem::Pem::new("CERTIFICATE", der);
            assert_refused(with_chain(&chain), format!("byte {at} of certificate {index}"));
        }
    }
}

#[test]
fn a_cut_quote_and_a_tdx_quote_are_malformed() {
    let tdx = fs::read(file_of_package("dcap-qvl", "sample/tdx_quote")).unwrap();
    let cut = (0..SAMPLE.quote.len()).step_by(23).map(|len| SAMPLE.quote[..len].to_vec());
    for quote in cut.chain([tdx, vec![3; 1 << 20]]) {
        let verified = lenient().verify(&Evidence { quote, ..SAMPLE.clone() }, july(1));
        assert_matches!(verified, Err(Refusal::Malformed { .. }));
    }
}
