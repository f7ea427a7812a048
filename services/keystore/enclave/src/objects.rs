//! Making, changing and removing objects, and who may do that.

use std::sync::Arc;

use fastsgx_keystore_crypto::PrivateKey;
use fastsgx_keystore_protocol::attribute::*;
use fastsgx_keystore_protocol::{Handle, Refusal, Role, Source};
use fastsgx_trusted::Worker;

use crate::lock::lock;
use crate::random::random;
use crate::schema;
use crate::state::{Caller, Service};
use crate::store::{new_name, Store, OBJECT_FILE};
use crate::table::{Object, Objects, Place, Viewer, MAX_STORED};
use crate::templates::{self, Origin};

pub(crate) type New = (Attributes, Option<Arc<PrivateKey>>);

/// Only the user has private objects. Unlike PKCS#11, this token wants a login for any change to its
/// store, so that no other process can plant a key or a certificate.
fn check_writer(caller: &Caller, viewer: &Viewer, object: &Attributes) -> Result<(), Refusal> {
    match viewer.role {
        _ if object.is(TOKEN) && caller.context.is_read_only => Err(Refusal::ReadOnlySession),
        None if object.is(TOKEN) => Err(Refusal::NotLoggedIn),
        None | Some(Role::Officer) if object.is(PRIVATE) => Err(Refusal::NotLoggedIn),
        _ => Ok(()),
    }
}

fn check_trust(viewer: &Viewer, object: &Attributes) -> Result<(), Refusal> {
    let is_allowed = viewer.role == Some(Role::Officer) || !object.is(TRUSTED);
    is_allowed.then_some(()).ok_or(Refusal::ReadOnly(TRUSTED))
}

impl Service {
    /// Adds all of the objects or none, and returns their handles in the same order.
    pub(crate) fn add(
        &self,
        worker: &Worker,
        caller: &Caller,
        objects: Vec<New>,
    ) -> Result<Vec<Handle>, Refusal> {
        // The role is read under the lock, since the token may have been initialized again.
        let (store, viewer) = (lock(&self.store), self.viewer(caller)?);
        let (file, mut handles) = (new_name(OBJECT_FILE)?, Vec::new());
        let (mut stored, mut in_session) = (Objects::new(), Objects::new());
        for (attributes, key) in objects {
            check_writer(caller, &viewer, &attributes)?;
            check_trust(&viewer, &attributes)?;
            let (place, list) = match attributes.is(TOKEN) {
                true => (Place::File(file.clone()), &mut stored),
                false => (Place::Session(caller.context.session, viewer.secret), &mut in_session),
            };
            let (handle, object) =
                (u64::from_le_bytes(random()?) >> 1 | 1, Object { attributes, key, place });
            handles.push(viewer.alias(handle, &object));
            list.insert(handle, Arc::new(object));
        }

        if !in_session.is_empty() {
            lock(&self.table).check_session_room(caller.client)?;
        }
        if !stored.is_empty() {
            if lock(&self.table).stored.objects.len() + stored.len() > MAX_STORED {
                return Err(Refusal::Full);
            }
            store.save_objects(worker, &self.token()?, &file, &stored)?;
        }
        let mut table = lock(&self.table);
        table.stored.objects.extend(stored);
        for (handle, object) in in_session {
            table.put_in_session(caller.client, handle, Some(object));
        }
        Ok(handles)
    }

    /// Returns the private key's handle first.
    pub(crate) fn add_key(
        &self,
        worker: &Worker,
        caller: &Caller,
        source: Source<'_>,
        (private, public): (Attributes, Option<Attributes>),
    ) -> Result<Vec<Handle>, Refusal> {
        // Generating a key takes long, so a caller that cannot have it is refused first.
        let flags = private.clone().or(schema::defaults(PRIVATE_KEY));
        templates::check_protection(PRIVATE_KEY, &flags)?;
        check_writer(caller, &self.viewer(caller)?, &flags)?;

        let key = Arc::new(PrivateKey::new(source)?);
        let origin = match source {
            Source::Pkcs8(_) => Origin::Imported,
            _ => Origin::Generated(key.public().attributes().key_type()?),
        };
        let describe = |class, template| templates::key(class, template, key.public(), origin);
        let mut objects = vec![(describe(PRIVATE_KEY, private)?, Some(Arc::clone(&key)))];
        if let Some(public) = public {
            objects.push((describe(PUBLIC_KEY, public)?, None));
        }
        self.add(worker, caller, objects)
    }

    pub(crate) fn copy(
        &self,
        worker: &Worker,
        caller: &Caller,
        alias: Handle,
        template: &Attributes,
    ) -> Result<Vec<Handle>, Refusal> {
        let viewer = self.viewer(caller)?;
        let (_, original) = lock(&self.table).get(&viewer, alias)?;
        let attributes = templates::changed(&original.attributes, template, true)?;
        // The copy could be used or read with no PIN.
        if original.attributes.is(PRIVATE) && !attributes.is(PRIVATE) {
            return Err(Refusal::Inconsistent(PRIVATE));
        }
        self.add(worker, caller, vec![(attributes, original.key.clone())])
    }

    pub(crate) fn set_attributes(
        &self,
        worker: &Worker,
        caller: &Caller,
        alias: Handle,
        template: &Attributes,
    ) -> Result<(), Refusal> {
        self.replace(worker, caller, alias, |viewer, old| {
            let attributes = templates::changed(&old.attributes, template, false)?;
            check_trust(viewer, &old.attributes).and(check_trust(viewer, &attributes))?;
            if old.file().is_none() {
                lock(&self.table).check_session_room(caller.client)?;
            }
            Ok(Some(Object { attributes, ..old.clone() }))
        })
    }

    pub(crate) fn destroy(
        &self,
        worker: &Worker,
        caller: &Caller,
        alias: Handle,
    ) -> Result<(), Refusal> {
        self.replace(worker, caller, alias, |_, old| {
            old.attributes.is(DESTROYABLE).then_some(None).ok_or(Refusal::NotPermitted)
        })
    }

    /// Puts what `change` returns in an object's place, or removes the object.
    fn replace(
        &self,
        worker: &Worker,
        caller: &Caller,
        alias: Handle,
        change: impl FnOnce(&Viewer, &Object) -> Result<Option<Object>, Refusal>,
    ) -> Result<(), Refusal> {
        let (store, viewer) = (lock(&self.store), self.viewer(caller)?);
        let (handle, old) = lock(&self.table).get(&viewer, alias)?;
        check_writer(caller, &viewer, &old.attributes)?;
        let new = change(&viewer, &old)?.map(Arc::new);
        match old.file() {
            Some(file) => self.replace_stored(worker, &store, file, handle, new)?,
            None => lock(&self.table).put_in_session(caller.client, handle, new),
        }
        Ok(())
    }

    fn replace_stored(
        &self,
        worker: &Worker,
        store: &Store,
        file: &str,
        handle: Handle,
        new: Option<Arc<Object>>,
    ) -> Result<(), Refusal> {
        let apply = |objects: &mut Objects| match &new {
            Some(new) => objects.insert(handle, Arc::clone(new)),
            None => objects.remove(&handle),
        };
        let mut in_file = lock(&self.table).stored.objects.clone();
        in_file.retain(|_, object| object.file() == Some(file));
        apply(&mut in_file);
        store.save_objects(worker, &self.token()?, file, &in_file)?;
        apply(&mut lock(&self.table).stored.objects);
        Ok(())
    }
}
