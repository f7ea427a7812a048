//! Who may ask what, and what goes to the audit log.

use alloc::vec::Vec;

use fastsgx_keystore_protocol::attribute::{DECRYPT, PRIVATE, SIGN};
use fastsgx_keystore_protocol::host::{Entry, LogRecord};
use fastsgx_keystore_protocol::{
    Answer, Handle, LoginId, Padding, Refusal, Request, Role, Secret, Signing, Source, TokenInfo,
    MAX_RANDOM,
};
use fastsgx_trusted::{Eid, Worker};
use rsa::rand_core::TryRng;

use crate::keys::Key;
use crate::logins::{Login, Pin};
use crate::random::{random, Random};
use crate::state::{Caller, Service};
use crate::table::{Object, Token};

/// The most of a label that the audit log gets.
const LOGGED_LABEL: usize = 256;

/// Returns a request's name in the audit log, and the object that it concerns. Requests that only read
/// are not logged.
fn action(request: &Request<'_>) -> Option<(&'static str, Option<Handle>)> {
    Some(match *request {
        Request::Token
        | Request::Random(_)
        | Request::Logout
        | Request::Find(_)
        | Request::Attributes(_) => return None,
        Request::InitToken { .. } => ("init-token", None),
        Request::InitPin(_) => ("init-pin", None),
        Request::SetPin { .. } => ("set-pin", None),
        Request::Login(Role::User, _) => ("login", None),
        Request::Login(Role::Officer, _) => ("officer-login", None),
        Request::Create(_) => ("create", None),
        Request::AddKey { source: Source::Pkcs8(_), .. } => ("import", None),
        Request::AddKey { .. } => ("generate", None),
        Request::SetAttributes(handle, _) => ("change", Some(handle)),
        Request::Destroy(handle) => ("destroy", Some(handle)),
        Request::Sign(handle, ..) => ("sign", Some(handle)),
        Request::Decrypt(handle, ..) => ("decrypt", Some(handle)),
    })
}

impl Service {
    /// Serves a request. Its audit entry is sent to the host before the answer is returned.
    pub(crate) fn serve(
        &self,
        worker: &mut Worker,
        client: Eid,
        login_id: Option<LoginId>,
        request: Request<'_>,
    ) -> Result<Answer, Refusal> {
        let caller = &Caller { client, login_id };
        let Some((action, named)) = action(&request) else {
            return self.perform(worker, caller, request);
        };
        let with_label = |handle| {
            let label = |object: &Object| {
                object.attributes.label().iter().copied().take(LOGGED_LABEL).collect()
            };
            (
                handle,
                self.table.read(|contents| {
                    contents.objects.get(&handle).map_or_else(Vec::new, |object| label(object))
                }),
            )
        };
        let named = named.map(with_label);
        let answer = self.perform(worker, caller, request);
        let object = match &answer {
            // Its client asks again at once.
            Err(Refusal::Wait(_) | Refusal::StaleLogin) => return answer,
            Ok(Answer::Handles(made)) => made.first().copied().map(with_label),
            _ => named,
        };
        let object = object.as_ref().map(|(handle, label)| (*handle, &label[..]));
        let outcome = answer.as_ref().map(drop).map_err(|refusal| *refusal);
        self.log
            .send(worker, LogRecord::Audit(Entry { client: client.0, action, object, outcome }))?;
        answer
    }

    fn perform(
        &self,
        worker: &mut Worker,
        caller: &Caller,
        request: Request<'_>,
    ) -> Result<Answer, Refusal> {
        let done = |()| Answer::Done;
        match request {
            // With no padding, signing and decrypting are one and the same.
            Request::Sign(handle, scheme, data) => {
                let needs: &[_] =
                    if scheme == Signing::RawRsa { &[SIGN, DECRYPT] } else { &[SIGN] };
                self.use_key(worker, caller, (handle, needs), |key, random| {
                    key.sign(scheme, data, random).map(Secret::new)
                })
            }
            Request::Decrypt(handle, padding, data) => {
                let needs: &[_] =
                    if padding == Padding::None { &[SIGN, DECRYPT] } else { &[DECRYPT] };
                self.use_key(worker, caller, (handle, needs), |key, random| {
                    key.decrypt(padding, data, random)
                })
            }
            Request::Token => Ok(Answer::Token(self.token().ok().map(|token| TokenInfo {
                label: token.label,
                serial: core::array::from_fn(|at| token.id[at]),
                has_user_pin: token.user_pin.is_some(),
            }))),
            Request::Random(len) => {
                let mut bytes = Secret::new(alloc::vec![0; MAX_RANDOM.min(len.into())]);
                Random(worker).try_fill_bytes(&mut bytes).map(|()| Answer::Bytes(bytes))
            }
            Request::Find(wanted) => {
                let sees = self.visibility(worker, caller)?;
                Ok(Answer::Handles(self.table.read(|contents| {
                    let found = contents.objects.iter().filter(|(_, object)| {
                        sees(object) && object.attributes.has_all_of(&wanted)
                    });
                    found.map(|(&handle, _)| handle).collect()
                })))
            }
            Request::Attributes(handle) => {
                let sees = self.visibility(worker, caller)?;
                let object = self.table.read(|contents| {
                    contents.objects.get(&handle).filter(|object| sees(object)).cloned()
                });
                Ok(Answer::Attributes(object.ok_or(Refusal::NoSuchObject)?.attributes.clone()))
            }
            Request::Login(role, pin) => {
                // The store is locked, so that no login with an old PIN outlasts a change of the PIN.
                let _store = self.store.lock(worker);
                self.check_pin(worker, role, pin)?;
                self.logins
                    .lock(worker)
                    .begin(worker, Login { role, client: caller.client })
                    .map(Answer::LoginId)
            }
            Request::Logout => {
                self.logins.lock(worker).end_one(&caller.login_id.ok_or(Refusal::NotLoggedIn)?);
                Ok(Answer::Done)
            }
            Request::InitToken { officer_pin, label } => {
                self.init_token(worker, officer_pin, label).map(done)
            }
            Request::InitPin(pin) => self.set_pin(worker, caller, None, pin).map(done),
            Request::SetPin { old, new } => self.set_pin(worker, caller, Some(old), new).map(done),
            Request::Create(attributes) => {
                self.create(worker, caller, attributes).map(Answer::Handles)
            }
            Request::AddKey { source, private, public } => {
                self.check_user(worker, caller)?;
                self.add_key(worker, caller, source, (private, public)).map(Answer::Handles)
            }
            Request::SetAttributes(handle, new) => {
                self.set_attributes(worker, caller, handle, new).map(done)
            }
            Request::Destroy(handle) => self.destroy(worker, caller, handle).map(done),
        }
    }

    fn use_key(
        &self,
        worker: &mut Worker,
        caller: &Caller,
        (handle, needs): (Handle, &[u64]),
        run: impl FnOnce(&Key, &mut Random<'_>) -> Result<Secret, Refusal>,
    ) -> Result<Answer, Refusal> {
        self.check_user(worker, caller)?;
        self.table.read(|contents| {
            let object = contents.objects.get(&handle).ok_or(Refusal::NoSuchObject)?;
            let key = object
                .key
                .as_ref()
                .filter(|_| needs.iter().all(|&flag| object.attributes.flag(flag) == Some(true)));
            run(key.ok_or(Refusal::NotPermitted)?, &mut Random(worker)).map(Answer::Bytes)
        })
    }

    /// Returns a predicate for the objects that the caller may see.
    fn visibility(
        &self,
        worker: &mut Worker,
        caller: &Caller,
    ) -> Result<impl Fn(&Object) -> bool, Refusal> {
        let is_user = self.role(worker, caller)? == Some(Role::User);
        Ok(move |object: &Object| is_user || object.attributes.flag(PRIVATE) != Some(true))
    }

    fn token(&self) -> Result<Token, Refusal> {
        self.table.read(|contents| contents.token.clone()).ok_or(Refusal::NoToken)
    }

    fn check_pin(&self, worker: &mut Worker, role: Role, tried: &[u8]) -> Result<(), Refusal> {
        let token = self.token()?;
        let right = match role {
            Role::User => token.user_pin.ok_or(Refusal::NoUserPin)?,
            Role::Officer => token.officer_pin,
        };
        self.logins.lock(worker).check(worker, role, &right, tried)
    }

    /// Initializes the token. The first call sets the officer's PIN. A later one needs that PIN, and
    /// destroys every object.
    fn init_token(&self, worker: &mut Worker, pin: &[u8], label: [u8; 32]) -> Result<(), Refusal> {
        let (officer_pin, mut store) = (Pin::new(worker, pin)?, self.store.lock(worker));
        let former_id = self.token().ok().map(|former| former.id);
        if former_id.is_some() {
            self.check_pin(worker, Role::Officer, pin)?;
        }
        let token = Token {
            revision: 0,
            id: random(worker)?,
            former_id,
            label,
            officer_pin,
            user_pin: None,
        };
        self.save_token(worker, &mut store, token)?;
        self.logins.lock(worker).end(|_| true);
        Ok(())
    }

    /// With `old`, a role changes its own PIN. Without, the officer sets the user's, which ends the user's logins.
    fn set_pin(
        &self,
        worker: &mut Worker,
        caller: &Caller,
        old: Option<&[u8]>,
        new: &[u8],
    ) -> Result<(), Refusal> {
        let (new, mut store) = (Pin::new(worker, new)?, self.store.lock(worker));
        let (role, mut token) = (self.role(worker, caller)?.unwrap_or(Role::User), self.token()?);
        match old {
            Some(old) => self.check_pin(worker, role, old)?,
            None if role == Role::Officer => {}
            None => return Err(Refusal::NotLoggedIn),
        }
        match (role, old) {
            (Role::Officer, Some(_)) => token.officer_pin = new,
            _ => token.user_pin = Some(new),
        }
        self.save_token(worker, &mut store, token)?;
        self.logins.lock(worker).end(|login| old.is_none() && login.role == Role::User);
        Ok(())
    }
}
