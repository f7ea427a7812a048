//! What the store's files hold, and how a change reaches them before it reaches the table.
//!
//! Each file is a value of sealed storage, in `postcard`: a [`Token`], or a token's id and some [`Record`]s.

use alloc::{
    format,
    string::{String, ToString},
    sync::Arc,
    vec::Vec,
};

use fastsgx_keystore_protocol::host::{Damage, LogRecord, OBJECT_FILE, TOKEN_FILE};
use fastsgx_keystore_protocol::{decode, encode, Attributes, Handle, Refusal, Secret};
use fastsgx_trusted::seal::{SealError, Sealer, Storage};
use fastsgx_trusted::Worker;
use serde::{Deserialize, Serialize};

use crate::keys::Key;
use crate::random::random;
use crate::state::{Service, Store};
use crate::table::{Contents, Object, Token};

const STORAGE: Storage = Storage::new(Sealer::signer());

pub(crate) const MAX_OBJECTS: usize = 2048;

/// Without its token no key can be used, so that is written twice.
const TOKEN_COPIES: usize = 2;

#[derive(Serialize, Deserialize)]
struct Record {
    handle: Handle,
    attributes: Attributes,
    /// In PKCS#8.
    key: Option<Secret>,
}

impl Token {
    fn is_related_to(&self, other: &Token) -> bool {
        self.id == other.id || self.former_id == Some(other.id) || other.former_id == Some(self.id)
    }
}

pub(crate) fn new_name(worker: &Worker, prefix: &str) -> Result<String, Refusal> {
    Ok(format!("{prefix}{:016x}", u64::from_le_bytes(random(worker)?)))
}

impl Service {
    pub(crate) fn load(
        &self,
        worker: &Worker,
        store: &mut Store,
        name: &str,
    ) -> Result<(), Damage> {
        let bytes = Secret::new(STORAGE.get(worker, name)?.ok_or(Damage::NotAStoreFile)?);
        let mut contents = self.table.read(Contents::clone);
        if name.starts_with(TOKEN_FILE) {
            let token: Token = decode(&bytes).map_err(|_| Damage::LaterFormat)?;
            match &contents.token {
                // A newer token would otherwise get the objects of an older one.
                _ if !contents.objects.is_empty() => return Err(Damage::OtherToken),
                Some(known) if !known.is_related_to(&token) => return Err(Damage::SecondToken),
                _ => store.token_files.push((name.into(), token.revision)),
            }
            contents.token =
                contents.token.into_iter().chain([token]).max_by_key(|token| token.revision);
        } else {
            let (id, records): ([u8; 16], Vec<Record>) =
                decode(&bytes).map_err(|_| Damage::LaterFormat)?;
            if contents.token.as_ref().is_none_or(|token| token.id != id) {
                return Err(Damage::OtherToken);
            } else if contents.objects.len() + records.len() > MAX_OBJECTS {
                return Err(Damage::Full);
            }
            for Record { handle, attributes, key } in records {
                let key = key
                    .map(|der| Key::from_pkcs8(&der).map(Arc::new))
                    .transpose()
                    .map_err(|_| Damage::LaterFormat)?;
                contents
                    .objects
                    .insert(handle, Arc::new(Object { attributes, key, file: name.into() }));
            }
        }
        self.table.replace(contents);
        Ok(())
    }

    fn write(
        &self,
        worker: &mut Worker,
        name: &str,
        contents: &impl Serialize,
    ) -> Result<(), Refusal> {
        let written = STORAGE.put(worker, name, &encode(contents));
        written.map_err(|error| self.log_failure(worker, name, error))
    }

    fn remove(&self, worker: &mut Worker, name: &str) -> Result<(), Refusal> {
        let removed = STORAGE.delete(worker, name);
        removed.map(drop).map_err(|error| self.log_failure(worker, name, error))
    }

    /// Tells the host why a file was not changed, and returns what to tell the client.
    fn log_failure(&self, worker: &mut Worker, name: &str, error: SealError) -> Refusal {
        // The client is refused whether or not the host hears of it.
        let _ = self.log.send(worker, LogRecord::Failure(name, &error.to_string()));
        match error {
            SealError::Io(errno) => Refusal::Storage(errno),
            _ => Refusal::Unavailable,
        }
    }

    /// Saves `token` and makes it current. If its id is new, all objects are removed.
    pub(crate) fn save_token(
        &self,
        worker: &mut Worker,
        store: &mut Store,
        mut token: Token,
    ) -> Result<(), Refusal> {
        let mut contents = self.table.read(Contents::clone);
        token.revision = contents.token.as_ref().map_or(0, |old| old.revision + 1);
        let mut write_copy = |worker: &mut Worker| {
            let name = new_name(worker, TOKEN_FILE)?;
            self.write(worker, &name, &token)
                .map(|()| store.token_files.push((name, token.revision)))
        };
        // The first copy commits the change. The older files stay until there is a second.
        write_copy(worker)?;
        if (1..TOKEN_COPIES).all(|_| write_copy(worker).is_ok()) {
            let mut remove = |name: &str| self.remove(worker, name).is_ok();
            store
                .token_files
                .retain(|(name, revision)| *revision == token.revision || !remove(name));
        }
        if contents.token.is_some_and(|old| old.id != token.id) {
            for object in core::mem::take(&mut contents.objects).into_values() {
                // A file that stays is of the old token, and is named at the next start.
                let _ = self.remove(worker, &object.file);
            }
        }
        self.table.replace(Contents { token: Some(token), ..contents });
        Ok(())
    }

    /// Writes the token again if a copy of it is missing. The host has logged why, should that fail.
    pub(crate) fn repair_token(&self, worker: &mut Worker, store: &mut Store) {
        let Some(token) = self.table.read(|contents| contents.token.clone()) else { return };
        if store.token_files.iter().filter(|(_, revision)| *revision == token.revision).count()
            < TOKEN_COPIES
        {
            let _ = self.save_token(worker, store, token);
        }
    }

    /// Saves the objects of `file`, and makes `contents` current. It must differ from the table only in
    /// those objects.
    pub(crate) fn save_objects(
        &self,
        worker: &mut Worker,
        _: &mut Store,
        contents: Contents,
        file: &str,
    ) -> Result<(), Refusal> {
        debug_assert!(file.starts_with(OBJECT_FILE));
        let record = |(&handle, object): (&Handle, &Arc<Object>)| {
            let key = object.key.as_deref().map(Key::to_pkcs8).transpose()?;
            Ok(Record { handle, attributes: object.attributes.clone(), key })
        };
        let records = contents.objects.iter().filter(|(_, object)| object.file == file);
        let records = records.map(record).collect::<Result<Vec<_>, Refusal>>()?;
        if records.is_empty() {
            self.remove(worker, file)?;
        } else {
            self.write(
                worker,
                file,
                &(contents.token.as_ref().ok_or(Refusal::NoToken)?.id, records),
            )?;
        }
        self.table.replace(contents);
        Ok(())
    }
}
