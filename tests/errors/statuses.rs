//! What the runtime makes of an ECALL that fails, or of an enclave that refuses the entry.

use fastsgx_common::internal::VERSION;
use fastsgx_trusted::internal::{Outcome, Refusal};
use test_support::*;

use crate::simulator::{take_outcome, Simulated};
use crate::stub::adopt;

const LOST: u32 = 0x4;
const LOST_WORDS: &[&str] = &["lost", "suspended", "start a new runtime"];

#[track_caller]
fn assert_status(error: HostError, expected: u32, words: &[&str]) {
    assert_matches!(error, HostError::Sgx { eid: E1, status, .. } if status == expected);
    assert_mentions(&error, words);
    assert_mentions(&error, &[&format!("{expected:#06x}")]);
}

#[track_caller]
fn assert_refuses(rig: &Rig, words: &[&str]) {
    let error = rig.runtime.new_worker(E1).unwrap_err();
    assert_matches!(error, HostError::Refused { eid: E1, .. });
    assert_mentions(error, words);
}

#[track_caller]
pub fn assert_next_version_is_refused(rig: &Rig) {
    let ours = VERSION as u32;
    let versions = format!("layout version {}, and the host has {ours}", ours + 1);
    assert_refuses(rig, &[&versions, "the same FastSGX release"]);
}

#[test]
fn an_enclave_of_the_next_layout_version() {
    assert_next_version_is_refused(&Rig::new(config(), [adopt(|_| Ok(VERSION + 1))]).unwrap());
}

#[test]
fn a_failed_ecall_fails_its_enclave_and_no_other() {
    let cases = [
        (0x1, &["refuses an image's signature", "sign the image again", "LD_LIBRARY_PATH"][..]),
        (0x3, &["enclave memory is used up", "HeapMaxSize", "ulimit -v"]),
        (LOST, LOST_WORDS),
        (0xa, &["cannot be mapped", "ulimit -v", "HeapMaxSize"]),
        (0x1001, &["lacks the entry point", "import fastsgx.edl"]),
        (0x1006, &["crashed", "start a new runtime"]),
        (0x1009, &["stack", "StackMaxSize"]),
        (0x2002, &["no enclave has that id", "Enclave::adopt"]),
        (0x7777, &["sgx_error.h"]),
    ];
    for (status, words) in cases {
        let mut rig =
            Rig::new(config(), [adopt(move |_| Err(status)), Kind::Native.enclave()]).unwrap();
        let waiting = rig.host_asleep(|worker| worker.recv(E1, None));
        assert_status(rig.runtime.new_worker(E1).unwrap_err(), status, words);
        assert_eq!(waiting().unwrap_err(), Error::PeerGone(E1));
        assert_failed(&mut rig, E1);
        rig.runtime.new_worker(E2).unwrap();
        rig.ping(E2);
    }
}

#[test]
fn an_adopted_enclave_with_no_free_tcs_has_not_failed() {
    let mut rig = Rig::new(config(), [adopt(|_| Err(0x1003))]).unwrap();
    for _ in 0..2 {
        assert_status(
            rig.runtime.new_worker(E1).unwrap_err(),
            0x1003,
            &["TCSNum", "join a worker"],
        );
        rig.post(E1, A, 0..1);
    }
}

/// To the SDK, an enclave that is destroyed during an OCALL is lost, as it is after a suspend.
#[on_signed_enclaves]
fn an_enclave_that_is_lost_while_its_workers_sleep() {
    let enclave = Simulated::create();
    let mut rig = Rig::new(config(), [serving().on(enclave.adopted())]).unwrap();
    let workers = [E1; TCS_NUM].map(|eid| rig.start_asleep(eid));
    let waiting = rig.host_asleep(|worker| worker.recv(E1, A));
    enclave.destroy();
    rig.tell(&workers[0], &Op::Add(1));
    for worker in workers {
        assert_status(worker.handle.join().unwrap_err(), LOST, LOST_WORDS);
    }
    assert_eq!(waiting().unwrap_err(), Error::PeerGone(E1));
    assert_failed(&mut rig, E1);
    assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 1);
}

#[on_signed_enclaves]
fn an_enclave_that_was_destroyed_before_its_first_worker() {
    let enclave = Simulated::create();
    let rig = Rig::new(config(), [enclave.adopted()]).unwrap();
    enclave.destroy();
    assert_status(rig.runtime.new_worker(E1).unwrap_err(), 0x2002, &["no enclave has that id"]);
}

#[on_signed_enclaves]
fn an_enclave_that_a_second_runtime_adopts() {
    let enclave = Simulated::create().adopted();
    let [mut first, second] = [(); 2].map(|()| Rig::new(config(), [enclave.clone()]).unwrap());
    first.runtime.new_worker(E1).unwrap();
    assert_refuses(&second, &["already serves another runtime", "create a new instance"]);
    first.ping(E1);
}

/// The runtime would not even try, so this host calls the SDK directly.
#[on_signed_enclaves]
fn an_enclave_that_has_panicked_refuses_entry_by_itself() {
    let enclave = Simulated::create();
    let (record, entered) = std::sync::mpsc::channel();
    let recording = adopt(move |arguments| {
        record.send(arguments).unwrap();
        enclave.ecall(arguments)
    });
    let mut rig = Rig::new(config(), [script([Op::Panic]).on(recording)]).unwrap();
    assert!(panic_text(rig.start(E1).handle).is_some());

    assert_eq!(enclave.ecall(entered.recv().unwrap()), Ok(VERSION));
    assert_eq!(take_outcome(), Some(Outcome::Refused(Refusal::Failed)));
    let second = Rig::new(config(), [enclave.adopted()]).unwrap();
    assert_refuses(&second, &["has panicked", "create a new instance"]);
}
