//! Sealing, with the signed enclave in the SDK's simulator.

use std::process::Command;

use fastsgx_untrusted::internal::Sdk;

use crate::rig::*;

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_store_opens_after_an_upgrade_and_for_nobody_else() {
    let (mut rig, sdk) = (Rig::empty(), Sdk::find().unwrap());
    let folder = rig.path("images");
    let mut build = Command::new(env!("CARGO"));
    build.current_dir(env!("CARGO_MANIFEST_DIR")).env_remove("SGX_MODE");
    succeed(
        build
            .args([
                "fastsgx",
                "build",
                "--locked",
                "--sim",
                "-p",
                "fastsgx-keystore-enclave",
                "--out",
            ])
            .arg(&folder),
    );
    for key in ["ours", "theirs"] {
        succeed(
            Command::new("openssl")
                .current_dir(&folder)
                .args(["genrsa", "-3", "-out", key, "3072"]),
        );
    }
    // The heap's size is part of the measurement, so each version is another build.
    let sign = |key: &str, product: u16, version: u32| {
        let heap = (8 + version) << 20;
        let settings = format!(
            "<EnclaveConfiguration><ProdID>{product}</ProdID><ISVSVN>{version}</ISVSVN>\
             <TCSNum>8</TCSNum><HeapMaxSize>{heap}</HeapMaxSize></EnclaveConfiguration>"
        );
        fs::write(folder.join("config"), settings).unwrap();
        let (image, mut signer) = (
            format!("{key}-{product}-{version}.so"),
            Command::new(sdk.root.join("bin/x64/sgx_sign")),
        );
        signer
            .current_dir(&folder)
            .args(["sign", "-resign", "-key", key, "-config", "config", "-out", &image]);
        succeed(signer.args(["-enclave", "fastsgx-keystore-enclave.signed.so"]));
        Some(folder.join(image))
    };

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
