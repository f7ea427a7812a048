//! The token, the objects and the clients, and who can see which object.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastsgx_keystore_crypto::PrivateKey;
use fastsgx_keystore_protocol::attribute::{
    CLASS, EXTRACTABLE, PRIVATE, SECRET_KEY, SENSITIVE, VALUE,
};
use fastsgx_keystore_protocol::host::Process;
use fastsgx_keystore_protocol::{Attributes, Handle, Refusal, Role};
use fastsgx_trusted::Eid;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::logins::Pin;

pub(crate) const MAX_STORED: usize = 2048;
/// The memory that the session objects of one client, and those of all, can take.
const SESSION_BYTES: usize = 8 << 20;
const ALL_SESSION_BYTES: usize = 32 << 20;
/// What a private key counts for.
const KEY_BYTES: usize = 8 << 10;

/// A token's file holds this.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Token {
    /// Counts its changes.
    pub(crate) revision: u64,
    /// Random. Each object's file names it, so that another token's PIN opens none.
    pub(crate) id: [u8; 16],
    /// The id of the token that it replaced, whose files a crash may have left.
    pub(crate) former_id: Option<[u8; 16]>,
    pub(crate) label: [u8; 32],
    pub(crate) officer_pin: Pin,
    pub(crate) user_pin: Option<Pin>,
}

#[derive(Clone)]
pub(crate) struct Object {
    pub(crate) attributes: Attributes,
    pub(crate) key: Option<Arc<PrivateKey>>,
    pub(crate) place: Place,
}

#[derive(Clone)]
pub(crate) enum Place {
    /// The two halves of a key pair share their file.
    File(String),
    /// With the secret of the process that has the session.
    Session(u64, [u8; 16]),
}

pub(crate) type Objects = BTreeMap<Handle, Arc<Object>>;

/// What a store holds.
#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub(crate) token: Option<Token>,
    pub(crate) objects: Objects,
}

/// What decides which objects a caller sees, and under which handles.
pub(crate) struct Viewer {
    pub(crate) client: Eid,
    pub(crate) secret: [u8; 16],
    pub(crate) role: Option<Role>,
    pub(crate) logouts: u32,
}

struct Client {
    process: Process,
    objects: Objects,
    /// The memory that its objects count for.
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct Table {
    pub(crate) stored: Contents,
    clients: BTreeMap<u32, Client>,
}

impl Object {
    pub(crate) fn file(&self) -> Option<&str> {
        match &self.place {
            Place::File(name) => Some(name),
            Place::Session(..) => None,
        }
    }

    /// Returns an attribute, unless it is the value of a secret key that may not be read.
    pub(crate) fn readable(&self, kind: u64) -> Option<&[u8]> {
        let all = &self.attributes;
        let is_secret = kind == VALUE && all.number(CLASS) == Some(SECRET_KEY);
        all.get(kind).filter(|_| !is_secret || all.is(EXTRACTABLE) && !all.is(SENSITIVE))
    }

    fn bytes(&self) -> usize {
        size_of_attributes(&self.attributes) + self.key.as_ref().map_or(0, |_| KEY_BYTES)
    }
}

/// Each attribute counts for 64 bytes beyond its own.
pub(crate) fn size_of_attributes(attributes: &Attributes) -> usize {
    attributes.0.values().map(|bytes| 64 + bytes.len()).sum()
}

impl Viewer {
    pub(crate) fn is_user(&self) -> bool {
        self.role == Some(Role::User)
    }

    fn owns(&self, object: &Object) -> bool {
        matches!(&object.place, Place::Session(_, secret) if secret.ct_eq(&self.secret).into())
    }

    fn sees(&self, object: &Object) -> bool {
        (object.file().is_some() || self.owns(object))
            && (self.is_user() || !object.attributes.is(PRIVATE))
    }

    /// Returns the handle that this caller has for an object. PKCS#11 wants those of private objects to
    /// become invalid at each logout.
    pub(crate) fn alias(&self, handle: Handle, object: &Object) -> Handle {
        handle ^ if object.attributes.is(PRIVATE) { self.mask() } else { 0 }
    }

    fn mask(&self) -> u64 {
        u64::from(self.logouts) << 1
    }
}

impl Table {
    /// Replaces the token and its objects, and removes all session objects.
    pub(crate) fn replace(&mut self, stored: Contents) {
        self.stored = stored;
        for client in self.clients.values_mut() {
            (client.objects, client.bytes) = Default::default();
        }
    }

    pub(crate) fn attach(&mut self, client: Eid, process: Process) {
        self.clients.insert(client.0, Client { process, objects: Objects::new(), bytes: 0 });
    }

    pub(crate) fn detach(&mut self, client: Eid) {
        self.clients.remove(&client.0);
    }

    pub(crate) fn process(&self, client: Eid) -> Option<Process> {
        self.clients.get(&client.0).map(|client| client.process)
    }

    /// Returns the stored objects, and the session objects of the viewer's client.
    fn collections(&self, viewer: &Viewer) -> impl Iterator<Item = &Objects> {
        let own = self.clients.get(&viewer.client.0).map(|client| &client.objects);
        [&self.stored.objects].into_iter().chain(own)
    }

    /// Returns the object that `alias` names, with its permanent handle, whether or not the viewer sees it.
    pub(crate) fn resolve(&self, viewer: &Viewer, alias: Handle) -> Option<(Handle, Arc<Object>)> {
        [alias, alias ^ viewer.mask()].into_iter().find_map(|handle| {
            let object = self.collections(viewer).find_map(|objects| objects.get(&handle))?;
            (viewer.alias(handle, object) == alias).then(|| (handle, Arc::clone(object)))
        })
    }

    pub(crate) fn get(
        &self,
        viewer: &Viewer,
        alias: Handle,
    ) -> Result<(Handle, Arc<Object>), Refusal> {
        let found = self.resolve(viewer, alias).filter(|(_, object)| viewer.sees(object));
        found.ok_or(Refusal::NoSuchObject)
    }

    pub(crate) fn find(&self, viewer: &Viewer, wanted: &Attributes) -> Vec<Handle> {
        let matches = |object: &Object| {
            wanted.0.iter().all(|(&kind, bytes)| object.readable(kind) == Some(bytes))
        };
        let all = self.collections(viewer).flatten();
        all.filter(|(_, object)| viewer.sees(object) && matches(object))
            .map(|(&handle, object)| viewer.alias(handle, object))
            .collect()
    }

    /// Fails unless the client is there, and has room for more session objects.
    pub(crate) fn check_session_room(&self, client: Eid) -> Result<(), Refusal> {
        let all: usize = self.clients.values().map(|client| client.bytes).sum();
        match self.clients.get(&client.0) {
            Some(own) if own.bytes < SESSION_BYTES && all < ALL_SESSION_BYTES => Ok(()),
            _ => Err(Refusal::Full),
        }
    }

    /// Adds, replaces or removes a session object.
    pub(crate) fn put_in_session(&mut self, client: Eid, handle: Handle, new: Option<Arc<Object>>) {
        let Some(client) = self.clients.get_mut(&client.0) else { return };
        client.bytes -= client.objects.remove(&handle).map_or(0, |old| old.bytes());
        client.bytes += new.as_ref().map_or(0, |new| new.bytes());
        client.objects.extend(new.map(|new| (handle, new)));
    }

    /// Removes some of the viewer's own session objects.
    pub(crate) fn remove_from_sessions(
        &mut self,
        viewer: &Viewer,
        picks: impl Fn(&Object) -> bool,
    ) {
        let Some(client) = self.clients.get_mut(&viewer.client.0) else { return };
        client.objects.retain(|_, object| !(viewer.owns(object) && picks(object)));
        client.bytes = client.objects.values().map(|object| object.bytes()).sum();
    }
}
