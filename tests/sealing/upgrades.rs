//! Who can open what a signed enclave has sealed, in the SDK's simulator.

use fastsgx_trusted::seal::SealError::*;
use seal_enclave::To;
use tempfile::tempdir;
use test_support::Signing;

use crate::stage::*;

/// The heap's size is part of the measurement, so this is another build.
const REBUILT: Signing = Signing { heap: 9 << 20, ..USUAL };
const UPGRADED: Signing = Signing { version: 0x0300, ..REBUILT };

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn data_opens_for_its_signer_or_its_build_and_for_nobody_else() {
    let mut stage = Stage::new(USUAL.sign().enclave);
    let sealed =
        [SIGNER, To::Build].map(|to| (to, stage.run(PUPPET.seal(to, b"ad", b"x")).unwrap()));
    assert_eq!(stage.run(PUPPET.unseal(To::Build, b"ad", &sealed[0].1)), failure(OtherBinding));
    assert_eq!(stage.run(PUPPET.unseal(SIGNER, b"other", &sealed[0].1)), failure(NotAuthentic));
    let (opens, foreign) = (|| Ok(b"x".to_vec()), || failure(NotAuthentic));
    for (signing, expected) in [
        (USUAL, [opens(), opens()]),
        (REBUILT, [opens(), foreign()]),
        (UPGRADED, [opens(), foreign()]),
        (Signing { version: 0x0202, ..USUAL }, [failure(LaterVersion), failure(LaterVersion)]),
        (Signing { key: "theirs", ..USUAL }, [foreign(), foreign()]),
        (Signing { product: 7, ..USUAL }, [foreign(), foreign()]),
        (Signing { is_debug: true, ..USUAL }, [foreign(), foreign()]),
    ] {
        let mut stage = Stage::new(signing.sign().enclave);
        let opened =
            sealed.each_ref().map(|(to, bytes)| stage.run(PUPPET.unseal(*to, b"ad", bytes)));
        assert_eq!(opened, expected, "{signing:?}");
    }
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn native_and_signed_enclaves_refuse_each_others_data() {
    let [mut signed, mut native] = [USUAL.sign().enclave, native()].map(Stage::new);
    let sealed = signed.run(PUPPET.seal(SIGNER, b"", b"x")).unwrap();
    assert_eq!(native.run(PUPPET.unseal(SIGNER, b"", &sealed)), failure(NeedsEnclave));
    let mut sealed = native.run(PUPPET.seal(SIGNER, b"", b"x")).unwrap();
    assert_eq!(signed.run(PUPPET.unseal(SIGNER, b"", &sealed)), failure(InsecureNative));
    sealed[10] = 1;
    assert_eq!(signed.run(PUPPET.unseal(SIGNER, b"", &sealed)), failure(NotAuthentic));
    // A `CONFIGSVN` that this enclave may not ask for would fault in `EGETKEY`.
    sealed[14] = 1;
    assert_eq!(signed.run(PUPPET.unseal(SIGNER, b"", &sealed)), failure(LaterVersion));
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn an_upgrade_reseals_its_storage_and_shuts_the_old_version_out() {
    let (folder, old, strict) = (tempdir().unwrap(), USUAL.sign().enclave, To::Signer(0x0300));
    let mut stage = Stage::storing(&old, &folder);
    let (names, too_old) = (["plain", "Hashed"], "OldVersion { version: 515 }");
    names.iter().for_each(|name| stage.put(name, "value"));
    assert_eq!(stage.run(PUPPET.seal(strict, b"", b"")), Err(too_old.into()));
    let sealed = stage.run(PUPPET.seal(SIGNER, b"", b"x")).unwrap();
    drop(stage);

    let mut stage = Stage::storing(&UPGRADED.sign().enclave, &folder);
    for name in names {
        assert_eq!(stage.run(PUPPET.get(strict, name)), Err(too_old.into()));
        assert_eq!([(); 2].map(|()| stage.run(PUPPET.reseal_stored(name))), [Ok(true), Ok(false)]);
        assert_eq!(stage.run(PUPPET.get(strict, name)), Ok(Some(b"value".into())));
    }
    let resealed = stage.run(PUPPET.reseal(SIGNER, &sealed)).unwrap().unwrap();
    assert_eq!(stage.run(PUPPET.unseal(strict, b"", &resealed)), Ok(b"x".into()));
    drop(stage);
    assert_eq!(Stage::storing(&old, &folder).get("plain"), failure(LaterVersion));
}
