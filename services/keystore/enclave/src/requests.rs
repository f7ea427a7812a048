//! Serving each kind of request.

use std::sync::Arc;

use fastsgx_keystore_crypto::PrivateKey;
use fastsgx_keystore_protocol::attribute::{DECRYPT, DERIVE, PRIVATE, SIGN};
use fastsgx_keystore_protocol::{
    Answer, Attributes, Handle, Padding, Refusal, Request, Secret, Signing, TokenInfo, MAX_RANDOM,
};
use fastsgx_trusted::Worker;

use crate::lock::lock;
use crate::random::fill;
use crate::state::{Caller, Service};
use crate::table::{Object, Place, Token};
use crate::templates::{self, Origin};

/// With no padding, signing and decrypting are one and the same.
const RAW_RSA: &[u64] = &[SIGN, DECRYPT];

impl Service {
    pub(crate) fn serve(
        &self,
        worker: &mut Worker,
        caller: &Caller,
        request: Request<'_>,
    ) -> Result<Answer, Refusal> {
        let done = |()| Answer::Done;
        match request {
            Request::Sign(alias, how, data) => {
                let uses = if how == Signing::RawRsa { RAW_RSA } else { &[SIGN] };
                self.usable_key(caller, alias, uses)?.0.sign(how, data).map(Answer::Bytes)
            }
            Request::Decrypt(alias, padding, data) => {
                let uses = if padding == Padding::None { RAW_RSA } else { &[DECRYPT] };
                self.usable_key(caller, alias, uses)?.0.decrypt(&padding, data).map(Answer::Bytes)
            }
            Request::Derive(alias, point, template) => {
                let (key, base) = self.usable_key(caller, alias, &[DERIVE])?;
                let origin = Origin::Derived(&base.attributes);
                let secret = templates::secret_key(template, &key.agree(point)?, origin)?;
                self.add(worker, caller, vec![(secret, None)]).map(Answer::Handles)
            }
            Request::Token => Ok(self.token_info(caller)),
            Request::Random(len) => {
                let mut bytes = Secret::new(vec![0; MAX_RANDOM.min(len.into())]);
                fill(&mut bytes).map(|()| Answer::Bytes(bytes))
            }
            Request::Find(wanted) => {
                let viewer = self.viewer(caller)?;
                Ok(Answer::Handles(lock(&self.table).find(&viewer, &wanted)))
            }
            Request::Attributes(alias) => self.attributes(caller, alias).map(Answer::Attributes),
            Request::Login(role, pin) => self.log_in(caller, role, pin).map(Answer::LoginId),
            Request::Logout => {
                self.end_session_objects(caller, |object| object.attributes.is(PRIVATE));
                lock(&self.logins).end_one(&caller.context.login_id.ok_or(Refusal::NotLoggedIn)?);
                Ok(Answer::Done)
            }
            Request::CloseSession => {
                let closed = caller.context.session;
                let is_in_it =
                    |it: &Object| matches!(it.place, Place::Session(n, _) if n == closed);
                self.end_session_objects(caller, is_in_it);
                Ok(Answer::Done)
            }
            Request::InitToken { officer_pin, label, owner } => {
                self.init_token(worker, caller, officer_pin, label, owner).map(done)
            }
            Request::InitPin(pin) => self.set_pin(worker, caller, None, pin).map(done),
            Request::SetPin { old, new } => self.set_pin(worker, caller, Some(old), new).map(done),
            Request::Create(template) => {
                let object = (templates::object(template)?, None);
                self.add(worker, caller, vec![object]).map(Answer::Handles)
            }
            Request::AddKey { source, private, public } => {
                self.add_key(worker, caller, source, (private, public)).map(Answer::Handles)
            }
            Request::Copy(alias, template) => {
                self.copy(worker, caller, alias, &template).map(Answer::Handles)
            }
            Request::SetAttributes(alias, template) => {
                self.set_attributes(worker, caller, alias, &template).map(done)
            }
            Request::Destroy(alias) => self.destroy(worker, caller, alias).map(done),
            Request::BeginReceive(owner) => self.begin_receive(worker, caller, owner),
            Request::BeginSend(offer) => self.begin_send(worker, caller, offer),
            Request::Send => self.send_part(caller),
            Request::Receive(owner, part) => self.receive_part(worker, caller, owner, part),
        }
    }

    pub(crate) fn token(&self) -> Result<Token, Refusal> {
        lock(&self.table).stored.token.clone().ok_or(Refusal::NoToken)
    }

    pub(crate) fn token_info(&self, caller: &Caller) -> Answer {
        Answer::Token(self.token().ok().map(|token| TokenInfo {
            label: token.label,
            serial: std::array::from_fn(|at| token.id[at]),
            has_user_pin: token.user_pin.is_some(),
            were_wrong: lock(&self.logins).were_wrong(caller.process.uid),
        }))
    }

    /// Returns a private key and its object, if the caller may put it to all of `uses`.
    fn usable_key(
        &self,
        caller: &Caller,
        alias: Handle,
        uses: &[u64],
    ) -> Result<(Arc<PrivateKey>, Arc<Object>), Refusal> {
        let viewer = self.viewer(caller)?;
        let (_, object) = lock(&self.table).get(&viewer, alias).map_err(|missing| {
            if viewer.is_user() {
                missing
            } else {
                Refusal::NotLoggedIn
            }
        })?;
        let key = object.key.clone().filter(|_| uses.iter().all(|&it| object.attributes.is(it)));
        Ok((key.ok_or(Refusal::NotPermitted)?, object))
    }

    fn attributes(&self, caller: &Caller, alias: Handle) -> Result<Attributes, Refusal> {
        let viewer = self.viewer(caller)?;
        let (_, object) = lock(&self.table).get(&viewer, alias)?;
        let mut attributes = object.attributes.clone();
        attributes.0.retain(|&kind, _| object.readable(kind).is_some());
        Ok(attributes)
    }

    fn end_session_objects(&self, caller: &Caller, picks: impl Fn(&Object) -> bool) {
        lock(&self.table).remove_from_sessions(&caller.anonymous(), picks);
    }
}
