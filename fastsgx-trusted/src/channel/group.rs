//! One sender, and many receivers that share a key.
//!
//! SGX attests pairs, so the owner has a channel to each member and sends the key over those. A
//! message is sealed once, and the same frame goes to every member. Its numbers go on across keys,
//! so a member misses none unnoticed.

use alloc::{sync::Arc, vec::Vec};
use core::time::Duration;
use core::{fmt, mem};

use fastsgx_common::internal::Platform;
use zeroize::Zeroize;

use super::deadline::Deadline;
use super::noise::Key;
use super::record::Direction;
use super::wire::{self, Kind, MAX_NUMBER};
use super::Channel;
use crate::{Error, Fault, Identity, Worker};

/// A member that sends this many messages between two of the group's is dropped.
const MAX_IGNORED: usize = 1 << 16;

/// Names a member within its [`Group`]. It is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MemberId(u64);

/// A member that a [`Group`] has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Departure {
    /// Which one.
    pub member: MemberId,
    /// Why: [`Fault::Closed`] if it left, and otherwise the error of its channel.
    pub cause: Error,
}

/// The sending end of a group channel. Each receiver wraps its end of a channel in a [`Member`].
///
/// The key is replaced before the first message after anyone joins or leaves, so a member can read
/// only what was sent while it belonged. Members share that key: **one of them, with the host's
/// help, can forge the owner's messages to the others**.
///
/// ```
/// # use fastsgx_trusted::{channel::{Channel, Group, Policy, Port}, Error, Worker};
/// # fn publish(worker: &mut Worker, policy: &Policy) -> Result<(), Error> {
/// let mut group = Group::new(worker);
/// let first = group.add(Channel::accept(worker, Port(9), policy)?);
/// group.add(Channel::accept(worker, Port(9), policy)?);
/// group.send(worker, b"for both")?;
/// group.remove(worker, first);
/// group.send(worker, b"for the second alone")?;
/// # Ok(()) }
/// ```
pub struct Group {
    members: Vec<(MemberId, Channel)>,
    /// `None` if the members have changed since it was made.
    key: Option<Direction>,
    /// The number of the next message.
    number: u64,
    added: u64,
    patience: Duration,
    departures: Vec<Departure>,
    outgoing: Vec<u8>,
    platform: Arc<dyn Platform>,
}

impl Group {
    /// A group with no members.
    pub fn new(worker: &Worker) -> Self {
        Group {
            members: Vec::new(),
            key: None,
            number: 0,
            added: 0,
            patience: Duration::MAX,
            departures: Vec::new(),
            outgoing: Vec::new(),
            platform: worker.platform(),
        }
    }

    /// How long a send waits for a member whose domain is full, before it drops that member. By
    /// default it waits for ever, so the slowest member sets the pace.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Makes the peer of `channel` a member. Whatever it sends from now on, or has left unread, is discarded.
    pub fn add(&mut self, mut channel: Channel) -> MemberId {
        channel.is_skipping = false;
        self.added += 1;
        self.members.push((MemberId(self.added), channel));
        self.key = None;
        MemberId(self.added)
    }

    /// The members, oldest first. One that has left is listed until the next send.
    pub fn members(&self) -> impl Iterator<Item = (MemberId, &Identity)> {
        self.members.iter().map(|(id, channel)| (*id, channel.peer()))
    }

    /// Sends a message to every member, and gives those that it found to have left or failed.
    ///
    /// # Errors
    ///
    /// [`Error::TooLarge`] if any member's channel is too narrow for it, [`Error::OutOfMemory`] and
    /// [`Fault::Unavailable`]. Nobody has got it then.
    pub fn send(&mut self, worker: &mut Worker, message: &[u8]) -> Result<Vec<Departure>, Error> {
        let limit = self.members.iter().map(|(_, channel)| channel.max_message_len()).min();
        if let Some(limit) = limit.filter(|&limit| message.len() > limit) {
            return Err(Error::too_large(message.len(), limit));
        }
        self.members.iter_mut().try_for_each(|(_, channel)| channel.prepare(worker))?;
        let (patience, number) = (self.patience, self.number);
        self.for_each(|channel| channel.drain(worker, patience));
        let key = loop {
            // A member that fails here may have got the key, so each failure starts another round.
            if let Some(key) = &mut self.key {
                break key;
            }
            let key = Key::random(&*self.platform)?;
            self.key = Some(Direction::new(&key, number));
            let parts = [&number.to_le_bytes()[..], key.bytes()];
            self.for_each(|channel| channel.send_record(worker, Kind::GroupKey, parts, patience));
        };
        key.seal(Kind::GroupMessage, &[], [&[], message], &mut self.outgoing)?;
        self.number += 1;
        let frame = mem::take(&mut self.outgoing);
        self.for_each(|channel| channel.transmit(worker, &frame, patience));
        self.outgoing = frame;
        Ok(mem::take(&mut self.departures))
    }

    /// Drops the members for which `run` fails.
    fn for_each(&mut self, mut run: impl FnMut(&mut Channel) -> Result<(), Error>) {
        self.members.retain_mut(|(member, channel)| {
            let Err(cause) = run(channel) else { return true };
            self.departures.push(Departure { member: *member, cause });
            self.key = None;
            false
        });
    }

    /// Removes a member, which gets [`Fault::Closed`] after its last message, and says whether it
    /// was one. It never waits.
    pub fn remove(&mut self, worker: &mut Worker, member: MemberId) -> bool {
        let Some(place) = self.members.iter().position(|(id, _)| *id == member) else {
            return false;
        };
        let (_, channel) = self.members.remove(place);
        self.key = None;
        self.dismiss(worker, channel);
        true
    }

    /// Removes every member. If the group is dropped instead, they get [`Fault::Dropped`].
    pub fn close(mut self, worker: &mut Worker) {
        for (_, channel) in mem::take(&mut self.members) {
            self.dismiss(worker, channel);
        }
    }

    fn dismiss(&self, worker: &mut Worker, mut channel: Channel) {
        // The number shows the member whether it has had every message.
        let (end, mut frame) = ([&self.number.to_le_bytes()[..], &[]], Vec::new());
        let sealed = channel
            .transport
            .prepare(worker)
            .and_then(|()| channel.session.seal_data(Kind::GroupKey, &[], end, &mut frame));
        if sealed.and_then(|()| channel.post(worker, frame, Duration::ZERO)).is_ok() {
            channel.hang_up(worker);
        }
    }
}

/// A receiving end of a [`Group`].
pub struct Member {
    channel: Channel,
    key: Option<Direction>,
}

impl Member {
    /// Joins the group to which the peer adds its end of `channel`.
    pub fn new(channel: Channel) -> Self {
        Member { channel, key: None }
    }

    /// The enclave that owns the group.
    pub fn owner(&self) -> &Identity {
        self.channel.peer()
    }

    /// Waits for the group's next message.
    ///
    /// # Errors
    ///
    /// Those of [`Channel::recv`]. [`Fault::Closed`] comes only after every message that was sent
    /// while this was a member.
    pub fn recv(&mut self, worker: &mut Worker) -> Result<&[u8], Error> {
        self.recv_timeout(worker, Duration::MAX)
    }

    /// Like [`recv`](Self::recv), but gives [`Error::TimedOut`] after `timeout`.
    pub fn recv_timeout(&mut self, worker: &mut Worker, timeout: Duration) -> Result<&[u8], Error> {
        let outcome = self.open_next(worker, timeout);
        if self.channel.session.check().is_err() {
            self.key = None;
        }
        outcome.map(|()| wire::plaintext(&self.channel.incoming))
    }

    fn open_next(&mut self, worker: &mut Worker, timeout: Duration) -> Result<(), Error> {
        let mut deadline = Deadline::new(timeout);
        loop {
            let step = match self.channel.held {
                Some(Kind::GroupKey) => self.take_key().map(|()| false),
                Some(_) => return Err(Fault::Unexpected.into()),
                None => {
                    let timeout = deadline.next(worker)?;
                    self.channel.fetch(worker, timeout)?;
                    match (wire::parse(&self.channel.incoming), &mut self.key) {
                        (Ok((Kind::GroupMessage, _)), Some(key)) => {
                            key.open(&[], &mut self.channel.incoming).map(|_| true)
                        }
                        _ => self.channel.digest(worker, timeout).map(|_| Ok(false))?,
                    }
                }
            };
            if step.map_err(|fault| self.channel.fail(worker, fault, fault.into()))? {
                return Ok(());
            }
        }
    }

    fn take_key(&mut self) -> Result<(), Fault> {
        let mut read = || {
            let (number, key) = wire::split(self.channel.take_held())?;
            let number = u64::from_le_bytes(number);
            if self.key.take().is_some_and(|old| old.number() != number) || number > MAX_NUMBER {
                return Err(Fault::OutOfSequence);
            }
            if !key.is_empty() {
                self.key = Some(Direction::new(&Key::read(key)?, number));
            }
            Ok(())
        };
        let outcome = read();
        self.channel.incoming.as_mut_slice().zeroize();
        outcome
    }

    /// Leaves the group. The owner learns that at its next send, and replaces the key first.
    pub fn leave(self, worker: &mut Worker) {
        self.channel.hang_up(worker);
    }
}

impl Channel {
    /// Discards what a member has sent, to see whether it has left since.
    fn drain(&mut self, worker: &mut Worker, timeout: Duration) -> Result<(), Error> {
        for _ in 0..MAX_IGNORED {
            self.held = None;
            self.poll(worker, timeout)?;
            if self.held.is_none() {
                return Ok(());
            }
        }
        Err(Fault::Unwanted.into())
    }

    /// Closes without waiting for the peer.
    fn hang_up(self, worker: &mut Worker) {
        let _ = self.close(worker, Duration::ZERO);
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("members", &self.members.len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Member").field(&self.channel).finish()
    }
}
