//! `verify`: what a quote or an attested certificate shows, and the result of each check.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{bail, ensure, Context, Result};
use fastsgx_attest::{
    Collateral, Evidence, Findings, Identity, Objection, Policy, Refusal, Verifier,
};

use crate::cli::Verify;
use crate::output::print;

const MAX_FILE_LEN: u64 = 1 << 20;

pub fn command(options: &Verify) -> Result<()> {
    let (path, verifier) = (&options.file, verifier(options)?);
    let now = options.at.unwrap_or_else(SystemTime::now);
    let bytes = read(path)?;
    // A quote starts with its version in two bytes, and DER with the tag of a sequence. A quote has PEM
    // inside, so that comes last.
    let findings = match bytes[..] {
        [1..=9, 0, ..] => verifier.examine(&Evidence { quote: bytes, collateral: None }, now),
        [0x30, 0x82, ..] => verifier.examine_certificate(&bytes, now),
        _ => verifier.examine_certificate(&first_certificate(path, &bytes)?, now),
    };
    let findings = findings.with_context(|| format!("cannot verify {}", path.display()))?;
    show(&findings)?;
    let failed = findings.checks.iter().filter(|(_, result)| result.is_err()).count();
    ensure!(failed == 0, "{failed} of {} checks failed", findings.checks.len());
    Ok(())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_FILE_LEN, "{} is longer than 1 MiB", path.display());
    Ok(bytes)
}

fn first_certificate(path: &Path, text: &[u8]) -> Result<Vec<u8>> {
    let blocks = pem::parse_many(text).unwrap_or_default();
    match blocks.into_iter().find(|block| block.tag() == "CERTIFICATE") {
        Some(block) => Ok(block.into_contents()),
        None => bail!(
            "{} is neither a quote in binary nor a whole certificate in DER or PEM; decode hex or base64 first, save PEM as ASCII or UTF-8, and pass JSON to --collateral",
            path.display()
        ),
    }
}

fn verifier(options: &Verify) -> Result<Verifier> {
    let mut policy = match (options.enclave, options.signer, options.product) {
        (Some(enclave), Some(signer), _) => Policy::new().build(enclave, signer),
        (Some(enclave), None, _) => Policy::new().enclave(enclave),
        (None, Some(signer), Some(product)) => {
            Policy::new().signer(signer, product, options.min_version)
        }
        (None, Some(_), None) => bail!("--signer needs --enclave or --product"),
        (None, None, _) => Policy::new().any_enclave(),
    };
    if options.allow_debug {
        policy = policy.allow_debug();
    }
    if options.allow_insecure_native {
        policy = policy.allow_insecure_native();
    }
    let mut verifier = Verifier::new(policy);
    if options.allow_insecure_development {
        verifier = verifier.allow_insecure_development();
    }
    if let Some(path) = &options.collateral {
        let json = String::from_utf8(read(path)?).map_err(anyhow::Error::from);
        let collateral =
            json.and_then(|it| Ok(Collateral::from_json(it.trim_start_matches('\u{feff}'))?));
        verifier = verifier.with_collateral(
            collateral.with_context(|| format!("cannot read {}", path.display()))?,
        );
    }
    let verifier =
        options.allow_status.iter().fold(verifier, |it, &status| it.allow_status(status));
    Ok(options.allow_advisory.iter().fold(verifier, Verifier::allow_advisory))
}

fn show(findings: &Findings) -> Result<()> {
    let line = |name: &str, value: &dyn std::fmt::Display| print(format_args!("{name:<11}{value}"));
    match findings.identity {
        Identity::Sgx(enclave) => {
            line("MRENCLAVE", &hex::encode(enclave.mr_enclave))?;
            line("MRSIGNER", &hex::encode(enclave.mr_signer))?;
            line("product", &enclave.product)?;
            line("version", &enclave.version)?;
            line("mode", &if enclave.is_debug { "debug" } else { "production" })?;
        }
        _ => line("enclave", &"native, which protects nothing")?,
    }
    line("data", &hex::encode(findings.data))?;
    line("root", &findings.authority.map_or("unknown".into(), |it| it.to_string()))?;
    line(
        "status",
        &findings.platform.as_ref().map_or("unknown".into(), |it| it.status.to_string()),
    )?;
    for advisory in findings.platform.iter().flat_map(|platform| &platform.advisories) {
        line("advisory", &advisory.escape_debug())?;
    }
    print("")?;
    findings.checks.iter().try_for_each(|(check, result)| match result {
        Ok(()) => print(format_args!("ok      {check}")),
        Err(refusal) => print(format_args!("FAILED  {check}: {}", explain(refusal))),
    })
}

/// Names the option that concerns a refusal. The library's texts name its own methods.
fn explain(refusal: &Refusal) -> String {
    let (text, option) = match refusal {
        Refusal::Enclave(Objection::DebugEnclave) => {
            ("it is a debug enclave".into(), "--allow-debug")
        }
        Refusal::Enclave(Objection::NotAttested) => {
            ("it is native".into(), "--allow-insecure-native")
        }
        Refusal::InsecureDevelopment => (refusal.to_string(), "--allow-insecure-development"),
        Refusal::NoCollateral | Refusal::CollateralExpired(_) => {
            (refusal.to_string(), "--collateral")
        }
        Refusal::Status(_) => (refusal.to_string(), "--allow-status"),
        Refusal::Advisories(_) => (refusal.to_string(), "--allow-advisory"),
        _ => return refusal.to_string(),
    };
    format!("{text} (see {option})")
}
