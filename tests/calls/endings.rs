//! Whatever becomes of the callee, the caller gets an error and never a hang.

use crate::fixtures::*;

#[on_every_enclave]
fn a_dropped_request_wakes_its_caller() {
    let (mut rig, [callee]) = serving_enclaves(config());
    let call = rig.call_held_by(&callee, PAGE);
    let reply = rig.collect_asleep(call);
    rig.order(&callee, Op::DropRequest);
    assert_eq!(reply(), Err(Error::Unanswered));
}

#[on_every_enclave]
fn a_call_to_a_missing_enclave_is_refused() {
    let (mut rig, [caller]) = serving_enclaves(config());
    for op in [
        Op::Call(E2, A, 8, Forever),
        Op::StartCall(E2, A, PAGE, Never),
        Op::Notify(E2, A, 0, Forever),
    ] {
        assert_eq!(rig.ask(&caller, &op), Failed(Fault::NoSuchEnclave(E2)));
        assert_eq!(rig.perform(&op), Failed(Fault::NoSuchEnclave(E2)));
    }
}

#[on_every_enclave]
fn a_panic_or_an_error_fails_taken_and_queued_calls_but_not_answered_ones() {
    for end in [Op::Panic, Op::Fail(3)] {
        let (mut rig, [callee, caller]) = serving_enclaves(config());
        let [answered, taken] = [1, 2].map(|len| rig.call_held_by(&callee, len));
        rig.order(&callee, Op::Reply(PAGE));
        let queued = rig.host.start_call(E1, A, &body(PAGE)).unwrap();
        rig.order(&caller, Op::StartCall(E1, A, 8, Never));
        rig.tell(&caller, &Op::Collect(0, Forever));
        let reply = rig.collect_asleep(taken);
        rig.tell(&callee, &end);
        assert_eq!(reply(), Err(Error::PeerGone(E1)));
        assert_eq!(rig.outcome(&caller), Failed(Fault::PeerGone(E1)));
        callee.handle.join().unwrap_err();
        assert!(queued.is_ready());
        assert_eq!(bytes(rig.host.collect(queued)), Err(Error::PeerGone(E1)));
        assert_eq!(bytes(rig.host.call(E1, A, &[])), Err(Error::PeerGone(E1)));
        assert_eq!(bytes(rig.host.collect(answered)), Ok(body(PAGE)));
    }
}

#[on_every_enclave]
fn a_new_worker_serves_again_after_an_error() {
    let mut rig = launch(config(), [scripts([vec![TAKE, Op::Fail(3)], vec![Op::Answer]])]);
    let first = rig.start(E1);
    assert_eq!(bytes(rig.host.call(E1, A, &[])), Err(Error::PeerGone(E1)));
    assert_eq!(exit_code(first.handle), 3);
    rig.runtime.new_worker(E1).unwrap();
    assert_eq!(bytes(rig.host.call(E1, route(&[]), b"ab")), Ok(b"ba".to_vec()));
}

#[on_every_enclave]
fn the_end_of_the_last_server_fails_calls_though_other_workers_remain() {
    let mut rig = launch(config(), [scripts([vec![Op::Serve], vec![TAKE]])]);
    let [_bystander, _server] = [E1; 2].map(|eid| rig.start(eid));
    assert_eq!(bytes(rig.host.call(E1, A, &[])), Err(Error::PeerGone(E1)));
}

#[on_every_enclave]
fn the_error_of_one_server_of_two_fails_no_call() {
    let (mut rig, [leaving]) = serving_enclaves(config());
    let staying = rig.start(E1);
    let calls = [&leaving, &staying].map(|callee| rig.call_held_by(callee, 8));
    rig.tell(&leaving, &Op::Fail(3));
    assert_eq!(exit_code(leaving.handle), 3);
    for call in calls {
        assert!(!call.is_ready());
        rig.order(&staying, Op::Reply(9));
        assert_eq!(bytes(rig.host.collect(call)), Ok(body(9)));
    }
}

#[on_every_enclave]
fn a_host_server_that_panics_fails_its_callers_until_another_starts() {
    let (mut rig, [caller]) = serving_enclaves(config());
    for len in [1, 2] {
        rig.order(&caller, Op::StartCall(HOST, A, len, Never));
    }
    let server = rig.runtime.spawn_host_worker(|worker| {
        let _request = worker.recv_request(None, None)?;
        panic!("the server panics")
    });
    panic_text(server.unwrap());
    for fault in [Fault::Unanswered, Fault::PeerGone(HOST)] {
        assert_eq!(rig.ask(&caller, &Op::Collect(0, Forever)), Failed(fault));
    }
    rig.start_on_host([Op::Answer]);
    rig.order(&caller, Op::CallMany(HOST, 0, 3));
    assert_eq!(rig.counters(HOST).discarded, 1, "the request that was given up");
}

#[on_every_enclave]
fn a_call_waits_for_the_successor_of_a_server_that_was_stopped() {
    let (mut rig, [server]) = running(config(), Op::Answer);
    rig.host.call(E1, route(&[]), &[]).unwrap();
    stop_and_join(server.handle);
    let reply = rig.host_asleep(|worker| bytes(worker.call(E1, route(&[]), b"ab")));
    rig.start(E1);
    assert_eq!(reply(), Ok(b"ba".to_vec()));
}

#[on_every_enclave]
fn stop_wakes_a_caller_and_gives_its_call_up() {
    let mut rig = launch(config(), [script([Op::Call(HOST, A, 8, Forever), TAKE])]);
    let caller = rig.start_asleep(E1);
    rig.host.notify(E1, A, &[]).unwrap();
    caller.handle.stop();
    for _ in 0..2 {
        assert_eq!(rig.outcome(&caller), Failed(Fault::Stopped));
    }
    assert_eq!(rig.counters(E1).queue_depth, 1, "a stopped worker took a request");
    assert!(rig.host.try_recv_request(E1, A).unwrap().is_none());
    assert_eq!(rig.counters(HOST).discarded, 1);
}

#[on_every_enclave]
fn shutdown_wakes_every_caller_and_refuses_later_calls() {
    let mut rig = launch(config(), [script([Op::Call(E2, A, 8, Forever)]), ECHO]);
    let caller = rig.start_asleep(E1);
    let reply = rig.host_asleep(|worker| bytes(worker.call(E2, A, &body(PAGE))));
    let open = rig.host.start_call(E2, A, &[]).unwrap();
    assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 3);
    caller.handle.join().unwrap();
    assert_eq!(reply(), Err(Error::Stopped));
    assert!(open.is_ready());
    assert_eq!(bytes(rig.host.collect(open)), Err(Error::Stopped));
    assert_eq!(bytes(rig.host.call(E1, A, &[])), Err(Error::Stopped));
    assert_eq!(rig.host.notify(E1, A, &[]), Err(Error::Stopped));
    assert_eq!(rig.host.recv_request(None, None).unwrap_err(), Error::Stopped);
}

#[on_every_enclave]
fn requests_that_precede_shutdown_are_served() {
    let (mut rig, [server]) = running(config(), Op::Answer);
    (0..500).for_each(|len| rig.host.notify(E1, route(&[]), &body(len)).unwrap());
    assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 0);
    server.handle.join().unwrap();
}

#[on_every_enclave]
fn a_reply_to_a_caller_that_has_failed_is_discarded() {
    let (mut rig, [caller, callee]) = serving_enclaves(config());
    for len in LENS {
        rig.order(&caller, Op::StartCall(E2, A, len, Never));
        assert_eq!(rig.ask(&callee, &TAKE), Asked(E1, A, len));
    }
    rig.crash(caller);
    assert_eq!(LENS.map(|len| rig.ask(&callee, &Op::Reply(len))), [Discarded, Discarded]);
}

#[test]
fn a_worker_of_another_runtime_cannot_collect_reply_or_forward() {
    let [(_ours, mut host), (_theirs, mut foreign)] =
        [(); 2].map(|()| config().initialize([]).unwrap());
    let [collected, replied, forwarded] = [(); 3].map(|()| host.start_call(HOST, A, &[]).unwrap());
    let [first, second, third] = [(); 3].map(|()| host.recv_request(None, None).unwrap());
    assert_eq!(bytes(foreign.collect(collected)), Err(Error::OtherDomain));
    assert!(!first.is_awaited());
    assert_eq!(foreign.reply(second, &[]), Err(Error::OtherDomain));
    assert_eq!(foreign.forward(third, HOST, A, &[]), Err(Error::OtherDomain));
    for call in [replied, forwarded] {
        assert_eq!(bytes(host.collect(call)), Err(Error::Unanswered));
    }
}

/// Only native enclaves can pass a handle to the host.
#[test]
fn a_worker_of_another_domain_cannot_reply() {
    let (sender, smuggled) = std::sync::mpsc::channel::<Request>();
    let smuggler = Enclave::native(move |worker| loop {
        sender.send(worker.recv_request(None, None)?).unwrap();
    });
    let (runtime, mut host) = config().initialize([smuggler]).unwrap();
    runtime.new_worker(E1).unwrap();
    let call = host.start_call(E1, A, &[]).unwrap();
    assert_eq!(host.reply(smuggled.recv().unwrap(), &[]), Err(Error::OtherDomain));
    assert_eq!(bytes(host.collect(call)), Err(Error::Unanswered));
}

#[test]
fn a_host_worker_that_fails_before_it_serves_fails_the_calls_that_wait() {
    let (runtime, mut host) = config().initialize([]).unwrap();
    let call = host.start_call(HOST, A, &[]).unwrap();
    runtime.spawn_host_worker(|worker| worker.recv(None, B).and(Err(Error::App(2)))).unwrap();
    host.send(HOST, B, 0).unwrap();
    assert_eq!(host.collect(call).unwrap_err(), Error::PeerGone(HOST));

    let serve = |worker: &mut Worker| loop {
        let request = worker.recv_request(None, None)?;
        worker.reply(request, b"back")?;
    };
    runtime.spawn_host_worker(serve).unwrap();
    assert_eq!(host.call(HOST, A, &[]).unwrap().to_vec(), b"back");
}
