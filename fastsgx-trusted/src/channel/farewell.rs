//! How a session ends, and how its peer learns why.

use alloc::vec::Vec;

use super::session::{Phase, Session};
use super::wire::{self, Kind};
use crate::Fault;

/// Whether a reset can mend a session that was open until this fault.
fn is_curable(fault: Fault) -> bool {
    matches!(fault, Fault::Forged | Fault::OutOfSequence | Fault::RejectedByPeer | Fault::Unsent)
}

impl Session {
    /// Tells the peer to report `fault`: in a record if there are keys, and in a rebuff if not.
    fn say_farewell(&mut self, fault: Fault, unread: u64) {
        let sealed = self.keys.as_mut().and_then(|keys| {
            let received = (keys.receiving.number() - unread).to_le_bytes();
            keys.sending.seal_new(Kind::Farewell, [&[fault.code()], &received]).ok()
        });
        self.outgoing = Some(sealed.unwrap_or_else(|| wire::rebuff(fault)));
    }

    /// Closes, and does not count the last `unread` records as received.
    pub(super) fn close_leaving(&mut self, unread: u64) {
        match (&self.phase, &self.keys) {
            (Phase::Open, Some(keys)) => {
                self.phase = Phase::Closing(keys.sending.number());
                self.say_farewell(Fault::Closed, unread);
            }
            (Phase::Closing(_), _) => {}
            (Phase::Ended(Fault::Closed), _) if self.is_undelivered => {
                _ = self.end(Fault::Undelivered)
            }
            _ => self.abandon(),
        }
    }

    /// Whether it has said all that it will.
    pub(super) fn is_leaving(&self) -> bool {
        matches!(self.phase, Phase::Closing(_) | Phase::Ended(_))
    }

    /// Ends the session and wipes its keys, without a word to the peer.
    pub(super) fn end(&mut self, fault: Fault) -> Fault {
        if !(self.is_open() && is_curable(fault)) {
            self.last_handshake = None;
        }
        (self.phase, self.keys) = (Phase::Ended(fault), None);
        fault
    }

    /// Ends the session and tells the peer, unless it has ended. Gives the fault that it ended with.
    #[cold]
    pub(super) fn fail(&mut self, fault: Fault) -> Fault {
        if let Err(earlier) = self.check() {
            return earlier;
        }
        let told = match fault {
            Fault::PeerNotAccepted(objection) => Fault::RefusedByPeer(objection),
            Fault::OtherVersion if self.keys.is_none() => fault,
            Fault::Unwanted => fault,
            _ => Fault::RejectedByPeer,
        };
        self.say_farewell(told, 0);
        self.end(fault)
    }

    /// Ends the session for good. The peer is told that it was dropped, unless it knows better.
    pub(super) fn abandon(&mut self) {
        match self.phase {
            Phase::AwaitsHello | Phase::Closing(_) | Phase::Ended(_) => {}
            // The peer will have left the old keys, and the new ones are not known here yet.
            Phase::AwaitsWelcome(_) if self.peer.is_some() => self.outgoing = Some(Vec::new()),
            _ => self.say_farewell(Fault::Dropped, 0),
        }
        self.end(self.check().err().unwrap_or(Fault::Undelivered));
    }

    /// Opens the next record, and gives its kind. A farewell ends the session.
    pub(super) fn open_record(
        &mut self,
        associated: &[u8],
        frame: &mut [u8],
    ) -> Result<Kind, Fault> {
        let keys = self.keys.as_mut().ok_or(Fault::OutOfSequence)?;
        match keys.receiving.open(associated, frame)? {
            Kind::Farewell => Err(self.take_farewell(read_farewell(frame)?)),
            kind => Ok(kind),
        }
    }

    /// Opens a record of the handshake.
    pub(super) fn open_own(&mut self, kind: Kind, frame: &mut [u8]) -> Result<(), Fault> {
        (self.open_record(&[], frame)? == kind).then_some(()).ok_or(Fault::OutOfSequence)
    }

    fn take_farewell(&mut self, (told, received): (Fault, u64)) -> Fault {
        let fault = match (&self.phase, told) {
            (&Phase::Closing(sent), Fault::Closed) if received < sent => Fault::Undelivered,
            (Phase::Open, Fault::Closed) => {
                self.is_undelivered =
                    self.keys.as_ref().is_some_and(|keys| received < keys.sending.number());
                self.say_farewell(Fault::Closed, 0);
                told
            }
            (Phase::AwaitsWelcome(_), Fault::Closed) => {
                self.is_undelivered = true;
                told
            }
            (Phase::Closing(_), Fault::Closed) | (_, Fault::Dropped | Fault::RefusedByPeer(_)) => {
                told
            }
            (_, Fault::Unwanted) if self.peer.is_some() => told,
            _ => Fault::RejectedByPeer,
        };
        self.end(fault)
    }

    /// Discards a frame from before a reset, unless it says that the peer has gone for good.
    pub(super) fn discard_old(&mut self, associated: &[u8], frame: &mut [u8]) -> Result<(), Fault> {
        let opened = self.keys.as_mut().map(|keys| keys.receiving.open(associated, frame));
        match opened.filter(|&kind| kind == Ok(Kind::Farewell)).map(|_| read_farewell(frame)) {
            Some(Ok(farewell @ (told, _))) if !is_curable(told) => {
                Err(self.take_farewell(farewell))
            }
            _ => Ok(()),
        }
    }
}

/// The fault to report, and the records that the peer has received.
fn read_farewell(frame: &[u8]) -> Result<(Fault, u64), Fault> {
    let ([code], rest) = wire::split(wire::plaintext(frame))?;
    let told = Fault::from_code(code).unwrap_or(Fault::RejectedByPeer);
    Ok((told, u64::from_le_bytes(wire::split(rest)?.0)))
}
