//! What the store's files hold, and the order in which a change reaches them.
//!
//! Each file is a value of sealed storage, in `postcard`. A token's holds a [`Token`]. An object's holds
//! the token's id and some [`Record`]s. The file [`INCOMING`] holds names.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastsgx_keystore_crypto::PrivateKey;
use fastsgx_keystore_protocol::{decode, encode, Attributes, Handle, Refusal, Secret, Source};
use fastsgx_trusted::seal::{SealError, Sealer, Storage};
use fastsgx_trusted::Worker;
use serde::{Deserialize, Serialize};

use crate::random::random;
use crate::table::{Contents, Object, Objects, Place, Token};
use crate::templates;

pub(crate) const STORAGE: Storage = Storage::new(Sealer::signer());

/// How the names of the store's files begin.
pub(crate) const TOKEN_FILE: &str = "token-";
pub(crate) const OBJECT_FILE: &str = "object-";
/// While another store's copy is being written, this file lists that copy's object files.
const INCOMING: &str = "incoming";

/// Without its token no key can be used, so that is written twice.
const TOKEN_COPIES: usize = 2;

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    handle: Handle,
    attributes: Attributes,
    /// In PKCS#8.
    key: Option<Secret>,
}

pub(crate) fn to_records(objects: &Objects) -> Vec<Record> {
    let record = |(&handle, object): (&Handle, &Arc<Object>)| Record {
        handle,
        attributes: object.attributes.clone(),
        key: object.key.as_ref().map(|key| Secret::new(key.pkcs8().into())),
    };
    objects.iter().map(record).collect()
}

pub(crate) fn from_records(records: Vec<Record>, file: &str) -> Result<Objects, Refusal> {
    let object = |Record { handle, attributes, key }| {
        let key = key.map(|der| PrivateKey::new(Source::Pkcs8(&der)).map(Arc::new)).transpose()?;
        let attributes = templates::loaded(attributes, key.as_deref().map(PrivateKey::public));
        Ok((handle, Arc::new(Object { attributes, key, place: Place::File(file.into()) })))
    };
    records.into_iter().map(object).collect()
}

/// Returns the objects of each file, by its name.
pub(crate) fn by_file(objects: &Objects) -> BTreeMap<&str, Objects> {
    let mut files = BTreeMap::<_, Objects>::new();
    for (&handle, object) in objects {
        let file = object.file().unwrap_or_default();
        files.entry(file).or_default().insert(handle, Arc::clone(object));
    }
    files
}

pub(crate) fn new_name(prefix: &str) -> Result<String, Refusal> {
    Ok(format!("{prefix}{:016x}", u64::from_le_bytes(random()?)))
}

fn write(worker: &Worker, name: &str, contents: &impl Serialize) -> Result<(), Refusal> {
    STORAGE.put(worker, name, &encode(contents)).map_err(|error| log_failure(name, error))
}

fn remove(worker: &Worker, name: &str) -> Result<(), Refusal> {
    STORAGE.delete(worker, name).map(drop).map_err(|error| log_failure(name, error))
}

/// Logs why a file was not changed, and returns what to tell the client.
fn log_failure(name: &str, error: SealError) -> Refusal {
    log::error!("cannot change the store's file {name}: {error}");
    match error {
        SealError::Io(errno) => Refusal::Storage(errno),
        _ => Refusal::Unavailable,
    }
}

/// The token's intact files. A damaged file is never touched.
#[derive(Default)]
pub(crate) struct Store {
    pub(crate) current: Vec<String>,
    /// Those of earlier revisions.
    pub(crate) replaced: Vec<String>,
}

impl Store {
    /// Saves the token, and removes the files of the `destroyed` objects.
    pub(crate) fn save_token(
        &mut self,
        worker: &Worker,
        token: &Token,
        destroyed: &Objects,
    ) -> Result<(), Refusal> {
        // The first copy commits the change.
        let name = new_name(TOKEN_FILE)?;
        write(worker, &name, token)?;
        self.replaced.append(&mut self.current);
        self.current.push(name);
        // A file that stays is of the old token, and is named at the next start.
        by_file(destroyed).into_keys().for_each(|name| _ = remove(worker, name));
        self.finish_token(worker, token);
        Ok(())
    }

    /// Removes the replaced files, and only then writes the second copy. So an earlier revision beside
    /// two copies was not left by a crash: someone has put it back. A failure is logged.
    pub(crate) fn finish_token(&mut self, worker: &Worker, token: &Token) {
        self.replaced.retain(|name| remove(worker, name).is_err());
        if self.replaced.is_empty() && self.current.len() < TOKEN_COPIES {
            let name = new_name(TOKEN_FILE).ok();
            self.current.extend(name.filter(|name| write(worker, name, token).is_ok()));
        }
    }

    /// Saves all the objects of one file.
    pub(crate) fn save_objects(
        &self,
        worker: &Worker,
        token: &Token,
        file: &str,
        objects: &Objects,
    ) -> Result<(), Refusal> {
        match objects.is_empty() {
            true => remove(worker, file),
            false => write(worker, file, &(token.id, to_records(objects))),
        }
    }

    /// Fills an empty store. After a failure it is empty again, and after a crash the next start empties it.
    pub(crate) fn save_copy(&mut self, worker: &Worker, copy: &Contents) -> Result<(), Refusal> {
        let (token, files) = (copy.token.as_ref().ok_or(Refusal::NoToken)?, by_file(&copy.objects));
        // An earlier failure may have left files, which a new list would forget.
        self.settle_incoming(worker, false)?;
        write(worker, INCOMING, &Vec::from_iter(files.keys()))?;
        let saved = files
            .iter()
            .try_for_each(|(file, objects)| self.save_objects(worker, token, file, objects))
            .and_then(|()| self.save_token(worker, token, &Objects::new()));
        let _ = self.settle_incoming(worker, saved.is_ok());
        saved
    }

    /// Removes the list of a copy's files, if there is one. Unless the copy `is_whole`, it first removes
    /// those files.
    pub(crate) fn settle_incoming(&self, worker: &Worker, is_whole: bool) -> Result<(), Refusal> {
        let list = STORAGE.get(worker, INCOMING).map_err(|error| log_failure(INCOMING, error))?;
        let Some(list) = list else { return Ok(()) };
        let mut files: Vec<String> = if is_whole { Vec::new() } else { decode(&list)? };
        files.push(INCOMING.into());
        files.iter().try_for_each(|name| remove(worker, name))
    }
}
