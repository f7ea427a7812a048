//! A Teaclave enclave that counts words. Its workers fill a map, and an ordinary ECALL reads it.
//!
//! This is source to put in a Teaclave project of your own, as `docs/existing-enclaves.md` shows.

// Only `BUILD_STD=no` needs these lines. In Teaclave's default mode, its `std` is the target's own.
#![cfg_attr(not(target_vendor = "teaclave"), no_std)]
#[cfg(not(target_vendor = "teaclave"))]
#[macro_use]
extern crate sgx_tstd as std;

#[path = "../protocol.rs"]
mod protocol;

use core::ffi::{c_char, CStr};
use std::collections::HashMap;
use std::prelude::v1::*;
use std::sync::{LazyLock, Mutex};

use fastsgx_trusted::{Eid, Error, Mid, Worker};
use protocol::{COUNT, CRASH, DONE, SHARE};

static COUNTS: LazyLock<Mutex<HashMap<String, u64>>> = LazyLock::new(Mutex::default);

/// The ordinary ECALL: how often a word has been counted.
///
/// # Safety
///
/// `word` is null or a C string, as the generated bridge makes sure.
#[no_mangle]
pub unsafe extern "C" fn ecall_count_of(word: *const c_char) -> u64 {
    if word.is_null() {
        return 0;
    }
    // SAFETY: the caller vouches for it.
    let word = unsafe { CStr::from_ptr(word) }.to_string_lossy();
    // A panic must not reach the edge of an ordinary ECALL, so a poisoned lock is no `unwrap`.
    COUNTS.lock().map_or(0, |counts| counts.get(&*word).copied().unwrap_or(0))
}

/// Counts the words of `text`, and returns the number of different words so far.
fn count(text: &str) -> u64 {
    let mut counts = COUNTS.lock().unwrap();
    for word in text.split_whitespace() {
        *counts.entry(word.to_owned()).or_default() += 1;
    }
    counts.len() as u64
}

fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    // The default hook prints a panic's text to the host, even from a production enclave.
    std::panic::set_hook(Box::new(|_| {}));
    println!("{}: a worker has started", worker.eid());
    loop {
        let message = worker.recv(None, None)?;
        match (message.mid, message.buffer) {
            (COUNT, Some(text)) => {
                let known = count(&String::from_utf8_lossy(&text.to_vec()));
                worker.send(message.from, DONE, known)?;
            }
            (SHARE, _) => {
                let words: Vec<_> = COUNTS.lock().unwrap().keys().cloned().collect();
                let peer = Eid(message.value as u32);
                println!("{}: sharing {} words with {peer}", worker.eid(), words.len());
                worker.send_bytes(peer, COUNT, 0, words.join(" ").as_bytes())?;
            }
            // The peer's answer may reach any worker of this enclave.
            (DONE, _) => worker.send(Eid::HOST, DONE, message.value)?,
            (CRASH, _) => panic!("the host asked for it"),
            _ => {}
        }
    }
}
fastsgx_trusted::enclave_main!(start_routine, teaclave);
