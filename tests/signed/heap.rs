//! A signed enclave's heap has an end.

use test_enclave::requests::body;
use test_support::*;

#[on_signed_enclaves]
fn a_failed_allocation_is_a_panic_of_that_enclave_alone() {
    let mut rig = launch(config(), [serving(), ECHO]);
    rig.runtime.new_worker(E2).unwrap();
    let [culprit, sibling] = [E1; 2].map(|eid| rig.start_asleep(eid));
    rig.tell(&culprit, &Op::ExhaustHeap);
    assert_mentions(panic_text(culprit.handle).unwrap(), &["memory allocation"]);
    sibling.handle.join().unwrap();
    assert_failed(&mut rig, E1);
    rig.ping(E2);
}

#[on_signed_enclaves]
fn passed_over_messages_that_outgrow_the_heap_give_an_error_and_are_not_lost() {
    // Each takes at least 64 bytes.
    let count = HEAP as u32 / 64;
    let mut rig = launch(config().queue_capacity(1 << 20), [script([recv_mid(A), Op::Count])]);
    for mid in (100..).take(count as usize) {
        rig.host.try_send(E1, Mid(mid), 0).unwrap();
    }
    let worker = rig.start(E1);
    assert_eq!(rig.outcome(&worker), Failed(Fault::OutOfMemory));
    assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 0);
    assert_eq!(exit_code(worker.handle), count);
}

#[on_signed_enclaves]
fn a_heap_too_small_for_the_longest_buffer_is_refused() {
    let rig = launch(config().max_buffer_len(HEAP), [ECHO]);
    for _ in 0..2 * TCS_NUM {
        let error = rig.runtime.new_worker(E1).unwrap_err();
        assert!(matches!(error, HostError::Refused { eid: E1, .. }), "{error:?}");
        assert_mentions(error, &["heap cannot hold", "max_buffer_len", "HeapMaxSize", "`heap`"]);
    }
}

#[on_signed_enclaves]
fn a_heap_that_is_accepted_holds_the_longest_buffer() {
    let len = HEAP / 8 * 7;
    let mut rig = with_echo(config().max_buffer_len(len));
    rig.post_bytes(E1, A, 0..1, len);
    assert!(rig.recv(E1, A).buffer.unwrap().to_vec() == payload(0, len));
}

#[on_signed_enclaves]
fn long_replies_that_outgrow_the_callers_heap_give_an_error_and_are_not_lost() {
    [config(), config().idle(Idle::Spin)].into_iter().for_each(outgrow_the_callers_heap);
}

fn outgrow_the_callers_heap(config: Config) {
    const LONG: usize = 600_000;
    const CALLS: usize = 60;
    let mut rig = launch(config, [serving()]);
    let answer = |worker: &mut Worker| loop {
        let request = worker.recv_request(None, None)?;
        worker.reply(request, &body(LONG))?;
    };
    let caller = rig.start(E1);
    for _ in 0..CALLS {
        assert_eq!(rig.ask(&caller, &Op::StartCall(HOST, A, 0, Forever)), Done);
    }
    rig.runtime.spawn_host_worker(answer).unwrap();
    assert_eq!(rig.ask(&caller, &Op::Collect(CALLS - 1, Forever)), Failed(Fault::OutOfMemory));
    for _ in 1..CALLS {
        assert_eq!(rig.ask(&caller, &Op::Collect(0, Forever)), Answered(LONG));
    }
}
