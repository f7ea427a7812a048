//! No segment or buffer is reused while it is in use. The `watch` module checks every reuse.

use crate::explore::{explore, race2, race3};
use crate::ledger::{audit, inspect, Receiver, Sender};
use crate::rig::{shape, Shape};
use crate::{watch, Error};

/// Passes messages through segments of one slot, so that each retires one and reuses another.
fn recycle((sender, receiver): &mut (Sender, Receiver)) {
    for _ in 0..3 {
        receiver.drain();
        sender.word().unwrap();
    }
}

/// The schedule of the paper's section 3.2. The queue holds A and X. One receiver reads A at the
/// head and stalls; another takes both; a sender adds B, for which A's memory is the first choice.
#[test]
fn the_papers_aba_schedule() {
    explore(shape(8, 2), |rig| {
        let mut sender = Sender::new(rig, 1);
        sender.batch(2).unwrap();
        let (slow, quick) = (Receiver::new(rig), Receiver::new(rig));
        let (slow, (sender, mut quick)) =
            race2((slow, |slow| _ = slow.one()), ((sender, quick), recycle));
        quick.drain();
        audit(&[&sender], &[&slow, &quick]);
        assert!(watch::stop() > 0, "the model reused no segment");
    });
}

#[test]
fn a_stalled_sender_never_writes_to_a_reused_segment() {
    explore(shape(8, 2), |rig| {
        let (slow, others) = (Sender::new(rig, 1), (Sender::new(rig, 2), Receiver::new(rig)));
        let (slow, (sender, mut receiver)) =
            race2((slow, |slow| slow.word().unwrap()), (others, recycle));
        receiver.drain();
        audit(&[&slow, &sender], &[&receiver]);
    });
}

#[test]
fn two_senders_reclaim_from_one_purgatory() {
    explore(shape(8, 2), |rig| {
        let (mut a, mut receiver) = (Sender::new(rig, 1), Receiver::new(rig));
        a.batch(4).unwrap();
        receiver.batch(3);
        let word = |sender: &mut Sender| sender.word().unwrap();
        let (a, b, mut receiver) = race3(
            (a, word),
            (Sender::new(rig, 2), word),
            (receiver, |receiver| _ = receiver.one()),
        );
        receiver.drain();
        audit(&[&a, &b], &[&receiver]);
        assert!(watch::stop() > 0, "the model reused no segment");
    });
}

/// While one sender is about to take the first buffer, another takes the first and the second, and
/// frees only the first.
#[test]
fn a_take_that_was_overtaken_hands_out_no_busy_buffer() {
    explore(Shape { buffers: 3, ..shape(8, 16) }, |rig| {
        let (mut slow, mut receiver) = (Sender::new(rig, 1), Receiver::new(rig));
        (0..3).for_each(|_| slow.bytes().unwrap());
        receiver.drain();
        let (mut slow, (quick, mut receiver)) = race2(
            (slow, |slow| slow.bytes().unwrap()),
            ((Sender::new(rig, 2), receiver), |(quick, receiver)| {
                (0..2).for_each(|_| quick.bytes().unwrap());
                receiver.one();
            }),
        );
        receiver.drain();
        // Every buffer must be free again, and only once.
        (0..3).for_each(|_| slow.bytes().unwrap());
        assert_eq!(slow.bytes(), Err(Error::Full));
        receiver.drain();
        audit(&[&slow, &quick], &[&receiver]);
    });
}

#[test]
fn a_buffer_that_is_taken_again_has_one_owner() {
    explore(Shape { buffers: 1, ..shape(8, 16) }, |rig| {
        let (mut last_user, mut receiver) = (Sender::new(rig, 1), Receiver::new(rig));
        last_user.bytes().unwrap();
        receiver.drain();
        last_user.bytes().unwrap();
        let held = receiver.try_one().unwrap();
        // After an answer, a sender tries its last buffer first.
        receiver.worker.try_send(crate::Eid::HOST, crate::Mid(0), 0).unwrap();
        last_user.worker.try_recv(None, None).unwrap().unwrap();

        let attempt =
            |sender: &mut Sender| assert!(matches!(sender.bytes(), Ok(()) | Err(Error::Full)));
        let (mut a, b, _) = race3(
            (last_user, attempt),
            (Sender::new(rig, 2), attempt),
            (held, |held| _ = held.take().as_ref().map(inspect)),
        );
        receiver.drain();
        a.bytes().unwrap();
        assert_eq!(a.bytes(), Err(Error::Full));
        receiver.drain();
        audit(&[&a, &b], &[&receiver]);
    });
}
