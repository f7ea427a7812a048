//! Sealing, with the signed enclave in the SDK's simulator.

use std::os::unix::fs::symlink;
use std::process::Command;

use fastsgx_untrusted::internal::Sdk;
use test_support::{cargo, simulation_image, succeed};

use crate::rig::*;

/// Returns a function that signs the enclave with the key "ours" or "theirs", a product and a version.
pub fn signer(folder: PathBuf) -> impl Fn(&str, u16, u32) -> Option<PathBuf> {
    let (sdk, unsigned) = (Sdk::find().unwrap(), simulation_image("fastsgx-keystore-enclave"));
    fs::create_dir(&folder).unwrap();
    for key in ["ours", "theirs"] {
        succeed(
            Command::new("openssl")
                .current_dir(&folder)
                .args(["genrsa", "-3", "-out", key, "3072"]),
        );
    }
    // The heap's size is part of the measurement, so each version is another build.
    move |key, product, version| {
        let heap = (8 + version) << 20;
        let settings = format!(
            "<EnclaveConfiguration><ProdID>{product}</ProdID><ISVSVN>{version}</ISVSVN>\
             <TCSNum>8</TCSNum><HeapMaxSize>{heap}</HeapMaxSize></EnclaveConfiguration>"
        );
        fs::write(folder.join("config"), settings).unwrap();
        let image = format!("{key}-{product}-{version}.so");
        let mut signer = Command::new(sdk.root.join("bin/x64/sgx_sign"));
        signer.current_dir(&folder);
        signer.args(["sign", "-resign", "-key", key, "-config", "config", "-out", &image]);
        succeed(signer.arg("-enclave").arg(&unsigned));
        Some(folder.join(image))
    }
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_store_opens_after_an_upgrade_and_for_nobody_else() {
    let mut rig = Rig::empty();
    let sign = signer(rig.path("images"));
    rig.image = sign("ours", 1, 2);
    rig.start();
    rig.initialize();
    let key = rig.user().generate("key");
    for (image, cause) in [
        (sign("theirs", 1, 2), "another signer"),
        (sign("ours", 2, 2), "another signer"),
        (sign("ours", 1, 1), "later security version"),
        (None, "serve it with --enclave"),
    ] {
        rig.kill();
        rig.image = image;
        assert!(!rig.try_start() && rig.log().contains(cause), "{cause}: {}", rig.log());
    }
    rig.image = sign("ours", 1, 3);
    rig.start();
    rig.user().assert_signs(key);
}

/// Release 0.1.0 sealed this store, in an image that it built with `--sim --key keys/signer.pem`.
#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_sealed_store_of_format_1_opens_once_its_signer_is_the_development_key() {
    let mut rig = Rig::with_store("format-1-sealed");

    // A workspace of links has a development key of its own, and leaves the checkout's alone.
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
    let workspace = rig.path("workspace");
    fs::create_dir_all(workspace.join(".fastsgx")).unwrap();
    for entry in fs::read_dir(checkout).unwrap().map(Result::unwrap) {
        if entry.file_name() != ".fastsgx" {
            symlink(entry.path(), workspace.join(entry.file_name())).unwrap();
        }
    }
    let build = || {
        let mut cargo = cargo("fastsgx build --locked --sim -p fastsgx-keystore-enclave");
        cargo.arg("--manifest-path").arg(workspace.join("Cargo.toml"));
        succeed(cargo.arg("--out").arg(&workspace));
    };
    rig.image = Some(workspace.join("fastsgx-keystore-enclave.signed.so"));

    build();
    assert!(!rig.try_start() && rig.log().contains("another signer"), "{}", rig.log());

    fs::copy(sample("keys/signer.pem"), workspace.join(".fastsgx/development-key.pem")).unwrap();
    build();
    rig.start();
    assert!(!rig.log().contains("left alone"), "{}", rig.log());
    rig.log_in(Role::Officer, OFFICER_PIN).unwrap();
    let user = rig.user();
    user.assert_signs(user.private_keys(Some("p256"))[0]);
}
