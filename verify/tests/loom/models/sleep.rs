//! No wake-up is lost.

use crate::explore::{explore, race2, race3};
use crate::host::Control;
use crate::layout::{Health, WorkerIndex};
use crate::ledger::{Receiver, Sender, MID};
use crate::rig::{shape, Rig, Shape, ENCLAVE};
use crate::tuning::STANDBY_AFTER;
use crate::{Error, Mid, Worker};

fn receive(worker: &mut Worker, mid: impl Into<Option<Mid>>) {
    worker.recv(None, mid).unwrap();
}

fn send(worker: &mut Worker, mid: Mid) {
    worker.send(ENCLAVE, mid, 1000).unwrap();
}

/// The send claims a slot, takes a lease, uses one, or links a segment.
#[test]
fn a_send_wakes_a_receiver() {
    for before in 0..4 {
        explore(shape(8, 4), move |rig| {
            let (mut sender, mut receiver) = (Sender::new(rig, 1), Receiver::new(rig));
            (0..before).for_each(|_| sender.word().unwrap());
            receiver.drain();
            race2(
                (receiver.worker, |worker| receive(worker, None)),
                (sender, |sender| sender.word().unwrap()),
            );
        });
    }
}

#[test]
fn a_receiver_that_one_batch_woke_wakes_the_next() {
    explore(shape(8, 8), |rig| {
        let (a, b) = (rig.receiver(), rig.receiver());
        race3(
            (a, |a| receive(a, None)),
            (b, |b| receive(b, None)),
            (Sender::new(rig, 1), |sender| sender.batch(2).unwrap()),
        );
    });
}

#[test]
fn each_filter_gets_its_message_whoever_passes_it_over() {
    explore(shape(8, 8), |rig| {
        let (a, b) = (rig.receiver(), rig.receiver());
        let both = |sender: &mut Box<Worker>| {
            sender.send_batch(ENCLAVE, &[(Mid(2), 0), (Mid(1), 0)]).unwrap()
        };
        race3((a, |a| receive(a, Mid(1))), (b, |b| receive(b, Mid(2))), (rig.sender(), both));
    });
}

#[test]
fn a_receive_wakes_a_sender() {
    explore(shape(1, 4), |rig| {
        let mut sender = rig.sender();
        send(&mut sender, MID);
        race2(
            (sender, |sender| send(sender, MID)),
            (Receiver::new(rig), |receiver| assert!(receiver.one())),
        );
    });
}

#[test]
fn a_sender_that_one_batch_woke_wakes_the_next() {
    explore(shape(2, 8), |rig| {
        let (mut a, b) = (Sender::new(rig, 1), rig.sender());
        a.batch(2).unwrap();
        race3(
            (a.worker, |a| send(a, MID)),
            (b, |b| send(b, MID)),
            (Receiver::new(rig), |receiver| receiver.batch(2)),
        );
    });
}

#[test]
fn a_dropped_buffer_wakes_a_sender() {
    explore(Shape { buffers: 1, ..shape(8, 8) }, |rig| {
        let (mut sender, mut receiver) = (Sender::new(rig, 1), Receiver::new(rig));
        sender.bytes().unwrap();
        let held = receiver.try_one().unwrap();
        race2(
            (sender.worker, |sender| sender.send_bytes(ENCLAVE, MID, 0, &[]).unwrap()),
            (held, |held| *held = None),
        );
    });
}

#[test]
fn a_stop_or_a_shutdown_wakes_a_receiver_and_a_sender() {
    let ends: [fn(&mut Control); 2] =
        [|region| region.stop(WorkerIndex(0)), |region| region.shut_down()];
    for end in ends {
        explore(shape(1, 4), move |rig| {
            race2(
                (rig.receiver(), |worker| {
                    assert_eq!(worker.recv(None, None).err(), Some(Error::Stopped))
                }),
                (rig.region.clone(), end),
            );
        });
        explore(shape(1, 4), move |rig| {
            let mut sender = rig.sender();
            send(&mut sender, MID);
            race2(
                (sender, |worker| assert_eq!(worker.send(ENCLAVE, MID, 0), Err(Error::Stopped))),
                (rig.region.clone(), end),
            );
        });
    }
}

#[test]
fn a_failure_wakes_a_receiver_after_the_enclaves_last_message() {
    explore(shape(8, 4), |rig| {
        let (host, enclave) = (rig.sender(), rig.receiver());
        race2(
            (host, |host| {
                host.recv(ENCLAVE, None).unwrap();
                assert_eq!(host.recv(ENCLAVE, None).err(), Some(Error::PeerGone(ENCLAVE)));
            }),
            ((enclave, rig.region.clone()), |(enclave, region)| {
                enclave.send(crate::Eid::HOST, MID, 0).unwrap();
                region.set_health(ENCLAVE, Health::Failed).unwrap();
            }),
        );
    });
}

/// Returns two receivers and a sender of a domain that has taken enough for one to stand by, and that
/// has a third worker, which is awake but takes nothing.
fn beside_a_busy_worker(rig: &mut Rig) -> (Box<Worker>, Box<Worker>, Sender, Receiver) {
    let (mut sender, mut busy) = (Sender::new(rig, 1), Receiver::new(rig));
    (0..STANDBY_AFTER).for_each(|_| sender.word().unwrap());
    busy.drain();
    (rig.receiver(), rig.receiver(), sender, busy)
}

#[test]
fn a_standby_takes_or_passes_on_what_senders_left_to_it() {
    explore(shape(16, 16), |rig| {
        let (a, b, sender, _busy) = beside_a_busy_worker(rig);
        let twice = |sender: &mut Sender| (0..2).for_each(|_| sender.word().unwrap());
        race3((a, |a| receive(a, None)), (b, |b| receive(b, None)), (sender, twice));
    });
}

#[test]
fn a_standby_leaves_no_other_filter_waiting() {
    explore(shape(16, 16), |rig| {
        let (a, b, sender, _busy) = beside_a_busy_worker(rig);
        let answers = |b: &mut Box<Worker>| {
            receive(b, Mid(2));
            send(b, Mid(1));
        };
        race3((a, |a| receive(a, Mid(1))), (b, answers), (sender.worker, |it| send(it, Mid(2))));
    });
}
