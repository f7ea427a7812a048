//! Reading the store at the start, and refusing one whose files contradict each other.

use std::fmt::Write;

use fastsgx_keystore_protocol::{decode, Secret};
use fastsgx_trusted::seal::SealError;
use fastsgx_trusted::Worker;
use serde::de::DeserializeOwned;

use crate::store::{from_records, Record, Store, OBJECT_FILE, STORAGE, TOKEN_FILE};
use crate::table::{Contents, Objects, Token, MAX_STORED};

const LATER_FORMAT: &str = "it is damaged, or a later release wrote it";

/// One state of a token, and the files that hold it.
struct Revision {
    token: Token,
    files: Vec<String>,
}

fn explain(error: SealError) -> String {
    match error {
        SealError::Io(_) => return error.to_string(),
        SealError::NotSealed | SealError::TooLarge => "it is damaged, or is no file of a key store",
        SealError::LaterFormat | SealError::OtherBinding => LATER_FORMAT,
        SealError::InsecureNative => "a native server wrote it, so an enclave does not trust it; import its key again",
        SealError::NeedsEnclave => "an enclave sealed it; serve it with --enclave",
        SealError::LaterVersion => "it is damaged, or was sealed at a later security version of the enclave or the processor",
        _ => "it is damaged or renamed, or was sealed on another processor or under another signer",
    }
    .into()
}

fn list(worker: &Worker, prefix: &str) -> Result<Vec<String>, String> {
    STORAGE.list(worker, prefix).map_err(|error| format!("it cannot be read: {error}"))
}

fn read<T: DeserializeOwned>(worker: &Worker, name: &str) -> Result<T, String> {
    let bytes = STORAGE.get(worker, name).and_then(|bytes| bytes.ok_or(SealError::NotSealed));
    decode(&Secret::new(bytes.map_err(explain)?)).map_err(|_| LATER_FORMAT.into())
}

fn leave_alone(name: &str, cause: &str) {
    log::warn!("the store's file {name} is left alone and not loaded: {cause}");
}

/// Returns the token's revisions, oldest first.
fn revisions(worker: &Worker, names: &[String]) -> Vec<Revision> {
    let mut revisions = Vec::<Revision>::new();
    for name in names {
        match read(worker, name) {
            Ok(token) => match revisions.iter_mut().find(|known| known.token == token) {
                Some(known) => known.files.push(name.clone()),
                None => revisions.push(Revision { token, files: vec![name.clone()] }),
            },
            Err(cause) => leave_alone(name, &cause),
        }
    }
    revisions.sort_by_key(|revision| revision.token.revision);
    revisions
}

/// Returns whether a crash has come between the first copy of `newest` and the removal of `older`.
fn is_interrupted(newest: &Revision, older: &Revision) -> bool {
    let (new, old) = (&newest.token, &older.token);
    newest.files.len() == 1
        && old.revision < new.revision
        && (old.id == new.id || new.former_id == Some(old.id))
}

/// Serving one of several tokens could hide the keys of another, or keep a PIN that was meant to go.
fn describe_conflict(worker: &Worker, revisions: &[Revision], object_files: &[String]) -> String {
    let owners = object_files.iter().filter_map(|name| read::<[u8; 16]>(worker, name).ok());
    let owners = Vec::from_iter(owners);
    let mut text = String::from(
        "it holds more than one token or set of PINs, as it does after a backup is unpacked over it. \
         Nothing was changed. Choose one of these, and move the files of the others out of the store:",
    );
    for Revision { token, files } in revisions {
        let label = String::from_utf8_lossy(token.label.trim_ascii_end());
        let count = owners.iter().filter(|&&id| id == token.id).count();
        let (revision, files) = (token.revision, files.join(" "));
        let _ = write!(
            text,
            "\n  revision {revision} of {label:?}, with {count} object files: {files}"
        );
    }
    text
}

fn read_objects(
    worker: &Worker,
    name: &str,
    token: &Token,
    room: usize,
) -> Result<Objects, String> {
    let (id, records): ([u8; 16], Vec<Record>) = read(worker, name)?;
    if id != token.id {
        return Err("its token is missing, or has been initialized again".into());
    } else if records.len() > room {
        return Err("the store has all the 2,048 objects that it can hold".into());
    }
    from_records(records, name).map_err(|_| LATER_FORMAT.into())
}

impl Store {
    /// Returns what the store holds, or why it cannot be served. It logs each file that it leaves out.
    pub(crate) fn load(&mut self, worker: &Worker) -> Result<Contents, String> {
        let token_files = list(worker, TOKEN_FILE)?;
        // A failure is logged, and any file that stays is dealt with below.
        let _ = self.settle_incoming(worker, !token_files.is_empty());
        let object_files = list(worker, OBJECT_FILE)?;
        if token_files.is_empty() && object_files.is_empty() {
            log::warn!("the store is empty; root or the server's own user can initialize it");
            return Ok(Contents::default());
        }

        let revisions = revisions(worker, &token_files);
        let (newest, older) = revisions.split_last().ok_or(
            "no token in it opens, so none of its keys can be used; restore it, or name another store",
        )?;
        // A damaged file could be the second copy, which would show that there was no crash.
        let intact: usize = revisions.iter().map(|revision| revision.files.len()).sum();
        if !older.iter().all(|older| intact == token_files.len() && is_interrupted(newest, older)) {
            return Err(describe_conflict(worker, &revisions, &object_files));
        }

        let mut objects = Objects::new();
        for name in &object_files {
            match read_objects(worker, name, &newest.token, MAX_STORED - objects.len()) {
                Ok(more) => objects.extend(more),
                Err(cause) => leave_alone(name, &cause),
            }
        }
        self.current = newest.files.clone();
        self.replaced = older.iter().flat_map(|older| older.files.clone()).collect();
        if !older.is_empty() {
            log::warn!("finishing a change of the token that was interrupted");
        }
        self.finish_token(worker, &newest.token);
        Ok(Contents { token: Some(newest.token.clone()), objects })
    }
}
