//! Further workers of the host: the caller's own, and those that the runtime runs.

use std::thread;

use test_support::*;

#[on_every_enclave]
fn threads_share_the_runtime_and_each_gets_its_own_replies() {
    let rig = launch(config(), [ECHO]);
    let runtime = &rig.runtime;
    thread::scope(|scope| {
        for mid in [A, B, C] {
            scope.spawn(move || {
                runtime.new_worker(E1).unwrap();
                let mut worker = runtime.host_worker().unwrap();
                assert_eq!(worker.eid(), HOST);
                for value in 0..200 {
                    worker.send(E1, mid, value).unwrap();
                    assert_eq!(worker.recv(E1, mid).unwrap().value, value + 1);
                }
            });
        }
    });
}

#[on_every_enclave]
fn a_spawned_worker_serves_enclaves_until_it_is_stopped() {
    let (mut rig, [client]) = serving_enclaves(config());
    let double = |worker: &mut Worker| loop {
        let request = worker.recv(None, A)?;
        worker.send(request.from, B, request.value * 2)?;
    };
    let server = rig.runtime.spawn_host_worker(double).unwrap();
    assert_eq!(rig.ask(&client, &Op::Send(HOST, A, 21, Forever)), Done);
    assert_eq!(rig.ask(&client, &recv_mid(B)), got(HOST, B, 42));
    stop_and_join(server);
}

#[on_every_enclave]
fn a_spawned_workers_error_or_panic_does_not_fail_the_host() {
    let mut rig = with_echo(config());
    assert_eq!(exit_code(rig.start_on_host([Op::Fail(4)]).handle), 4);
    let error = rig.start_on_host([Op::Panic]).handle.join().unwrap_err();
    assert!(matches!(error, HostError::Panicked { message: Some(_), .. }), "{error:?}");
    assert_eq!(drain(&mut rig.host, HOST, None), []);
    rig.ping(E1);
}

#[on_every_enclave]
fn a_worker_id_is_unique_and_names_its_domain() {
    let mut rig = launch(config(), [script([]), script([])]);
    let mut ids = Vec::new();
    for eid in [E1, E1, E2, HOST, HOST] {
        let worker = if eid == HOST { rig.start_on_host([]) } else { rig.start(eid) };
        let id = worker.handle.id();
        worker.handle.join().unwrap();
        assert_eq!(id.eid(), eid);
        assert!(!ids.contains(&id), "{id} came twice");
        ids.push(id);
    }
}
