//! Format 1, which every later release must open. Add a folder for each new format, and never change one.
//!
//! The files were made with Python's `cryptography`, from the description in `docs/sealing.md`. They are
//! native. The key store's tests keep values that a signed enclave has sealed.

use std::fs;
use std::path::{Path, PathBuf};

use fastsgx_trusted::seal::Sealer;
use tempfile::tempdir;
use test_support::config;

use crate::stage::*;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sealing/format-1").join(name)
}

#[test]
fn sealed_data_of_format_1_opens_and_is_still_written() {
    let (_runtime, worker) = config().initialize([]).unwrap();
    for (name, sealer) in [("signer", Sealer::signer()), ("build", Sealer::build())] {
        let (old, data) = (fs::read(sample(name)).unwrap(), format!("to the {name}").into_bytes());
        // A native enclave has no version to compare.
        assert_eq!(sealer.min_version(9).unseal(&worker, b"associated", &old).unwrap(), data);
        let [new, other] = [(); 2].map(|()| sealer.seal(&worker, b"associated", &data).unwrap());
        assert_eq!((&new[..32], new.len()), (&old[..32], data.len() + Sealer::OVERHEAD));
        assert!(new[32..64] != other[32..64] && new[64..] != other[64..], "a key was used twice");
    }
}

#[test]
fn a_folder_of_format_1_opens() {
    let folder = tempdir().unwrap();
    for file in files(sample("storage")) {
        fs::copy(sample("storage").join(&file), folder.path().join(file)).unwrap();
    }
    let mut stage = Stage::storing(&native(), &folder);
    assert_eq!(stage.list(""), ["Users/Zoë", "plain-name_1"]);
    assert_eq!(stage.get("plain-name_1"), Ok(Some("first".into())));
    assert_eq!(stage.get("Users/Zoë"), Ok(Some("second".into())));
}
