//! Groups: who gets what, and what a member can open.

use fastsgx_trusted::channel::{Departure, Group, Member, MemberId};

use crate::heap::{measure, refusing_above};
use crate::relay::{Relay, ACCEPTOR, CALLER};
use crate::world::*;

struct Owner {
    group: Group,
    worker: Lent,
}

struct Listener {
    member: Member,
    worker: Lent,
    id: MemberId,
}

impl Owner {
    /// Returns a new world, and an owner in its first enclave.
    fn new(config: Config) -> (World, Self) {
        let world = World::with(config);
        let worker = world.worker(E1);
        (world, Owner { group: Group::new(&worker), worker })
    }

    fn enrol(&mut self, accepted: Channel, End { channel, worker }: End) -> Listener {
        Listener { member: Member::new(channel), worker, id: self.group.add(accepted) }
    }

    fn add(&mut self, mut worker: Lent) -> Listener {
        let (accepted, channel) = link(&mut self.worker, &mut worker);
        self.enrol(accepted, End { channel, worker })
    }

    fn add_through(&mut self, world: &World) -> (Listener, Relay) {
        let mut relay = Relay::on_pipes(world);
        let (accepted, opened) = relay.pair(world);
        (self.enrol(accepted.channel, opened), relay)
    }

    /// Returns the members that were lost, and why.
    fn send(&mut self, message: &[u8]) -> Vec<(MemberId, Error)> {
        let departures = self.group.send(&mut self.worker, message).unwrap();
        departures.into_iter().map(|Departure { member, cause, .. }| (member, cause)).collect()
    }

    fn remove(&mut self, listener: &Listener) -> bool {
        self.group.remove(&mut self.worker, listener.id)
    }
}

impl Listener {
    fn recv(&mut self) -> Result<Vec<u8>, Error> {
        self.member.recv_timeout(&mut self.worker, NOW).map(Vec::from)
    }

    /// Returns the messages that are there, joined, and the error after them.
    fn hear(&mut self) -> (String, Error) {
        let mut heard = String::new();
        loop {
            match self.recv() {
                Ok(message) => heard += std::str::from_utf8(&message).unwrap(),
                Err(error) => return (heard, error),
            }
        }
    }
}

fn heard(text: &str, then: impl Into<Error>) -> (String, Error) {
    (text.into(), then.into())
}

#[test]
fn each_member_gets_what_was_sent_while_it_belonged() {
    let (world, mut owner) = Owner::new(config());
    assert_eq!(owner.send(b"0"), []);
    let [mut first, mut brief] = [E2, E2].map(|eid| owner.add(world.worker(eid)));
    assert!(owner.remove(&brief) && !owner.remove(&brief));
    assert_eq!([owner.send(b"1"), owner.send(b""), owner.send(b"2")].concat(), []);
    let mut second = owner.add(world.worker(E3));
    assert_eq!(owner.send(b"3"), []);
    let native = &Identity::InsecureNative;
    assert_eq!(Vec::from_iter(owner.group.members()), [(first.id, native), (second.id, native)]);
    assert!(owner.remove(&first));
    assert_eq!(owner.send(b"4"), []);
    owner.group.close(&mut owner.worker);
    assert_eq!(brief.hear(), heard("", Fault::Closed));
    assert_eq!(first.hear(), heard("123", Fault::Closed));
    assert_eq!((second.hear(), second.member.owner()), (heard("34", Fault::Closed), native));
}

#[test]
fn members_learn_that_the_group_was_dropped() {
    let (world, mut owner) = Owner::new(config());
    let mut listener = owner.add(world.worker(E2));
    assert_eq!(owner.send(b"1"), []);
    drop(owner);
    assert_eq!(listener.hear(), heard("1", Fault::Dropped));
}

/// A member has only its own channel's keys, so whatever it seals is a frame of that channel.
#[test]
fn a_frame_under_one_members_key_is_worthless_to_another() {
    for direction in [ACCEPTOR, CALLER] {
        let (world, mut owner) = Owner::new(config());
        let (mut victim, mut to_victim) = owner.add_through(&world);
        let mut to_forger = Relay::on_pipes(&world);
        let (accepted, mut forger) = to_forger.pair(&world);
        owner.group.add(accepted.channel);
        assert_eq!(owner.send(b"1"), []);
        forger.send(b"2").unwrap();
        let (genuine, mut forged) = (to_victim.take(ACCEPTOR), to_forger.take(direction));
        forged[..8].copy_from_slice(&genuine[..8]);
        to_victim.give(CALLER, &forged);
        assert_eq!(victim.hear(), heard("", Fault::Forged));
    }
}

#[test]
fn a_joiner_cannot_open_an_earlier_frame() {
    let (world, mut owner) = Owner::new(config());
    let (_first, mut to_first) = owner.add_through(&world);
    owner.send(b"before");
    let (mut joiner, mut to_joiner) = owner.add_through(&world);
    to_joiner.give(CALLER, &to_first.take(ACCEPTOR));
    assert_eq!(joiner.recv(), failed(Fault::Forged));
}

/// The relay withholds the close record of the removal.
#[test]
fn a_removed_member_cannot_open_the_next_frame() {
    let (world, mut owner) = Owner::new(config());
    let [(mut leaver, mut to_leaver), (mut stayer, mut to_stayer)] =
        [0; 2].map(|_| owner.add_through(&world));
    owner.send(b"1");
    assert!(owner.remove(&leaver));
    owner.send(b"2");
    let [_, next] = [0; 2].map(|_| to_stayer.pass(ACCEPTOR));
    assert_eq!(stayer.hear(), heard("12", Error::TimedOut));
    to_leaver.pass(ACCEPTOR);
    to_leaver.give(CALLER, &next);
    assert_eq!(leaver.hear(), heard("1", Fault::Forged));
}

#[test]
fn the_next_send_reports_a_departure_and_reaches_the_others() {
    let departures: [(fn(Listener), Error); 3] = [
        (|mut leaver| leaver.member.leave(&mut leaver.worker), Fault::Closed.into()),
        (drop, Fault::Dropped.into()),
        (|leaver| leaver.worker.crash(), Error::PeerGone(E3)),
    ];
    for (depart, cause) in departures {
        let (world, mut owner) = Owner::new(config());
        let [leaver, mut stayer] = [E3, E2].map(|eid| owner.add(world.worker(eid)));
        assert_eq!(owner.send(b"1"), []);
        let id = leaver.id;
        depart(leaver);
        assert_eq!([owner.send(b"2"), owner.send(b"3")], [vec![(id, cause)], vec![]]);
        assert_eq!(
            (stayer.hear(), owner.group.members().count()),
            (heard("123", Error::TimedOut), 1)
        );
    }
}

#[test]
fn a_message_takes_one_buffer_for_all_members_or_reaches_none() {
    let (world, mut owner) = Owner::new(config());
    let mut listeners = [E2; 8].map(|eid| owner.add(world.worker(eid)));
    let message = payload(0, 100_000);
    let refusal = refusing_above(50_000, || owner.group.send(&mut owner.worker, &message));
    assert_eq!(refusal, Err(Error::OutOfMemory));
    let (departures, usage) = measure(|| owner.send(&message));
    assert!(departures.is_empty() && usage.heap < 2 * message.len(), "{usage:?}");
    assert!(listeners.iter_mut().all(|listener| listener.recv().as_ref() == Ok(&message)));
}

#[test]
fn a_member_that_spoke_before_it_joined_is_still_seen_to_leave() {
    let (world, mut owner) = Owner::new(config());
    let (mut accepted, mut opened) = world.pair();
    opened.stream(b"half read");
    assert_eq!(accepted.peek(), b"half read");
    (0..3).for_each(|_| opened.send(b"let me in").unwrap());
    let Listener { member, mut worker, id } = owner.enrol(accepted.channel, opened);
    member.leave(&mut worker);
    assert_eq!(owner.send(b"1"), [(id, Fault::Closed.into())]);
}

#[test]
fn any_frame_that_is_dropped_changed_or_repeated_is_noticed() {
    type Meddling = fn(Vec<u8>) -> Vec<Vec<u8>>;
    let change: Meddling = |frame| vec![[&frame[..8], &[frame[8] ^ 1], &frame[9..]].concat()];
    let meddlings: [Meddling; 3] = [|_| vec![], change, |frame| vec![frame.clone(), frame]];
    // The frames: "1", "2", "3", and the close.
    for (meddle, index) in meddlings.into_iter().flat_map(|m| (0..3).map(move |index| (m, index))) {
        let (world, mut owner) = Owner::new(config());
        let (mut listener, mut relay) = owner.add_through(&world);
        assert_eq!([owner.send(b"1"), owner.send(b"2")].concat(), []);
        let mut other = owner.add(world.worker(E3));
        assert!(owner.send(b"3").is_empty() && owner.remove(&listener));
        let mut frames = Vec::from_iter((0..4).map(|_| relay.take(ACCEPTOR)));
        let meddled = meddle(frames[index].clone());
        let intact = index + meddled.len() / 2;
        frames.splice(index..=index, meddled);
        frames.iter().for_each(|frame| relay.give(CALLER, frame));
        let expected = ["", "1", "12", "123"][intact];
        let outcome = listener.hear();
        let caught = [Fault::Forged, Fault::OutOfSequence].map(|fault| heard(expected, fault));
        assert!(caught.contains(&outcome), "frame {index}: {outcome:?}");
        assert_eq!(other.hear(), heard("3", Error::TimedOut));
    }
}

#[test]
fn the_owner_learns_that_a_member_has_missed_a_frame() {
    let (world, mut owner) = Owner::new(config());
    let (mut listener, mut relay) = owner.add_through(&world);
    assert_eq!([owner.send(b"1"), owner.send(b"2")].concat(), []);
    relay.take(ACCEPTOR);
    relay.pass(ACCEPTOR);
    assert_eq!(listener.hear(), heard("", Fault::OutOfSequence));
    relay.pass(CALLER);
    assert_eq!(owner.send(b"3"), [(listener.id, Fault::RejectedByPeer.into())]);
}

#[test]
fn a_full_member_sets_the_pace_until_the_timeout() {
    let (world, mut owner) = Owner::new(config().queue_capacity(3));
    let [mut slow, mut quick] = [E2, E3].map(|eid| owner.add(world.worker(eid)));
    assert_eq!([owner.send(b"1"), owner.send(b"2"), owner.send(b"3")].concat(), []);
    assert_eq!(quick.hear(), heard("123", Error::TimedOut));
    let make_room = || assert_eq!(slow.recv(), Ok(b"1".into()));
    assert_eq!(world.asleep(E1, || owner.send(b"4"), make_room), []);

    owner.group = owner.group.patience(NOW);
    assert_eq!(owner.send(b"5"), [(slow.id, Error::TimedOut)]);
    assert_eq!(quick.hear(), heard("45", Error::TimedOut));
    assert_eq!(slow.hear(), heard("234", Error::TimedOut));
    assert_eq!(owner.send(b"6"), []);
    assert_eq!((quick.recv(), slow.recv()), (Ok(b"6".into()), failed(Fault::Dropped)));
}

#[test]
fn a_message_that_is_refused_reaches_nobody_and_costs_no_member() {
    let (world, mut owner) = Owner::new(config());
    let (mut wide, _narrow) = (owner.add(world.worker(E2)), owner.add_through(&world));
    let refusal = owner.group.send(&mut owner.worker, &[0; 489]);
    assert!(matches!(refusal, Err(Error::TooLarge { len: 489, limit: 488, .. })), "{refusal:?}");
    assert_eq!(owner.group.send(&mut wide.worker, b"0"), Err(Error::OtherDomain));
    assert_eq!(owner.send(b"1"), []);
    assert_eq!(wide.hear(), heard("1", Error::TimedOut));
}

#[test]
fn a_full_member_is_removed_without_a_wait_and_still_hears_all() {
    let (world, mut owner) = Owner::new(config().queue_capacity(2));
    let mut slow = owner.add(world.worker(E2));
    assert_eq!([owner.send(b"1"), owner.send(b"2")].concat(), []);
    assert!(world.depth(E2) == 2 && owner.remove(&slow));
    assert_eq!(slow.hear(), heard("12", Error::TimedOut));
    idle(&mut owner.worker);
    assert_eq!(slow.hear(), heard("", Fault::Closed));
}
