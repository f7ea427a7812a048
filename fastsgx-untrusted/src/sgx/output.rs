//! Reading the text of signed enclaves, and passing it to `log` and to the standard streams.

use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use fastsgx_trusted::internal::{LogBuffer, TextKind};

use super::text::escape;
use crate::Eid;

/// How long a buffer's thread sleeps after it has found text, and after it has found none.
const BUSY_NAP: Duration = Duration::from_millis(1);
const IDLE_NAP: Duration = Duration::from_millis(20);
/// The longest text that is passed on in one piece. It bounds what an enclave can make the host keep.
const MAX_TEXT: usize = 1 << 20;

/// Every open buffer. Any thread of an adopted enclave may ask for a drain, and need not say whose.
static OPEN: Mutex<Vec<Weak<Output>>> = Mutex::new(Vec::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Passes on all text that any enclave has written.
pub(crate) fn drain_all() {
    let open = Vec::from_iter(lock(&OPEN).iter().filter_map(Weak::upgrade));
    open.iter().for_each(|output| _ = output.drain());
}

/// The reading end of one enclave's log buffer.
pub(super) struct Output {
    buffer: Box<LogBuffer>,
    /// The enclave, unless a thread that is no worker has opened the buffer.
    eid: Option<Eid>,
    partial: Mutex<Partial>,
}

/// The text that is being read.
#[derive(Default)]
struct Partial {
    kind: u8,
    missing: u64,
    bytes: Vec<u8>,
    /// For each kind, the start of a character whose other bytes are still to come.
    cut: [Vec<u8>; 3],
}

impl Output {
    /// Creates a buffer, and a thread that drains it until the result is dropped. Without that thread,
    /// the buffer is still drained when it is full and when a worker ends.
    pub(super) fn open(eid: Option<Eid>) -> Arc<Self> {
        let [written, read, level] = [0, 0, log::max_level() as u64].map(AtomicU64::new);
        let words = std::array::from_fn(|_| AtomicU64::new(0));
        let buffer = Box::new(LogBuffer { written, read, level, words });
        let output = Arc::new(Output { buffer, eid, partial: Mutex::default() });
        let mut open = lock(&OPEN);
        open.retain(|output| output.strong_count() != 0);
        open.push(Arc::downgrade(&output));
        let weak = Arc::downgrade(&output);
        let _ = thread::Builder::new().name("fastsgx-log".into()).spawn(move || {
            while let Some(was_busy) = weak.upgrade().map(|output| output.drain()) {
                thread::sleep(if was_busy { BUSY_NAP } else { IDLE_NAP });
            }
        });
        output
    }

    pub(super) fn address(&self) -> u64 {
        &*self.buffer as *const LogBuffer as u64
    }

    /// Passes on what the enclave has written, and returns whether there was anything.
    fn drain(&self) -> bool {
        let LogBuffer { written, read, level, words } = &*self.buffer;
        let partial = &mut *lock(&self.partial);
        level.store(log::max_level() as u64, Relaxed);
        // Acquire and Release: they pair with those of the enclave's `Writer::append`.
        let unread = read.load(Relaxed)..written.load(Acquire);
        for at in unread.clone().take(words.len()) {
            let word = words[at as usize % words.len()].load(Relaxed);
            if partial.missing == 0 {
                (partial.kind, partial.missing) = (word as u8, word >> 8);
                continue;
            }
            let len = partial.missing.min(8);
            partial.bytes.extend(&word.to_le_bytes()[..len as usize]);
            partial.missing -= len;
            if partial.missing == 0 || partial.bytes.len() >= MAX_TEXT {
                read.store(at + 1, Release);
                self.pass_on(partial);
            }
        }
        read.store(unread.end, Release);
        !unread.is_empty()
    }

    fn pass_on(&self, partial: &mut Partial) {
        let mut bytes = std::mem::take(&mut partial.bytes);
        let cut = &mut partial.cut[usize::from(partial.kind) % 3];
        bytes.splice(..0, cut.drain(..));
        *cut = bytes.split_off(whole_len(&bytes));
        let text = String::from_utf8_lossy(&bytes);
        // An enclave can do nothing about a closed stream.
        let print = |stream: &mut dyn Write| {
            _ = stream.write_all(escape(&text, "\n\t").as_bytes()).and_then(|()| stream.flush())
        };
        if partial.kind == TextKind::Stdout as u8 {
            print(&mut io::stdout());
        } else if partial.kind == TextKind::Stderr as u8 {
            print(&mut io::stderr());
        } else if let [level, target, message] = Vec::from_iter(text.splitn(3, '\0'))[..] {
            if partial.missing != 0 {
                // The rest becomes a further record of the same level and target.
                partial.bytes.extend(format!("{level}\0{target}\0").bytes().take(MAX_TEXT / 2));
                partial.bytes.append(cut);
            }
            let sender = self.eid.map_or("an enclave".into(), |eid| eid.to_string());
            let (level, target) = (level.parse().unwrap_or(log::Level::Error), escape(target, ""));
            log::log!(target: &target, level, "{sender}: {}", escape(message, ""));
        }
    }
}

/// Returns the length of `bytes` without an unfinished character at their end.
fn whole_len(bytes: &[u8]) -> usize {
    let is_unfinished = |&start: &usize| {
        let error = std::str::from_utf8(&bytes[start..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len()).find(is_unfinished).unwrap_or(bytes.len())
}
