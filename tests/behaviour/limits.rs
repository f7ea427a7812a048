//! Limits are set in `Config`. Past one there is a quick error that names it.

use test_support::*;

/// Checks that the launch fails on the limit `setting`, and returns the value and the limit.
#[track_caller]
fn refused(config: Config, programs: Vec<Program>, setting: &str) -> (u64, u64) {
    let error = try_launch(config, programs).err().expect("the launch succeeded");
    assert_mentions(&error, &[setting]);
    match error {
        HostError::Limit { name, value, limit, .. } if name == setting => {
            (value as u64, limit as u64)
        }
        other => panic!("{other:?}"),
    }
}

#[on_every_enclave]
fn the_defaults_allow_64_enclaves_and_256_workers() {
    let mut rig = launch(Config::default(), vec![ECHO; 64]);
    let eids = (1..=64).map(Eid);
    for eid in eids.clone().cycle().take(255) {
        rig.runtime.new_worker(eid).unwrap();
    }
    eids.for_each(|eid| rig.ping(eid));
}

#[on_every_enclave]
fn the_defaults_allow_65_536_messages_in_each_domain() {
    let mut rig = launch(Config::default(), [ECHO]);
    for eid in [HOST, E1] {
        rig.host.try_send_batch(eid, &batch(A, 0..65_536)).unwrap();
    }
    assert!(drain(&mut rig.host, None, None).into_iter().eq(0..65_536));
}

#[on_every_enclave]
fn the_defaults_allow_buffers_of_1_mib() {
    let mut rig = with_echo(Config::default());
    rig.post_bytes(E1, A, 0..1, 1 << 20);
    assert!(rig.recv(E1, A).buffer.unwrap().to_vec() == payload(0, 1 << 20));
}

#[on_every_enclave]
fn limits_can_be_raised() {
    let config =
        config().max_enclaves(100).max_workers(300).queue_capacity(70_000).max_buffer_len(2 << 20);
    let mut rig = launch(config, vec![ECHO; 100]);
    let _workers = Vec::from_iter((0..298).map(|_| rig.runtime.host_worker().unwrap()));
    rig.runtime.new_worker(Eid(100)).unwrap();
    rig.ping(Eid(100));
    rig.host.try_send_batch(E1, &batch(A, 0..70_000)).unwrap();
    rig.host.try_send_bytes(E2, A, 0, &vec![0; 2 << 20]).unwrap();
}

#[on_every_enclave]
fn one_enclave_too_many() {
    let config = config().max_enclaves(2);
    launch(config.clone(), vec![ECHO; 2]);
    assert_eq!(refused(config, vec![ECHO; 3], "max_enclaves"), (3, 2));
}

#[on_every_enclave]
fn one_start_up_byte_too_many() {
    let programs = vec![Program(vec![0; 65_537])];
    assert_eq!(refused(config(), programs, "startup_bytes"), (65_537, 65_536));
}

#[on_every_enclave]
fn a_setting_that_cannot_work_is_refused_by_name() {
    let cases = [
        ("queue_capacity", config().queue_capacity(0)),
        ("queue_capacity", config().queue_capacity(usize::MAX)),
        ("max_workers", config().max_workers(0)),
        ("max_workers", config().max_workers(usize::MAX)),
        ("max_enclaves", config().max_enclaves(usize::MAX)),
        ("max_buffer_len", config().max_buffer_len(usize::MAX)),
        ("buffer_quota", config().buffer_quota(usize::MAX)),
    ];
    for (setting, config) in cases {
        refused(config, vec![ECHO], setting);
    }
}

#[on_every_enclave]
fn one_worker_too_many_until_one_ends() {
    let rig = launch(config().max_workers(3), [ECHO]);
    let runtime = &rig.runtime;
    for _ in 0..20 {
        let (in_enclave, on_host) =
            (runtime.new_worker(E1).unwrap(), runtime.host_worker().unwrap());
        let errors = [
            runtime.new_worker(E1).unwrap_err(),
            runtime.host_worker().unwrap_err(),
            runtime.spawn_host_worker(|_| Ok(())).unwrap_err(),
        ];
        for error in errors {
            assert!(matches!(error, HostError::TooManyWorkers { limit: 3, .. }), "{error:?}");
            assert_mentions(error, &["max_workers", "3"]);
        }
        drop(on_host);
        stop_and_join(in_enclave);
    }
}

#[on_every_enclave]
fn one_byte_too_many() {
    let (mut rig, [worker]) = serving_enclaves(config().max_buffer_len(1000));
    for op in FORMS.map(|wait| Op::SendBytes(HOST, A, 0, 1001, wait)) {
        assert_eq!(rig.perform(&op), Failed(Fault::TooLarge));
        assert_eq!(rig.ask(&worker, &op), Failed(Fault::TooLarge));
    }
    let error = rig.host.send_bytes(HOST, A, 0, &[0; 1001]).unwrap_err();
    assert!(matches!(error, Error::TooLarge { len: 1001, limit: 1000, .. }), "{error:?}");
    assert_mentions(error, &["max_buffer_len", "1001", "1000"]);
    rig.post_bytes(HOST, A, 1..2, 1000);
    assert_eq!(drain(&mut rig.host, None, None), [1]);
}

#[on_every_enclave]
fn a_buffer_that_can_never_fit_does_not_wait_for_room() {
    let mut rig = launch(config().max_buffer_len(64).queue_capacity(1), [ECHO]);
    rig.post(E1, A, 0..1);
    assert_eq!(rig.perform(&Op::SendBytes(E1, A, 0, 65, Forever)), Failed(Fault::TooLarge));
}

#[test]
fn full_names_its_limits() {
    let mut rig = launch(config().queue_capacity(1), []);
    rig.post(HOST, A, 0..1);
    let error = rig.host.try_send(HOST, A, 0).unwrap_err();
    assert_mentions(error, &["queue_capacity", "buffer_quota"]);
}

#[test]
fn backlog_names_its_limit() {
    let mut rig = launch(config().queue_capacity(1), []);
    rig.post(HOST, A, 0..1);
    assert_mentions(rig.host.recv(None, B).unwrap_err(), &["queue_capacity"]);
}
