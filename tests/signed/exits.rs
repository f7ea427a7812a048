//! Under `Idle::Spin` a worker never leaves its enclave.

use test_support::*;

#[on_signed_enclaves]
fn a_million_messages_cause_no_exit() {
    let mut rig = with_echo(config().idle(Idle::Spin));
    for _ in 0..100 {
        rig.post(E1, A, 0..9999);
        rig.post_bytes(E1, A, 9999..10_000, PAGE);
        (1..=10_000).for_each(|value| assert_eq!(rig.host.recv(E1, A).unwrap().value, value));
    }
    let now = rig.counters(E1);
    assert_eq!((now.received, now.exits), (1_000_000, 0));
}

/// It also shows that the count of exits can move in this mode.
#[on_signed_enclaves]
fn a_timeout_exits_to_read_the_clock() {
    let (mut rig, [worker]) = serving_enclaves(config().idle(Idle::Spin));
    assert_eq!(rig.counters(E1).exits, 0);
    assert_eq!(rig.ask(&worker, &Op::Recv(None, Some(A), Millis(2))), Failed(Fault::TimedOut));
    let now = rig.counters(E1);
    assert!(now.exits > 0 && now.sleeps == 0, "{now:?}");
}
