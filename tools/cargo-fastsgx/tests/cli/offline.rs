//! Signing in two steps, with openssl as the offline signer.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::signed::{dump, signer};
use crate::support::{assert_mentions, openssl, Outcome, Project, DEVELOPMENT_KEY, MANIFEST};

const FOLDER: &str = "out/enclave.unsigned";

/// A project with a key in `key.pem`, and its public part in `public.pem`.
fn with_key(name: &str) -> Project {
    let project = Project::new(name);
    openssl(&project.root, "genrsa -3 -out key.pem 3072");
    openssl(&project.root, "pkey -in key.pem -pubout -out public.pem");
    project
}

fn prepare(project: &Project) -> PathBuf {
    project.build(&["--public-key", "public.pem", "--out", "out"])
}

/// What happens on the offline machine. It writes the file `signature`.
fn sign_offline(project: &Project, folder: &Path) {
    let data = folder.file_name().map(|name| Path::new("out").join(name).join("to-sign.bin"));
    let command = format!("dgst -sha256 -sign key.pem -out signature {}", data.unwrap().display());
    openssl(&project.root, &command);
}

fn finish(project: &Project, folder: &Path, signature: &str) -> Command {
    let mut command = project.tool(&["sign", "--signature", signature]);
    command.arg(folder);
    command
}

#[test]
fn the_first_step_has_the_guards_of_a_production_key() {
    let project = with_key("guarded");
    let build = |key| project.tool(&["build", "--public-key", key]);
    openssl(&project.root, "genrsa -out usual.pem 3072");
    openssl(&project.root, "pkey -in usual.pem -pubout -out usual-public.pem");
    openssl(&project.root, "rsa -in key.pem -RSAPublicKey_out -out bare.pem");
    for (key, cause) in [
        ("key.pem", "it is a private key"),
        ("usual-public.pem", "its exponent is 65537"),
        ("bare.pem", "-pubout"),
        ("absent.pem", "No such file"),
    ] {
        build(key).without_sdk().fails_with(&["--public-key", key, cause]);
    }
    build("public.pem").arg("--sim").fails_with(&["--public-key", "simulation"]);
    build("public.pem").env("SGX_MODE", "SIM").fails_with(&["--public-key", "simulation"]);
    for flag in ["--debug", "--lib", "--native", "--key=key.pem"] {
        build("public.pem").arg(flag).fails_with(&["--public-key", "cannot be used with"]);
    }
    project.tool(&["run", "--public-key", "public.pem"]).fails_with(&["nothing to run"]);
    build("public.pem").without_sdk().fails_with(&["holds no Intel SGX SDK"]);

    // The development key is known in any encoding.
    fs::create_dir(project.root.join(".fastsgx")).unwrap();
    openssl(&project.root, &format!("pkey -in key.pem -text -out {DEVELOPMENT_KEY}"));
    build("public.pem").without_sdk().fails_with(&["it is the development key"]);
    let mut private = project.tool(&["build", "--key", "key.pem"]);
    private.without_sdk().fails_with(&["it is the development key"]);

    project.set_metadata("");
    build("public.pem").without_sdk().fails_with(&["--public-key", "`product-id`", MANIFEST]);
}

/// The signature is checked before the image, so this needs neither that nor an SDK.
#[test]
fn a_wrong_signature_is_refused_with_its_cause() {
    let project = with_key("signatures");
    let (root, folder) = (&project.root, Path::new(FOLDER));
    finish(&project, folder, "any").fails_with(&["not a whole PACKAGE.unsigned", "--public-key"]);
    for file in ["enclave.so", "enclave.xml", "to-sign.bin"] {
        project.write(&format!("{FOLDER}/{file}"), "");
    }
    fs::copy(root.join("public.pem"), root.join(FOLDER).join("public-key.pem")).unwrap();
    finish(&project, folder, "any").fails_with(&["to-sign.bin is damaged"]);
    let mut data = [0; 256];
    fs::write(root.join(FOLDER).join("to-sign.bin"), data).unwrap();
    finish(&project, folder, "any").fails_with(&["allows debug mode"]);
    // This is the debug bit in the mask of attributes.
    data[172] = 2;
    fs::write(root.join(FOLDER).join("to-sign.bin"), data).unwrap();

    sign_offline(&project, folder);
    for command in [
        "genrsa -3 -out other.pem 3072".into(),
        format!("dgst -sha256 -sign other.pem -out other-key {FOLDER}/to-sign.bin"),
        format!("dgst -sha512 -sign key.pem -out other-hash {FOLDER}/to-sign.bin"),
        format!(
            "dgst -sha256 -sigopt rsa_padding_mode:pss -sign key.pem -out pss {FOLDER}/to-sign.bin"
        ),
        "dgst -sha256 -sign key.pem -out other-data Cargo.toml".into(),
        "base64 -in signature -out encoded".into(),
    ] {
        openssl(root, &command);
    }
    for (signature, cause) in [
        ("other-key", "another key"),
        ("other-hash", "does not sign a SHA-256 hash"),
        ("pss", "padding"),
        ("other-data", "the right key, but for other data"),
        ("encoded", "a signature has 384"),
        ("absent", "No such file"),
        ("signature", "not a whole enclave image"),
    ] {
        finish(&project, folder, signature).without_sdk().fails_with(&[cause]);
    }
    assert!(!root.join("out/enclave.signed.so").exists());
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn two_steps_give_the_image_that_one_gives() {
    let project = with_key("offline");
    let folder = prepare(&project);
    assert!(folder.ends_with("out/offline-enclave.unsigned"), "{folder:?}");
    assert!(!project.root.join(DEVELOPMENT_KEY).exists());
    sign_offline(&project, &folder);
    let image = PathBuf::from(finish(&project, &folder, "signature").succeeds().trim_end());
    assert_eq!(image, folder.with_file_name("offline-enclave.signed.so"));

    let direct = project.build(&["--key", "key.pem", "--out", "direct"]);
    let identity = |image| project.tool(&["identity"]).arg(image).succeeds();
    assert_eq!(identity(&image), identity(&direct));
    assert_mentions(dump(&image), &["attribute_mask.flags: 0xff00ffffffffffff\n"]);
    // So anyone can check the measurement, without the key.
    assert_eq!(project.measurement(&project.build(&[])), project.measurement(&image));

    // The data is from another day, and the image is built again without a change.
    let mut data = fs::read(folder.join("to-sign.bin")).unwrap();
    data[20..24].copy_from_slice(&0x2020_0101_u32.to_le_bytes());
    fs::write(folder.join("to-sign.bin"), data).unwrap();
    sign_offline(&project, &folder);
    prepare(&project);
    finish(&project, &folder, "signature").args(["--out", "later"]).succeeds();
    assert_mentions(dump(&project.root.join("later/offline-enclave.signed.so")), &["0x20200101"]);
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_signature_is_for_one_image_and_its_settings() {
    let project = with_key("stale");
    let folder = prepare(&project);
    sign_offline(&project, &folder);
    let refuse = |cause| finish(&project, &folder, "signature").fails_with(&[cause]);
    let config = "out/stale-enclave.unsigned/enclave.xml";
    project.edit(config, "<DisableDebug>1", "<DisableDebug>0");
    refuse("has changed since");
    let mut by_hand = signer();
    by_hand.current_dir(&folder).args(["gendata", "-enclave", "enclave.so"]);
    by_hand.args(["-config", "enclave.xml", "-out", "to-sign.bin"]).succeeds();
    refuse("allows debug mode");

    prepare(&project);
    sign_offline(&project, &folder);
    project.plant("core::hint::black_box(1);");
    for (flags, mode, cause) in [
        (&["--sim"][..], "simulation", "is for simulation"),
        (&[], "hardware", "has changed since"),
    ] {
        project.build(flags);
        let rebuilt = project.target.join(format!("fastsgx/{mode}/stale-enclave/enclave.so"));
        fs::copy(rebuilt, folder.join("enclave.so")).unwrap();
        refuse(cause);
    }
    prepare(&project);
    refuse("an earlier build's");
    assert!(!folder.with_extension("signed.so").exists());
}
