//! The steps of a handshake.
//!
//! ```text
//! initiator                                  responder
//!   Hello     e, the initiator's target  ->
//!                                        <-  Welcome  e, ee; Evidence over the handshake's hash
//!   Evidence  over the same hash         ->
//!                                        <-  Accept   the secret for a reset
//! ```
//!
//! Noise NN agrees on keys with nobody in particular. A report over its hash then shows which
//! enclave holds them: a relay that runs a handshake with each side has two hashes, and can make a
//! report over neither. A reset runs the same steps as NNpsk0 with the last `Accept`'s secret, and with
//! the last hash in its prologue. So only the same two instances can take part: a responder could
//! hand out a secret that it has from another channel, but it cannot choose the hash.

use alloc::vec::Vec;

use noise_protocol::U8Array;
use zeroize::Zeroize;

use super::attest::{appraise, evidence, Role, Target};
use super::noise::{self, Key, Noise};
use super::record::{Direction, Keys};
use super::session::{LastHandshake, Phase, Session};
use super::wire::{self, Kind, HEADER, TAG, VERSION};
use crate::secret::Secret;
use crate::{Fault, Identity, Objection};

/// The second Noise message: a public key, and the tag of an empty payload.
const SECOND_MESSAGE: usize = 32 + TAG;

/// An upper bound on the first Noise message. `noise-protocol` allocates as many bytes as it is given.
const MAX_HELLO: usize = 256;

impl Session {
    /// Starts a Noise handshake in `role`. Its prologue says which role its initiator had in the first
    /// handshake.
    fn start_noise(&self, role: Role) -> Result<Secret<Noise>, Fault> {
        let first = if role == Role::Initiator { self.first_role } else { self.first_role.other() };
        let label: &[u8] = match first {
            Role::Initiator => b"FastSGX channel 1 >",
            Role::Responder => b"FastSGX channel 1 <",
        };
        let last = self.last_handshake.as_deref();
        let prologue = [label, &self.context, last.map_or(&[], |last| &last.hash)].concat();
        let (ephemeral, psk) = (Key::random(&*self.platform)?, last.map(|last| &last.secret));
        Ok(Secret::new(noise::start(role == Role::Initiator, &prologue, ephemeral, psk)))
    }

    /// Installs the keys of a completed Noise handshake, and returns its hash.
    fn split(&mut self, noise: &Noise) -> [u8; 32] {
        let (out, back) = noise.get_ciphers();
        let [out, back] = [out, back].map(|cipher| Direction::new(&cipher.extract().0, 0));
        let (sending, receiving) = if noise.get_is_initiator() { (out, back) } else { (back, out) };
        self.keys = Some(Keys { sending, receiving });
        U8Array::from_slice(noise.get_hash())
    }

    fn check_evidence(
        &self,
        evidence: &[u8],
        role: Role,
        hash: &[u8; 32],
    ) -> Result<(Identity, Target), Fault> {
        match appraise(&*self.platform, &self.policy, evidence, role, hash) {
            Ok((peer, _)) if self.peer.is_some_and(|known| known != peer) => {
                Err(Objection::UnknownEnclave)
            }
            verdict => verdict,
        }
        .map_err(Fault::PeerNotAccepted)
    }

    fn seal_own(&mut self, kind: Kind, bytes: &[u8]) -> Result<Vec<u8>, Fault> {
        self.keys.as_mut().ok_or(Fault::Unfinished)?.sending.seal_new(kind, [&[], bytes])
    }

    pub(super) fn send_hello(&mut self) -> Result<(), Fault> {
        let (mut noise, target) =
            (self.start_noise(Role::Initiator)?, Target::own(&*self.platform)?);
        let hello = noise.write_message_vec(target.bytes()).map_err(|_| Fault::Unavailable)?;
        let kind = if self.last_handshake.is_some() { Kind::HelloAgain } else { Kind::Hello };
        self.outgoing = Some(kind.frame(VERSION, &hello));
        self.phase = Phase::AwaitsWelcome(noise);
        Ok(())
    }

    pub(super) fn take_hello(&mut self, frame: &[u8]) -> Result<(), Fault> {
        let first =
            Some(body(frame)?).filter(|first| first.len() <= MAX_HELLO).ok_or(Fault::Forged)?;
        let mut noise = self.start_noise(Role::Responder)?;
        let target = Target::read(noise.read_message_vec(first).map_err(|_| Fault::Forged)?)?;
        let second = noise.write_message_vec(&[]).map_err(|_| Fault::Forged)?;
        let hash = noise.get_hash().try_into().map_err(|_| Fault::Unavailable)?;
        let evidence = evidence(&*self.platform, &target, Role::Responder, hash)?;
        self.phase = Phase::AwaitsEvidence(self.split(&noise));
        let evidence = self.seal_own(Kind::Evidence, &evidence)?;
        self.outgoing = Some(Kind::Welcome.frame(VERSION, &[second, evidence].concat()));
        Ok(())
    }

    pub(super) fn take_welcome(&mut self, frame: &mut [u8]) -> Result<(), Fault> {
        let Phase::AwaitsWelcome(noise) = &mut self.phase else { return Err(Fault::OutOfSequence) };
        // The peer has discarded the keys from before a reset.
        self.keys = None;
        let (second, _) = wire::split::<SECOND_MESSAGE>(body(frame)?)?;
        noise.read_message_vec(&second).map_err(|_| Fault::Forged)?;
        let noise = Secret::new(Noise::clone(noise));
        let hash = self.split(&noise);

        let record = &mut frame[HEADER + SECOND_MESSAGE..];
        self.open_own(Kind::Evidence, record)?;
        let (peer, target) =
            self.check_evidence(wire::plaintext(record), Role::Responder, &hash)?;
        let evidence = evidence(&*self.platform, &target, Role::Initiator, &hash)?;
        self.outgoing = Some(self.seal_own(Kind::Evidence, &evidence)?);
        self.phase = Phase::AwaitsAccept(peer, hash);
        Ok(())
    }

    pub(super) fn take_evidence(&mut self, hash: &[u8; 32], frame: &mut [u8]) -> Result<(), Fault> {
        self.open_own(Kind::Evidence, frame)?;
        let (peer, _) = self.check_evidence(wire::plaintext(frame), Role::Initiator, hash)?;
        let secret = Key::random(&*self.platform)?;
        self.outgoing = Some(self.seal_own(Kind::Accept, secret.bytes())?);
        self.establish(peer, LastHandshake { hash: *hash, secret });
        Ok(())
    }

    pub(super) fn take_accept(
        &mut self,
        peer: Identity,
        hash: [u8; 32],
        frame: &mut [u8],
    ) -> Result<(), Fault> {
        self.open_own(Kind::Accept, frame)?;
        let secret = Key::read(wire::plaintext(frame));
        frame.zeroize();
        secret.map(|secret| self.establish(peer, LastHandshake { hash, secret }))
    }

    fn establish(&mut self, peer: Identity, handshake: LastHandshake) {
        (self.phase, self.peer) = (Phase::Open, Some(peer));
        self.last_handshake = Some(Secret::new(handshake));
    }
}

/// Checks the version of a `Hello` or a `Welcome`, and returns the bytes after its header.
fn body(frame: &[u8]) -> Result<&[u8], Fault> {
    (wire::parse(frame)?.1 == VERSION).then(|| &frame[HEADER..]).ok_or(Fault::OtherVersion)
}
