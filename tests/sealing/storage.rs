//! Sealed storage, with an honest host.

use std::fs;

use fastsgx_trusted::seal::{SealError, Storage};
use tempfile::tempdir;
use test_support::{config, Enclave, E1, TIMEOUT};

use crate::stage::*;

native_and_signed!(
    values_are_put_replaced_listed_and_deleted_and_outlast_the_enclave,
    any_text_is_a_name_and_stays_in_the_folder,
    the_limits_are_exact,
    a_value_is_bound_to_its_name,
    each_enclave_has_its_own_folder_or_none,
    workers_that_share_a_name_see_only_whole_values,
);

fn values_are_put_replaced_listed_and_deleted_and_outlast_the_enclave(enclave: Enclave) {
    let folder = tempdir().unwrap();
    let mut stage = Stage::storing(&enclave, &folder);
    assert_eq!((stage.get("a"), stage.list("")), (Ok(None), vec![]));
    for (name, value) in [("b", "old"), ("a/2", ""), ("a", "plaintext"), ("b", "new"), ("C", "c")] {
        stage.put(name, value);
    }
    assert_eq!([(); 2].map(|()| stage.run(PUPPET.delete("C"))), [Ok(true), Ok(false)]);
    assert!(!fs::read(folder.path().join("a")).unwrap().windows(5).any(|text| text == b"plain"));

    stage.runtime.restart(E1).unwrap();
    stage.runtime.new_worker(E1).unwrap();
    assert_eq!(stage.list("a"), ["a", "a/2"]);
    // The host's worker outlives its runtime, and must not keep the folder locked.
    stage.runtime.shutdown().unwrap();
    let mut stage = Stage::storing(&enclave, &folder);
    assert_eq!(stage.list(""), ["a", "a/2", "b"]);
    let values = ["a", "a/2", "b", "C"].map(|name| stage.get(name).unwrap());
    assert_eq!(
        values.each_ref().map(Option::as_deref),
        [Some("plaintext"), Some(""), Some("new"), None]
    );
}

fn any_text_is_a_name_and_stays_in_the_folder(enclave: Enclave) {
    let outer = tempdir().unwrap();
    let mut stage = Stage::storing(&enclave, outer.path().join("folder"));
    let absolute = outer.path().join("absolute");
    let mut names = Vec::from(
        ["", ".", "..", "../up", "a", "A", "a.unfinished", "a\0b", "a\nb", "é", "e\u{301}", "-rf"]
            .map(String::from),
    );
    names.extend([128, 129, 256, 1024].map(|len| "n".repeat(len)));
    names.push(absolute.to_str().unwrap().into());
    names.iter().for_each(|name| stage.put(name, name));
    // The name of another name's file is a name too.
    names.push(files(outer.path().join("folder")).remove(0));
    stage.put(names.last().unwrap(), names.last().unwrap());

    drop(stage);
    let mut stage = Stage::storing(&enclave, outer.path().join("folder"));
    names.sort();
    assert_eq!((stage.list(""), files(&outer)), (names.clone(), vec!["folder".into()]));
    for name in names {
        assert_eq!(stage.get(&name), Ok(Some(name.clone())));
        assert_eq!(stage.run(PUPPET.delete(&name)), Ok(true));
    }
    assert_eq!(files(outer.path().join("folder")), [""; 0]);
}

fn the_limits_are_exact(enclave: Enclave) {
    let folder = tempdir().unwrap();
    let mut stage = Stage::storing(&enclave, &folder);
    let (name, most) = ("é".repeat(Storage::MAX_NAME_LEN / 2), Storage::MAX_VALUE_LEN as u32);
    for len in (0..17).chain([most]) {
        assert_eq!(stage.run(PUPPET.put_and_get(&name, len)), Ok(true));
    }
    assert_eq!(stage.run(PUPPET.put_and_get(&name, most + 1)), failure(SealError::TooLarge));
    assert_eq!(stage.run(PUPPET.put_and_get(&(name + "x"), 1)), failure(SealError::NameTooLong));

    // Each takes 128 bytes of a list.
    let names = (0..most / 128).map(|number| format!("{number:0126}"));
    names.for_each(|name| fs::write(folder.path().join(name), "").unwrap());
    assert_eq!(stage.run(PUPPET.list("")), failure(SealError::TooLarge));
    assert_eq!(stage.list(&"0".repeat(125)).len(), 10);
}

fn a_value_is_bound_to_its_name(enclave: Enclave) {
    let folder = tempdir().unwrap();
    let mut stage = Stage::storing(&enclave, &folder);
    stage.put("ada", "secret");
    let stored = fs::read(folder.path().join("ada")).unwrap();
    fs::write(folder.path().join("eve"), &stored).unwrap();
    assert_eq!(stage.get("eve"), failure(SealError::NotAuthentic));

    // What `seal` gives is no stored value, nor the reverse, even if the host changes the magic.
    let mut sealed = stage.run(PUPPET.seal(SIGNER, b"ada", b"forged")).unwrap();
    for error in [SealError::NotSealed, SealError::NotAuthentic] {
        fs::write(folder.path().join("ada"), &sealed).unwrap();
        assert_eq!(stage.get("ada"), failure(error));
        sealed[..8].copy_from_slice(&stored[..8]);
    }
    assert_eq!(stage.run(PUPPET.unseal(SIGNER, b"ada", &stored)), failure(SealError::NotSealed));
}

fn each_enclave_has_its_own_folder_or_none(enclave: Enclave) {
    let folders = [(); 2].map(|()| tempdir().unwrap());
    let [first, second] = folders.each_ref().map(|folder| enclave.clone().storage(folder.path()));
    let (runtime, host) = config().initialize([first, second, enclave]).unwrap();
    let mut stage = Stage { host, runtime };
    let outcomes = [1, 2, 3].map(test_support::Eid).map(|eid| {
        stage.runtime.new_worker(eid).unwrap();
        stage.run(seal_enclave::PuppetClient(eid).put(&eid.0.to_string(), b""))
    });
    assert_eq!(outcomes, [Ok(()), Ok(()), failure(SealError::NoFolder)]);
    assert_eq!(folders.each_ref().map(files), [["1"], ["2"]]);
}

fn workers_that_share_a_name_see_only_whole_values(enclave: Enclave) {
    let folder = tempdir().unwrap();
    let mut stage = Stage::storing(&enclave, &folder);
    stage.runtime.new_worker(E1).unwrap();
    let calls = (0..40).map(|len| PUPPET.put_and_get("shared", len << 10).start(&mut stage.host));
    for call in Vec::from_iter(calls) {
        // The get may see the other worker's value. A torn or missing file would be an error.
        call.unwrap().collect_timeout(&mut stage.host, TIMEOUT).unwrap().unwrap();
    }
    assert_eq!(files(&folder), ["shared"]);
}
