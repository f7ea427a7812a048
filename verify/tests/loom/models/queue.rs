//! Nothing is lost, doubled or reordered, and the quota and the end are exact.

use crate::explore::{explore, race2, race3};
use crate::ledger::{audit, Receiver, Sender};
use crate::rig::{shape, Rig, ENCLAVE};
use crate::Error;

fn word(sender: &mut Sender) {
    sender.word().unwrap();
}

fn two(receiver: &mut Receiver) {
    receiver.one();
    receiver.one();
}

/// A sender that has sent `before` messages, which the receiver has taken. From two on, it holds
/// the lease.
fn warm(rig: &mut Rig, before: usize) -> (Sender, Receiver) {
    let (mut sender, mut receiver) = (Sender::new(rig, 1), Receiver::new(rig));
    (0..before).for_each(|_| word(&mut sender));
    receiver.drain();
    (sender, receiver)
}

fn two_senders_and_a_receiver(slots: usize, before: usize, first: fn(&mut Sender)) {
    explore(shape(8, slots), move |rig| {
        let (a, receiver) = warm(rig, before);
        let (a, b, mut receiver) = race3((a, first), (Sender::new(rig, 2), word), (receiver, two));
        receiver.drain();
        audit(&[&a, &b], &[&receiver]);
    });
}

#[test]
fn a_receiver_closes_the_slot_of_a_stalled_sender() {
    two_senders_and_a_receiver(8, 0, word);
}

#[test]
fn two_senders_race_to_link_a_segment() {
    two_senders_and_a_receiver(2, 1, word);
}

#[test]
fn a_closed_batch_is_void_as_a_whole() {
    two_senders_and_a_receiver(8, 0, |sender| sender.batch(2).unwrap());
}

#[test]
fn inline_bytes_arrive_whole_in_a_run_under_a_lease_and_behind_a_link() {
    for (slots, before) in [(8, 0), (8, 2), (2, 1)] {
        two_senders_and_a_receiver(slots, before, |sender| sender.inline().unwrap());
    }
}

#[test]
fn a_lease_is_ended_under_its_holder() {
    two_senders_and_a_receiver(8, 2, |sender| (0..2).for_each(|_| word(sender)));
}

#[test]
fn a_lease_is_ended_at_the_last_slot_of_its_segment() {
    two_senders_and_a_receiver(4, 2, word);
}

#[test]
fn two_senders_end_one_lease() {
    explore(shape(8, 8), |rig| {
        let (a, mut receiver) = warm(rig, 2);
        let (b, c) = (Sender::new(rig, 2), Sender::new(rig, 3));
        let (a, b, c) = race3((a, word), (b, word), (c, word));
        receiver.drain();
        audit(&[&a, &b, &c], &[&receiver]);
    });
}

#[test]
fn a_receiver_follows_a_stream_over_a_lease_and_a_link() {
    explore(shape(8, 4), |rig| {
        let (sender, receiver) = warm(rig, 0);
        let (sender, mut receiver) =
            race2((sender, |sender| (0..4).for_each(|_| word(sender))), (receiver, two));
        receiver.drain();
        audit(&[&sender], &[&receiver]);
    });
}

#[test]
fn two_receivers_share_messages_across_a_link() {
    explore(shape(8, 4), |rig| {
        let (mut sender, a) = warm(rig, 1);
        sender.batch(2).unwrap();
        let (sender, mut a, b) =
            race3((sender, word), (a, |a| a.batch(3)), (Receiver::new(rig), two));
        a.drain();
        audit(&[&sender], &[&a, &b]);
    });
}

#[test]
fn a_message_whose_send_has_returned_is_never_missed() {
    for before in 0..4 {
        explore(shape(8, 4), move |rig| {
            let (other, receiver) = warm(rig, before);
            let send_then_receive = |(sender, receiver): &mut (Sender, Receiver)| {
                word(sender);
                assert!(receiver.one(), "a stalled sender hides a later message");
            };
            let (other, (sender, mut receiver)) =
                race2((other, word), ((Sender::new(rig, 2), receiver), send_then_receive));
            receiver.drain();
            audit(&[&other, &sender], &[&receiver]);
        });
    }
}

#[test]
fn a_sender_whose_slots_were_closed_does_not_find_them_in_its_way() {
    explore(shape(2, 8), |rig| {
        let (sender, receiver) = warm(rig, 0);
        let (sender, mut receiver) =
            race2((sender, |sender| sender.batch(2).unwrap()), (receiver, two));
        receiver.drain();
        audit(&[&sender], &[&receiver]);
    });
}

#[test]
fn one_of_two_senders_gets_the_last_of_the_quota() {
    for before in 0..4 {
        explore(shape(before + 1, 4), move |rig| {
            let (mut a, mut receiver) = warm(rig, 0);
            (0..before).for_each(|_| word(&mut a));
            let attempt =
                |sender: &mut Sender| assert!(matches!(sender.word(), Ok(()) | Err(Error::Full)));
            let (a, b) = race2((a, attempt), (Sender::new(rig, 2), attempt));
            receiver.drain();
            assert_eq!(receiver.log.len(), before + 1);
            audit(&[&a, &b], &[&receiver]);
        });
    }
}

/// The send claims a slot, takes a lease, uses one, or links a segment.
#[test]
fn a_send_that_races_the_end_is_refused_or_precedes_it() {
    for before in 0..4 {
        explore(shape(8, 4), move |rig| {
            let (sender, receiver) = warm(rig, before);
            let send = |sender: &mut Sender| {
                assert!(matches!(sender.word(), Ok(()) | Err(Error::Stopped)))
            };
            let (sender, (_, receiver)) = race2(
                (sender, send),
                ((rig.region.clone(), receiver), |(region, receiver)| {
                    region.shut_down();
                    while receiver
                        .try_one()
                        .map(|message| message.expect("neither a message nor the end"))
                        .is_ok()
                    {}
                    assert_eq!(region.counters(ENCLAVE).unwrap().queue_depth, 0);
                }),
            );
            audit(&[&sender], &[&receiver]);
        });
    }
}
