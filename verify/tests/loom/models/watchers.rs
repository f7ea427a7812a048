//! A worker that waits without a thread of its own misses no news, and swallows no wake-up.

use crate::dialogue::{collect_now, for_calls, SMALL};
use crate::explore::{explore, race2, race3};
use crate::host::Interest;
use crate::layout::Health;
use crate::ledger::{Receiver, Sender, MID};
use crate::parties::{under_way, Callee, Caller};
use crate::rig::{shape, Shape, ENCLAVE};
use crate::{Error, Worker};

/// Does what a future and its reactor do, until `attempt` succeeds.
fn retry(worker: &mut Worker, interest: Interest, attempt: fn(&mut Worker) -> bool) {
    loop {
        worker.watch(interest);
        if attempt(worker) {
            return worker.unwatch(interest);
        }
        worker.wake_handle().wait(None);
        worker.unwatch(interest);
    }
}

#[test]
fn a_send_wakes_a_watcher() {
    explore(shape(8, 8), |rig| {
        race2(
            (rig.receiver(), |worker| {
                let interest = worker.interest_in_messages();
                retry(worker, interest, |worker| worker.try_recv(None, None).unwrap().is_some())
            }),
            (Sender::new(rig, 1), |sender| sender.word().unwrap()),
        );
    });
}

/// It lacks room in the queue, or the only buffer.
#[test]
fn a_receive_wakes_a_watcher_that_sends() {
    for shape in [shape(1, 4), Shape { buffers: 1, ..shape(8, 4) }] {
        explore(shape, |rig| {
            let mut sender = Sender::new(rig, 1);
            sender.bytes().unwrap();
            let interest = sender.worker.interest_in_sending(ENCLAVE, true);
            race2(
                ((sender.worker, interest), |(worker, interest)| {
                    retry(worker, *interest, |worker| {
                        worker.try_send_bytes(ENCLAVE, MID, 0, &[]).is_ok()
                    })
                }),
                (Receiver::new(rig), |receiver| assert!(receiver.one())),
            );
        });
    }
}

#[test]
fn a_watcher_that_loses_interest_passes_its_wake_up_on() {
    explore(shape(8, 8), |rig| {
        let watcher = rig.receiver();
        watcher.watch(watcher.interest_in_messages());
        race3(
            (rig.receiver(), |sleeper| _ = sleeper.recv(None, None).unwrap()),
            (watcher, |watcher| watcher.unwatch(watcher.interest_in_messages())),
            (Sender::new(rig, 1), |sender| sender.word().unwrap()),
        );
    });
}

#[test]
fn the_end_of_a_call_wakes_its_watcher() {
    fn watch(Caller { worker, call, outcome }: &mut Caller) {
        let call = call.take().unwrap();
        while !worker.watch_call(&call) {
            worker.wake_handle().wait(None);
            // While the reply is half written, the wait returns at once.
            loom::thread::yield_now();
        }
        *outcome = Some(collect_now(worker, call));
    }
    let gone = Err(Error::PeerGone(ENCLAVE));
    let ends: [(fn(&mut Callee), _); 5] = [
        (Callee::reply, Ok(SMALL + 1)),
        (Callee::reply_blindly, Ok(SMALL + 1)),
        (|callee| callee.worker = None, gone),
        (|callee| callee.region.set_health(ENCLAVE, Health::Failed).unwrap(), gone),
        (|callee| callee.region.shut_down(), Err(Error::Stopped)),
    ];
    for (end, outcome) in ends {
        explore(for_calls(8, 8), move |rig| {
            let (caller, callee) = under_way(rig, SMALL);
            assert_eq!(race2((caller, watch), (callee, end)).0.outcome, Some(outcome));
        });
    }
}
