//! Every answer that a host can give to a storage request, and any bytes as sealed data.

use fastsgx_common::internal::ExchangeError;
use fastsgx_trusted::internal::storage::*;
use fastsgx_trusted::seal::{SealError, SealError::*, Sealer, Storage};
use hostile_harness::heap::refusing_above;
use hostile_harness::processor::Image;
use test_support::{config, Worker};

use crate::model::{Model, IMAGE};

const SEALER: Sealer = Sealer::signer();
const STORAGE: Storage = Storage::new(SEALER);

fn answering(answer: &[u8]) -> Worker {
    let answer = answer.to_vec();
    Model::new(IMAGE).hosted(move |_| Ok(answer.clone())).worker()
}

fn errors(worker: &Worker) -> [Option<SealError>; 5] {
    [
        STORAGE.get(worker, "").err(),
        STORAGE.put(worker, "", b"").err(),
        STORAGE.delete(worker, "").err(),
        STORAGE.list(worker, "").err(),
        STORAGE.reseal(worker, "").err(),
    ]
}

fn list_of(names: &[&[u8]]) -> Vec<u8> {
    let counted = |name: &&[u8]| [&(name.len() as u16).to_le_bytes(), *name].concat();
    names.iter().flat_map(counted).chain([DONE]).collect()
}

#[test]
fn each_status_gives_its_error_or_is_a_bad_answer() {
    let bad = Some(BadAnswer);
    assert_eq!(errors(&answering(&[])), [bad; 5]);
    for status in 0..=8 {
        for len in 0..6 {
            let expected = match (status, len) {
                (DONE, _) => {
                    [Some(NotSealed), None, None, bad.filter(|_| len > 0), Some(NotSealed)]
                }
                (ABSENT, 0) => [None, bad, None, bad, None],
                (NO_FOLDER, 0) => [Some(NoFolder); 5],
                (TOO_LARGE, 0) => [Some(TooLarge); 5],
                (FAILED, 4) => [Some(Io(-1)); 5],
                _ => [bad; 5],
            };
            let answer = [vec![0xff; len], vec![status]].concat();
            assert_eq!(errors(&answering(&answer)), expected, "{answer:?}");
        }
    }
    let worker = Model::new(IMAGE).hosted(|_| Err(ExchangeError::BadAnswer)).worker();
    assert_eq!(errors(&worker), [bad; 5]);
}

#[test]
fn a_list_is_text_in_order_with_the_prefix() {
    let list = |answer: &[u8]| STORAGE.list(&answering(answer), "a");
    let sound = list_of(&[b"a", b"ab"]);
    assert_eq!(list(&sound).unwrap(), ["a", "ab"]);
    let long = [b'a'; MAX_NAME_LEN + 1];
    let bad: [&[&[u8]]; 6] =
        [&[b"ab", b"a"], &[b"a", b"a"], &[b"a", b"b"], &[b""], &[b"a\xff"], &[&long]];
    let cut = [1, 2, 4, 5, 6].map(|len| [&sound[..len], &[DONE]].concat());
    for answer in bad.map(list_of).iter().chain(&cut) {
        assert_eq!(list(answer), Err(BadAnswer), "{answer:?}");
    }
}

#[test]
fn an_answer_that_the_heap_cannot_hold_is_an_error() {
    let names = Vec::from_iter((0..10_000).map(|number| format!("{number:04}")));
    let list = list_of(&Vec::from_iter(names.iter().map(String::as_bytes)));
    let header = [&b"FSGXKEYS\x01\0\x01\0"[..], &[0; 200_000], &[DONE]].concat();
    let worker = Model::new(IMAGE).answering([&list, &header]).worker();
    refusing_above(100_000, || {
        assert_eq!(STORAGE.list(&worker, ""), Err(OutOfMemory));
        assert_eq!(STORAGE.get(&worker, ""), Err(OutOfMemory));
        assert_eq!(STORAGE.put(&worker, "", &header), Err(OutOfMemory));
        assert_eq!(SEALER.seal(&worker, &header, b""), Err(OutOfMemory));
    });
}

#[test]
fn no_change_to_sealed_data_passes() {
    let (_runtime, native) = config().initialize([]).unwrap();
    for worker in [native, Model::new(IMAGE).worker()] {
        let sealed = SEALER.seal(&worker, b"ad", b"data").unwrap();
        let unseal = |sealed: &[u8]| SEALER.unseal(&worker, b"ad", sealed);
        assert_eq!(unseal(&sealed).unwrap(), b"data");
        for bit in 0..8 * sealed.len() {
            let mut changed = sealed.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            let causes: &[_] = match bit {
                0..64 => &[NotSealed],
                80 => &[InsecureNative, NeedsEnclave],
                88 => &[OtherBinding],
                64..96 => &[LaterFormat],
                96..112 => &[LaterVersion, NotAuthentic],
                _ => &[NotAuthentic],
            };
            assert!(causes.contains(&unseal(&changed).unwrap_err()), "bit {bit}");
        }
        for len in 0..sealed.len() {
            let cause = if len < Sealer::OVERHEAD { NotSealed } else { NotAuthentic };
            assert_eq!(unseal(&sealed[..len]), Err(cause));
        }
        assert_eq!(unseal(&[&sealed[..], &[0]].concat()), Err(NotAuthentic));
    }
}

#[test]
fn an_enclave_takes_no_native_data_and_never_falls_back_to_native_sealing() {
    let (_runtime, native) = config().initialize([]).unwrap();
    let mut sealed = SEALER.seal(&native, b"", b"forged").unwrap();
    let enclave = Model::new(IMAGE).worker();
    assert_eq!(SEALER.unseal(&enclave, b"", &sealed), Err(InsecureNative));
    sealed[10] = 1;
    assert_eq!(SEALER.unseal(&enclave, b"", &sealed), Err(NotAuthentic));

    let [mut no_keys, mut no_random] = [IMAGE; 2].map(Model::new);
    (no_keys.has_sealing, no_random.has_random) = (false, false);
    for model in [no_keys, no_random] {
        assert_eq!(SEALER.seal(&model.worker(), b"", b""), Err(Unavailable));
    }
}

#[test]
fn an_old_version_is_refused_whatever_its_header_claims() {
    let [old, new] = [1, 0x100].map(|version| Model::new(Image { version, ..IMAGE }).worker());
    let (strict, mut sealed) = (SEALER.min_version(0x100), SEALER.seal(&old, b"", b"x").unwrap());
    assert!(matches!(strict.unseal(&new, b"", &sealed), Err(OldVersion { version: 1, .. })));
    assert!(matches!(strict.seal(&old, b"", b""), Err(OldVersion { version: 1, .. })));

    let resealed = SEALER.reseal(&new, b"", &sealed).unwrap().unwrap();
    assert_eq!(strict.unseal(&new, b"", &resealed).unwrap(), b"x");
    assert_eq!(SEALER.reseal(&new, b"", &resealed), Ok(None));
    assert_eq!(SEALER.unseal(&old, b"", &resealed), Err(LaterVersion));
    sealed[12..14].copy_from_slice(&resealed[12..14]);
    assert_eq!(strict.unseal(&new, b"", &sealed), Err(NotAuthentic));
}
