//! Initializing the token, setting its PINs and logging in.

use fastsgx_keystore_protocol::{LoginId, OwnerSecret, Refusal, Role};
use fastsgx_trusted::Worker;

use crate::lock::lock;
use crate::logins::{Login, Pin};
use crate::random::random;
use crate::state::{Caller, Service};
use crate::table::{Contents, Objects, Token};

impl Service {
    fn check_pin(&self, caller: &Caller, role: Role, tried: &[u8]) -> Result<(), Refusal> {
        let token = self.token()?;
        let right = match role {
            Role::User => token.user_pin.ok_or(Refusal::NoUserPin)?,
            Role::Officer => token.officer_pin,
        };
        lock(&self.logins).check(role, caller.process.uid, &right, tried)
    }

    pub(crate) fn log_in(
        &self,
        caller: &Caller,
        role: Role,
        pin: &[u8],
    ) -> Result<LoginId, Refusal> {
        // The store is locked, so that no login with an old PIN outlasts a change of the PIN.
        let _store = lock(&self.store);
        self.check_pin(caller, role, pin)?;
        lock(&self.logins).begin(Login { role, client: caller.client })
    }

    /// The first call needs the owner's secret, and sets the officer's PIN. A later one needs that PIN,
    /// and destroys every object.
    pub(crate) fn init_token(
        &self,
        worker: &Worker,
        caller: &Caller,
        pin: &[u8],
        label: [u8; 32],
        owner: Option<OwnerSecret>,
    ) -> Result<(), Refusal> {
        let (officer_pin, mut store) = (Pin::new(pin)?, lock(&self.store));
        let former = lock(&self.table).stored.clone();
        match former.token {
            Some(_) => self.check_pin(caller, Role::Officer, pin)?,
            None => self.check_owner(owner)?,
        }
        let token = Token {
            revision: former.token.as_ref().map_or(0, |former| former.revision + 1),
            id: random()?,
            former_id: former.token.map(|former| former.id),
            label,
            officer_pin,
            user_pin: None,
        };
        store.save_token(worker, &token, &former.objects)?;
        lock(&self.logins).end(|_| true);
        lock(&self.table).replace(Contents { token: Some(token), objects: Objects::new() });
        Ok(())
    }

    /// With `old`, a role changes its own PIN. Without, the officer sets the user's, which ends the user's logins.
    pub(crate) fn set_pin(
        &self,
        worker: &Worker,
        caller: &Caller,
        old: Option<&[u8]>,
        new: &[u8],
    ) -> Result<(), Refusal> {
        let (new, mut store) = (Pin::new(new)?, lock(&self.store));
        let (role, mut token) = (self.role(caller)?.unwrap_or(Role::User), self.token()?);
        match old {
            Some(old) => self.check_pin(caller, role, old)?,
            None if role == Role::Officer => {}
            None => return Err(Refusal::NotLoggedIn),
        }
        match (role, old) {
            (Role::Officer, Some(_)) => token.officer_pin = new,
            _ => token.user_pin = Some(new),
        }
        token.revision += 1;
        store.save_token(worker, &token, &Objects::new())?;
        lock(&self.table).stored.token = Some(token);
        lock(&self.logins).end(|login| old.is_none() && login.role == Role::User);
        Ok(())
    }
}
