//! `shutdown` and drop mark each queue's end, let workers reach the mark, and join them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use test_support::*;

#[on_every_enclave]
fn workers_receive_what_precedes_the_mark() {
    for by_drop in [false, true] {
        let mut rig = launch(config().segment_slots(4), [script([Op::Count])]);
        let workers = [E1; 3].map(|eid| rig.start(eid));
        rig.post(E1, A, 0..5000);
        if by_drop {
            drop(rig.runtime);
        } else {
            assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 0);
        }
        assert_eq!(rig.host.counters(E1).unwrap().received, 5000);
        let counts = workers.map(|worker| exit_code(worker.handle));
        assert_eq!(counts.iter().sum::<u32>(), 5000);
    }
}

#[test]
fn shutdown_and_drop_wait_for_the_workers() {
    let ends: [fn(Runtime); 2] = [drop, |runtime| assert!(runtime.shutdown().is_ok())];
    for end in ends {
        let rig = launch(config(), []);
        let finished = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&finished);
        let slow_to_end = move |worker: &mut Worker| {
            let result = worker.recv(None, None);
            thread::sleep(Duration::from_millis(20));
            flag.store(true, Ordering::SeqCst);
            result.map(drop)
        };
        drop(rig.runtime.spawn_host_worker(slow_to_end).unwrap());
        end(rig.runtime);
        assert!(finished.load(Ordering::SeqCst));
    }
}

#[on_every_enclave]
fn a_host_worker_can_receive_up_to_the_mark_and_send_nothing() {
    let mut rig = launch(config(), [ECHO]);
    rig.post_bytes(HOST, A, 0..1, PAGE);
    assert_eq!(drain(&mut rig.host, None, C), []);
    rig.post(HOST, B, 1..2);
    let Rig { runtime, mut host, .. } = rig;
    runtime.shutdown().unwrap();
    for to in [HOST, E1] {
        assert_sends_fail(to, Fault::Stopped, |op| perform(&mut host, op));
    }
    assert_recvs_fail(None, Some(C), Fault::Stopped, |op| perform(&mut host, op));
    assert_eq!(Seen::from(&host.recv(None, None).unwrap()).len, Some(PAGE));
    assert_eq!(host.recv(None, None).unwrap().value, 1);
    assert_recvs_fail(None, None, Fault::Stopped, |op| perform(&mut host, op));
}

#[on_every_enclave]
fn the_report_counts_queued_and_passed_over_messages_of_every_domain() {
    let mut rig = launch(config(), [script([recv_mid(B)]), ECHO]);
    rig.start(E1);
    rig.post(E1, A, 0..100);
    rig.post_bytes(E2, A, 0..20, PAGE);
    rig.post(HOST, A, 0..4);
    rig.recv(HOST, A);
    assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 123);
}

#[on_every_enclave]
fn shutdown_wakes_every_sleeper() {
    let for_a_buffer = Op::SendBytes(E3, A, 0, PAGE, Forever);
    let waits = [recv_mid(A), recv_mid(B), Op::Send(E2, A, 0, Forever), for_a_buffer];
    let program = scripts(waits.clone().map(|op| vec![op]));
    let mut rig = launch(config().queue_capacity(4).buffer_quota(PAGE), [program, ECHO, ECHO]);
    rig.post(E2, A, 0..4);
    rig.post_bytes(E3, A, 0..1, PAGE);
    let in_enclave = [E1; 4].map(|eid| rig.start_asleep(eid));
    let on_host = waits.map(|op| rig.host_asleep(move |worker| perform(worker, &op)));
    assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 5);
    for sleeper in in_enclave {
        sleeper.handle.join().unwrap();
    }
    for sleeper in on_host {
        assert_eq!(sleeper(), Failed(Fault::Stopped));
    }
}

#[on_every_enclave]
fn a_send_that_races_the_mark_is_either_refused_or_received() {
    for slots in [2, 2, 4, 256].repeat(25) {
        let (rig, [receiver]) = running(config().segment_slots(slots), Op::Count);
        let senders = [1, 5].map(|size| {
            let (mut worker, words) = (rig.runtime.host_worker().unwrap(), batch(A, 0..size));
            thread::spawn(move || {
                let mut sent = 0;
                loop {
                    match worker.send_batch(E1, &words) {
                        Ok(()) => sent += words.len(),
                        Err(cut) => return (sent + cut.sent, cut.error),
                    }
                }
            })
        });
        rig.await_counters(E1, |now| now.received > 100);
        let report = rig.runtime.shutdown().unwrap();
        let [first, second] = senders.map(|sender| sender.join().unwrap());
        assert_eq!((first.1, second.1), (Error::Stopped, Error::Stopped));
        let fate = (exit_code(receiver.handle) as usize, report.unreceived);
        assert_eq!(fate, (first.0 + second.0, 0), "with {slots} slots a segment");
    }
}

#[on_every_enclave]
fn a_worker_that_never_returns_is_named() {
    let config = config().shutdown_timeout(Duration::from_millis(20));
    let mut rig = launch(config, [script([]), script([Op::BusyUntil(HOST, 0)])]);
    rig.start(E1).handle.join().unwrap();
    rig.post(HOST, A, 0..1);
    let stuck = rig.start(E2).handle;
    let error = rig.runtime.shutdown().unwrap_err();
    rig.host.recv(HOST, A).unwrap();
    assert_matches!(&error, HostError::Stuck { workers, .. } if *workers == [stuck.id()]);
    assert!(error.to_string().contains(&stuck.id().to_string()), "{error}");
    stuck.join().unwrap();
}

#[on_every_enclave]
fn drop_gives_up_on_a_worker_that_never_returns() {
    let config = config().shutdown_timeout(Duration::from_millis(20));
    let mut rig = launch(config, [script([Op::BusyUntil(HOST, 0)])]);
    rig.post(HOST, A, 0..1);
    let stuck = rig.start(E1).handle;
    drop(rig.runtime);
    rig.host.recv(HOST, A).unwrap();
    stuck.join().unwrap();
}

#[on_every_enclave]
fn failed_workers_are_for_join_to_report() {
    let mut rig = launch(config(), [script([Op::Fail(3)]), script([Op::Panic])]);
    let [failed, panicked] = [E1, E2].map(|eid| rig.start(eid).handle);
    rig.runtime.shutdown().unwrap();
    assert_eq!(exit_code(failed), 3);
    assert_matches!(panicked.join(), Err(HostError::Panicked { .. }));
}
