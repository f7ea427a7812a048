//! A worker holds one TCS from start to end, and the runtime itself needs none.

use std::time::Duration;

use fastsgx_untrusted::internal::Image;
use test_enclave::PANIC_TEXT;
use test_support::*;

const OUT_OF_TCS: u32 = 0x1003;

/// Checks that one more worker is refused. No worker ends meanwhile, so to wait would be to hang.
#[track_caller]
fn assert_every_tcs_taken(rig: &Rig, eid: Eid) {
    let error = rig.runtime.new_worker(eid).unwrap_err();
    assert_matches!(error, HostError::Sgx { eid: named, status: OUT_OF_TCS, .. } if named == eid);
    assert_mentions(error, &[&format!("TCSNum is {TCS_NUM}"), "join a worker", "`threads`"]);
}

#[track_caller]
fn fill(rig: &mut Rig, eid: Eid, start: fn(&mut Rig, Eid) -> Actor) -> [Actor; TCS_NUM] {
    let workers = [eid; TCS_NUM].map(|eid| start(rig, eid));
    assert_every_tcs_taken(rig, eid);
    workers
}

/// Without this, the two signed runs of every test could be the same run.
#[on_signed_enclaves]
fn the_image_has_the_policy_and_the_threads_that_the_tests_assume() {
    let (kind, image) = (Kind::current(), Kind::current().image());
    assert_eq!(Image::read(&image).unwrap().threads, Some(TCS_NUM as u64));
    let bytes = std::fs::read(image).unwrap();
    let policy = bytes[metadata_offsets(&bytes)[0] + 20];
    assert_eq!(policy, u8::from(kind == Kind::Unbound));
}

#[on_signed_enclaves]
fn traffic_flows_between_two_full_enclaves() {
    const COUNT: u32 = 5000;
    let producers = (0..TCS_NUM as u32).map(|n| vec![Op::Produce(E1, n, COUNT), Op::Serve]);
    let programs = [script([Op::Consume(None, None)]), scripts(producers)];
    let mut rig = launch(config().queue_capacity(64), programs);
    let [consumers, producers] = [E1, E2].map(|eid| fill(&mut rig, eid, Rig::start));
    for producer in &producers {
        assert_eq!(rig.outcome(producer), Done);
    }
    let sent = TCS_NUM * COUNT as usize;
    rig.await_counters(E1, |now| now.received == sent as u64);
    let mut taken = std::collections::HashSet::new();
    for consumer in &consumers {
        consumer.handle.stop();
        let Numbers(log) = rig.outcome(consumer) else { panic!("a consumer failed") };
        taken.extend(log);
    }
    assert_eq!(taken.len(), sent);
}

#[on_signed_enclaves]
fn the_workers_of_a_full_enclave_sleep_time_out_and_wake_each_other() {
    let mut rig = launch(config(), [serving()]);
    let workers = fill(&mut rig, E1, Rig::start_asleep);
    for (value, waker) in (0..).zip(&workers) {
        let sleeper = &workers[(value as usize + 1) % TCS_NUM];
        assert_eq!(rig.ask(sleeper, &Op::Recv(None, Some(A), Millis(2))), Failed(Fault::TimedOut));
        rig.tell(sleeper, &recv_mid(A));
        // Long enough to reach the kernel, so that the waker has to leave the enclave too.
        std::thread::sleep(Duration::from_millis(10));
        assert_eq!(rig.ask(waker, &Op::Send(E1, A, value, Never)), Done);
        assert_eq!(rig.outcome(sleeper), got(E1, A, value));
    }
}

#[on_signed_enclaves]
fn each_worker_of_a_full_enclave_can_be_stopped() {
    for idle in [Idle::Sleep, Idle::Spin] {
        let mut rig = launch(config().idle(idle), [script([Op::Echo(None)])]);
        for worker in fill(&mut rig, E1, Rig::start) {
            rig.ping(E1);
            stop_and_join(worker.handle);
        }
    }
}

#[on_signed_enclaves]
fn a_panic_empties_a_full_enclave() {
    let mut rig = launch(config(), [serving()]);
    let [culprit, siblings @ ..] = fill(&mut rig, E1, Rig::start_asleep);
    rig.tell(&culprit, &Op::Panic);
    assert_mentions(panic_text(culprit.handle).unwrap(), &[PANIC_TEXT]);
    for sibling in siblings {
        sibling.handle.join().unwrap();
    }
    assert_failed(&mut rig, E1);
    rig.runtime.shutdown().unwrap();
}

#[on_signed_enclaves]
fn shutdown_drains_and_empties_a_full_enclave() {
    for messages in [0, 5000] {
        let mut rig = launch(config(), [script([Op::Count])]);
        let workers = fill(&mut rig, E1, Rig::start_asleep);
        rig.post(E1, A, 0..messages.into());
        assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 0);
        assert_eq!(workers.map(|worker| exit_code(worker.handle)).iter().sum::<u32>(), messages);
    }
}

/// Under the bound policy a TCS is free only once the kernel has forgotten its thread, which now
/// and then is later than `join`.
#[on_signed_enclaves]
fn one_worker_too_many_fails_until_one_is_joined() {
    let mut rig = launch(config(), [ECHO]);
    let mut workers = Vec::from([E1; TCS_NUM].map(|eid| rig.runtime.new_worker(eid).unwrap()));
    for round in 0..2000 {
        assert_every_tcs_taken(&rig, E1);
        rig.ping(E1);
        let leaving = workers.swap_remove(round % TCS_NUM);
        stop_and_join(leaving);
        workers.push(rig.runtime.new_worker(E1).unwrap_or_else(|error| panic!("{round}: {error}")));
    }
}

#[on_signed_enclaves]
fn a_refused_worker_keeps_no_worker_index_and_fails_nothing() {
    let mut rig = launch(config().max_workers(TCS_NUM + 2), [script([Op::Echo(None)]), ECHO]);
    fill(&mut rig, E1, Rig::start);
    assert_every_tcs_taken(&rig, E1);
    assert!(drain(&mut rig.host, E1, None).is_empty());
    rig.runtime.new_worker(E2).unwrap();
    [E1, E2].into_iter().for_each(|eid| rig.ping(eid));
}

#[on_signed_enclaves]
fn threads_that_race_for_the_tcss_get_one_each() {
    for _ in 0..20 {
        let rig = launch(config(), [ECHO]);
        let results = std::thread::scope(|scope| {
            let racers = [E1; 2 * TCS_NUM].map(|eid| {
                let runtime = &rig.runtime;
                scope.spawn(move || runtime.new_worker(eid))
            });
            racers.map(|racer| racer.join().unwrap())
        });
        let is_refusal =
            |result: &&_| matches!(result, Err(HostError::Sgx { status: OUT_OF_TCS, .. }));
        let started = results.iter().flatten().count();
        let refused = results.iter().filter(is_refusal).count();
        assert_eq!((started, refused), (TCS_NUM, TCS_NUM), "{results:?}");
    }
}
