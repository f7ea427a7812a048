//! `stop`: that worker's receives fail with `Stopped`, and so does a send that would wait.

use test_support::*;

/// Runs `ops` in the first enclave, on a worker that has been stopped, and returns their outcomes.
/// That enclave has two messages queued, and the second enclave's queue is full.
fn once_stopped(ops: &[Op]) -> (Rig, Vec<Outcome>) {
    let steps = [Op::BusyUntil(E3, 1)].into_iter().chain(ops.iter().cloned());
    let mut rig = launch(config().queue_capacity(16), [script(steps), ECHO, ECHO]);
    rig.post(E1, A, 0..2);
    rig.post(E2, A, 0..16);
    let worker = rig.start(E1);
    worker.handle.stop();
    rig.post(E3, A, 0..1);
    let outcomes = ops.iter().map(|_| rig.outcome(&worker)).collect();
    (rig, outcomes)
}

#[on_every_enclave]
fn receives_give_stopped_and_take_no_message() {
    let (rig, outcomes) = once_stopped(&FORMS.map(|wait| each_recv(None, None, wait)).concat());
    assert_eq!(outcomes, vec![Failed(Fault::Stopped); 6]);
    assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 2 + 16 + 1);
}

#[on_every_enclave]
fn a_send_that_would_wait_gives_stopped() {
    let ops = WAITING.map(|wait| each_send(E2, wait)).concat();
    let refusals = Vec::from_iter(ops.iter().map(|op| refusal(op, Fault::Stopped)));
    assert_eq!(once_stopped(&ops).1, refusals);
}

#[on_every_enclave]
fn a_send_that_need_not_wait_goes_through() {
    let (rig, outcomes) = once_stopped(&FORMS.map(|wait| each_send(E3, wait)).concat());
    assert_eq!(outcomes, vec![Done; 9]);
    assert_eq!(rig.counters(E3).queue_depth, 1 + 9);
}

#[on_every_enclave]
fn a_passed_over_message_is_not_taken_either() {
    let mut rig = launch(config(), [script([recv_mid(B), recv_mid(A)])]);
    rig.post(E1, A, 0..1);
    let worker = rig.start_asleep(E1);
    worker.handle.stop();
    for _ in 0..2 {
        assert_eq!(rig.outcome(&worker), Failed(Fault::Stopped));
    }
    assert_eq!(rig.counters(E1).queue_depth, 1);
}

#[on_every_enclave]
fn stop_wakes_a_worker_from_every_wait() {
    for wait in WAITING {
        let for_a_buffer = Op::SendBytes(E3, A, 0, PAGE, wait);
        let waits = each_recv(None, None, wait).into_iter().chain(each_send(E2, wait));
        for op in waits.chain([for_a_buffer]) {
            let config = config().queue_capacity(4).buffer_quota(PAGE);
            let mut rig = launch(config, [script([op.clone()]), ECHO, ECHO]);
            rig.post(E2, A, 0..4);
            rig.post_bytes(E3, A, 0..1, PAGE);
            let worker = rig.start_asleep(E1);
            worker.handle.stop();
            assert_eq!(rig.outcome(&worker), refusal(&op, Fault::Stopped), "{op:?}");
        }
    }
}

#[on_every_enclave]
fn returning_stopped_is_a_clean_end() {
    for idle in [Idle::Sleep, Idle::SleepEarly, Idle::Spin] {
        let mut rig = launch(config().idle(idle), [ECHO]);
        let worker = rig.runtime.new_worker(E1).unwrap();
        rig.ping(E1);
        worker.stop();
        stop_and_join(worker);
        assert_eq!(drain(&mut rig.host, E1, None), []);
    }
}

#[on_every_enclave]
fn stop_concerns_one_worker() {
    let mut rig = launch(config(), [ECHO]);
    let _survivor = rig.runtime.new_worker(E1).unwrap();
    for _ in 0..20 {
        stop_and_join(rig.runtime.new_worker(E1).unwrap());
        rig.ping(E1);
    }
}

#[on_every_enclave]
fn a_stop_does_not_reach_the_worker_that_comes_next() {
    let mut rig = launch(config().max_workers(2), [scripts([vec![], vec![Op::Echo(None)]])]);
    let ended = rig.start(E1).handle;
    ended.stop();
    eventually("the first worker's index is free", || rig.runtime.host_worker().is_ok());
    rig.start(E1);
    ended.stop();
    rig.ping(E1);
    ended.join().unwrap();
}

#[on_every_enclave]
fn dropping_a_handle_leaves_the_worker_running() {
    let mut rig = launch(config(), [ECHO]);
    drop(rig.runtime.new_worker(E1).unwrap());
    rig.await_counters(E1, |now| now.sleeps > 0);
    rig.ping(E1);
}
