//! A worker that panics in a signed enclave cannot unwind, and must never be resumed.

use std::time::Duration;

use test_enclave::PANIC_TEXT;
use test_support::*;

#[on_signed_enclaves]
fn only_a_debug_enclave_gives_the_text() {
    let by_default = Enclave::signed(Kind::current().image()).mode(Mode::Simulation);
    let enclaves = [by_default.clone(), by_default.clone().debug(false), by_default.debug(true)];
    let mut rig =
        Rig::new(config(), enclaves.map(|enclave| script([Op::Panic]).on(enclave))).unwrap();
    let [by_default, release, debug] = [E1, E2, E3].map(|eid| panic_text(rig.start(eid).handle));
    assert_eq!([by_default, release], [None, None]);
    assert_mentions(debug.unwrap(), &[PANIC_TEXT, "script.rs"]);
}

#[on_signed_enclaves]
fn every_worker_of_two_enclaves_may_panic_at_once() {
    let program = script([Op::BusyUntil(E3, 1), Op::Panic]);
    for _ in 0..10 {
        let mut rig = launch(config(), [program.clone(), program.clone(), ECHO]);
        let enclaves = [E1, E2].map(|eid| [eid; TCS_NUM].map(|eid| rig.start(eid).handle));
        rig.post(E3, A, 0..1);
        for workers in enclaves {
            let texts = Vec::from_iter(workers.into_iter().filter_map(panic_text));
            assert_matches!(&texts[..], [first] if first.ends_with(PANIC_TEXT));
        }
        rig.runtime.new_worker(E3).unwrap();
        assert_eq!(rig.recv(E3, A).value, 1);
        rig.runtime.shutdown().unwrap();
    }
}

/// To destroy the enclave with the sibling inside would block every ECALL of the process.
#[on_signed_enclaves]
fn a_sibling_that_never_returns_holds_up_nothing_else() {
    let short_timeout = config().shutdown_timeout(Duration::from_millis(20));
    let program = scripts([vec![Op::BusyUntil(HOST, 0)], vec![Op::Panic]]);
    let mut rig = launch(short_timeout, [program, ECHO]);
    rig.post(HOST, A, 0..1);
    let [sibling, culprit] = [E1; 2].map(|eid| rig.start(eid).handle);
    assert!(panic_text(culprit).is_some());
    assert_failed(&mut rig, E1);

    for rig in [&mut rig, &mut launch(config(), [ECHO, ECHO])] {
        let worker = rig.runtime.new_worker(E2).unwrap();
        rig.ping(E2);
        stop_and_join(worker);
    }

    let error = rig.runtime.shutdown().unwrap_err();
    assert_matches!(&error, HostError::Stuck { workers, .. } if *workers == [sibling.id()]);
    rig.host.recv(HOST, A).unwrap();
    sibling.join().unwrap();
}

/// The lock of that state is never released, so the workers that wait for it must give up.
#[on_signed_enclaves]
fn a_panic_inside_the_init_of_shared_state_ends_those_that_wait_for_it() {
    let mut rig = launch(config(), [script([Op::PanicInShared(E2, 1)]), ECHO]);
    let workers = [E1; TCS_NUM].map(|eid| rig.start(eid).handle);
    // A worker that waits for a lock leaves the enclave to yield.
    rig.await_counters(E1, |now| now.exits > 100);
    rig.post(E2, A, 0..1);
    let texts = Vec::from_iter(workers.into_iter().filter_map(panic_text));
    assert_matches!(&texts[..], [first] if first.ends_with(PANIC_TEXT));
    assert_failed(&mut rig, E1);
    rig.runtime.shutdown().unwrap();
}

/// The enclave is destroyed meanwhile, and a worker that is on its way in must not be caught by that.
#[on_signed_enclaves]
fn a_worker_that_starts_during_a_panic_is_refused_or_stopped() {
    for _ in 0..200 {
        let mut rig = launch(config(), [scripts([vec![Op::Serve], vec![recv_mid(A)]])]);
        let culprit = rig.start(E1);
        rig.tell(&culprit, &Op::Panic);
        match rig.runtime.new_worker(E1) {
            Ok(late) => late.join().unwrap(),
            Err(HostError::Runtime(Error::PeerGone(E1))) => {}
            Err(error) => assert_mentions(error, &["has panicked"]),
        }
        assert!(panic_text(culprit.handle).is_some());
        rig.runtime.shutdown().unwrap();
    }
}
