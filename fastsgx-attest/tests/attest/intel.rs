//! `Quoter::intel`, against a mock of Intel's libraries that replays the real quote.

use std::fs;
use std::path::Path;
use std::process::Command;

use fastsgx_attest::{check_quoting_library, Evidence, Quoter, Quoting};
use serde_json::Value;
use test_support::{alone, assert_mentions, scratch, succeed};

use crate::real::{july, lenient, SAMPLE, STATUS};

/// Writes the collateral as Intel's caching service gives it, with its CRLs in hex or in DER.
fn write_collateral(folder: &Path, is_hex: bool) {
    let json: Value = serde_json::from_str(&SAMPLE.collateral.as_ref().unwrap().to_json()).unwrap();
    let text = |name: &str| json[name].as_str().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.join(name), bytes).unwrap();
    for name in ["pck_crl_issuer_chain", "tcb_info_issuer_chain", "qe_identity_issuer_chain"] {
        write(name, text(name).as_bytes());
    }
    for name in ["root_ca_crl", "pck_crl"] {
        write(name, &if is_hex { text(name).into() } else { hex::decode(text(name)).unwrap() });
    }
    for (name, key) in [("tcb_info", "tcbInfo"), ("qe_identity", "enclaveIdentity")] {
        let signature = text(&format!("{name}_signature"));
        write(name, format!(r#"{{"{key}":{},"signature":"{signature}"}}"#, text(name)).as_bytes());
    }
}

#[test]
fn the_libraries_are_loaded_when_first_needed_and_give_evidence_that_verifies() {
    let folder = scratch("mock of DCAP");
    let path = folder.to_str().unwrap();
    alone(&[("LD_LIBRARY_PATH", path), ("MOCK_DCAP", path)], || {
        for library in ["libsgx_dcap_ql.so.1", "libsgx_dcap_quoteverify.so.1"] {
            let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/attest/mock.c");
            let flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", source, "-o"];
            succeed(Command::new("cc").args(flags).arg(folder.join(library)));
        }
        fs::write(folder.join("quote"), &SAMPLE.quote).unwrap();
        let is_loaded = |name| fs::read_to_string("/proc/self/maps").unwrap().contains(name);

        let mut quoter = Quoter::intel();
        assert!(!is_loaded("libsgx_dcap"));
        assert_eq!(quoter.target(), Ok(vec![0x5a; 512]));
        let quote = quoter.quote(&SAMPLE.quote[48..480]).unwrap();
        assert!(is_loaded("libsgx_dcap_ql") && !is_loaded("libsgx_dcap_quoteverify"));
        assert_eq!(check_quoting_library(), Ok("libsgx_dcap_ql.so.1"));
        let error = quoter.quote(&[0; 432]).unwrap_err();
        assert_mentions(error, &["sgx_qe_get_quote", "0xe015", "development authority"]);

        for is_hex in [true, false] {
            write_collateral(&folder, is_hex);
            let evidence = Evidence {
                collateral: Some(quoter.collateral(&quote).unwrap()),
                quote: quote.clone(),
            };
            assert_eq!(lenient().verify(&evidence, july(1)).unwrap().platform.status, STATUS);
        }
        fs::remove_file(folder.join("tcb_info")).unwrap();
        assert_mentions(
            quoter.collateral(&quote).unwrap_err(),
            &["0xe019", "sgx_default_qcnl.conf"],
        );
    });
}

#[test]
fn a_library_that_does_not_load_names_its_package() {
    let folder = scratch("broken DCAP");
    fs::write(folder.join("libsgx_dcap_ql.so.1"), "junk").unwrap();
    alone(&[("LD_LIBRARY_PATH", folder.to_str().unwrap())], || {
        assert_mentions(Quoter::intel().target().unwrap_err(), &["install Intel's libsgx-dcap-ql"]);
    });
}
