//! After `fork`, inherited handles give errors and their drop touches nothing shared.
//!
//! The test runs alone, so that no other thread holds a lock when it forks.

use test_support::*;

struct Inherited {
    rig: Rig,
    echo: WorkerHandle,
    held: Buffer,
}

#[track_caller]
fn assert_forked<T: std::fmt::Debug>(result: Result<T, HostError>) {
    assert!(matches!(result, Err(HostError::Runtime(Error::Forked))), "{result:?}");
}

fn use_everything(Inherited { mut rig, echo, held }: Inherited) {
    for to in [HOST, E1] {
        assert_sends_fail(to, Fault::Forked, |op| rig.perform(op));
    }
    for mid in [None, Some(A), Some(B)] {
        assert_recvs_fail(None, mid, Fault::Forked, |op| rig.perform(op));
    }
    assert_eq!(rig.host.counters(HOST).unwrap_err(), Error::Forked);
    assert_eq!(held.to_vec(), []);
    assert_eq!(held.copy_to(&mut [0; PAGE]), Err(Error::Forked));
    assert_eq!(rig.runtime.counters(HOST).unwrap_err(), Error::Forked);
    assert_forked(rig.runtime.new_worker(E1));
    assert_forked(rig.runtime.host_worker());
    assert_forked(rig.runtime.spawn_host_worker(|_| Ok(())));
    echo.stop();
    assert_forked(echo.join());
    assert_forked(rig.runtime.shutdown());
}

fn start_afresh(mut inherited: Inherited) {
    let mut rig = with_echo(config());
    rig.ping(E1);
    assert_eq!(inherited.rig.host.send(E1, A, 0), Err(Error::Forked));
    drop(inherited);
    rig.ping(E1);
    rig.runtime.shutdown().unwrap();
}

#[on_every_enclave(alone)]
fn a_child_cannot_disturb_its_parent() {
    let mut rig = launch(config().max_workers(2).buffer_quota(2 * PAGE), [ECHO]);
    let echo = rig.runtime.new_worker(E1).unwrap();
    rig.await_counters(E1, |now| now.sleeps == 1);
    // One buffer passed over, one held, and one word queued.
    rig.post_bytes(HOST, A, 0..1, PAGE);
    rig.post_bytes(HOST, C, 1..2, PAGE);
    let held = rig.recv(HOST, C).buffer.unwrap();
    rig.post(HOST, B, 2..3);

    let counters = |rig: &Rig| format!("{:?}", [HOST, E1].map(|eid| rig.counters(eid)));
    let before = counters(&rig);
    let mut state = Inherited { rig, echo, held };
    for child in [drop, use_everything, start_afresh] {
        state = in_child(state, child);
        let rig = &mut state.rig;
        assert_eq!(counters(rig), before);
        assert_eq!(rig.host.try_send_bytes(HOST, A, 0, &[0; PAGE]), Err(Error::Full));
        assert!(matches!(rig.runtime.host_worker(), Err(HostError::TooManyWorkers { .. })));
    }

    let Inherited { mut rig, echo, held } = state;
    assert_eq!(held.to_vec(), payload(1, PAGE));
    assert_eq!(Seen::from(&rig.recv(HOST, A)).len, Some(PAGE));
    assert_eq!(drain(&mut rig.host, None, None), [2]);
    rig.ping(E1);
    assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 0);
    echo.join().unwrap();
}
