//! An enclave that keeps a few short notes.

#![no_std]
extern crate alloc;

use alloc::{format, string::String, vec::Vec};

use fastsgx_trusted::service::{Context, Dispatcher};
use fastsgx_trusted::{service, Eid, Error, Worker};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum NoteError {
    TooLong,
    NoRoom,
}

/// The EDL's `trusted` block.
#[service(max_len = 1024)]
pub trait Notes {
    fn add_note(&mut self, context: &mut Context, text: &str) -> Result<u32, NoteError>;
    fn read_note(&self, number: u32) -> Option<String>;
    fn count_notes(&self) -> u32;
}

/// Its `untrusted` block.
#[service]
pub trait Log {
    fn log_line(&self, line: &str);
}

struct Notebook(Vec<String>);

impl Notes for Notebook {
    fn add_note(&mut self, context: &mut Context, text: &str) -> Result<u32, NoteError> {
        let number = self.count_notes();
        if text.len() > 63 {
            return Err(NoteError::TooLong);
        } else if number == 16 {
            return Err(NoteError::NoRoom);
        }
        self.0.push(text.into());
        // The note is kept whether or not the host logs it.
        let line = format!("added note {number}");
        let _ = LogClient(Eid::HOST).log_line(&line).call(context.worker());
        Ok(number)
    }

    fn read_note(&self, number: u32) -> Option<String> {
        self.0.get(number as usize).cloned()
    }

    fn count_notes(&self) -> u32 {
        self.0.len() as u32
    }
}

pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    NotesDispatcher(Notebook(Vec::new())).serve(worker)
}
fastsgx_trusted::enclave_main!(start_routine);
