//! The enclave's text on its way to the host: log records and the standard streams.

use alloc::format;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use fastsgx_common::internal::Lock;
use log::{LevelFilter, Log, Metadata, Record};

use super::bare::is_debug_enclave;
use super::edge::{outside, Edge, PANICKED};
use crate::abi::{LogBuffer, Ocall, TextKind};

/// The writing end of the log buffer. Its counts are in words, and the host never sets them.
struct Writer {
    buffer: &'static LogBuffer,
    written: u64,
}

/// `None` until the host has given a buffer.
static WRITER: Lock<Option<Writer>> = Lock::new(None);

/// Runs `write`, unless the host gives no buffer that lies outside the enclave.
fn with_writer<E: Edge, T>(write: impl FnOnce(&mut Writer) -> T) -> Option<T> {
    let mut writer = WRITER.lock(E::yield_now);
    if writer.is_none() {
        // SAFETY: the buffer consists of atomic words.
        let buffer = unsafe { outside(E::exit(Ocall::OpenLog) as usize) };
        *writer = buffer.map(|buffer| Writer { buffer, written: 0 });
    }
    writer.as_mut().map(write)
}

impl Writer {
    /// Appends a text. It leaves the enclave only when the buffer is full.
    fn append<E: Edge>(&mut self, kind: TextKind, text: &[u8]) {
        let LogBuffer { written, read, words, .. } = self.buffer;
        let header = (text.len() as u64) << 8 | kind as u64;
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        // Acquire: pairs with the host's store, which follows its reading of the words.
        let mut unread = self.written.wrapping_sub(read.load(Acquire));
        for word in [header].into_iter().chain(text.chunks(8).map(word)) {
            if unread >= words.len() as u64 {
                written.store(self.written, Release);
                // A host that does not make room loses text, and that is all.
                E::exit(Ocall::DrainLog);
                unread = 0;
            }
            words[self.written as usize % words.len()].store(word, Relaxed);
            (self.written, unread) = (self.written + 1, unread + 1);
        }
        // Release: pairs with the host's load, which precedes its reading of the words.
        written.store(self.written, Release);
    }
}

/// Returns whether text must stay inside, because it may tell of a panic. Some crate may have set a
/// panic hook that logs or prints, and another thread may flush what that hook has printed.
#[inline]
fn is_muted() -> bool {
    #[cfg(feature = "std")]
    if std::thread::panicking() && !is_debug_enclave() {
        PANICKED.store(true, SeqCst);
    }
    PANICKED.load(SeqCst) && !is_debug_enclave()
}

/// Writes to one of the host's standard streams, and returns whether that is open.
pub fn print<E: Edge>(stream: TextKind, text: &[u8]) -> bool {
    if is_muted() {
        return false;
    }
    let is_written = with_writer::<E, _>(|writer| writer.append::<E>(stream, text)).is_some();
    E::exit(Ocall::DrainLog);
    is_written
}

/// The logger of the crate `log`.
struct Logger<E>(core::marker::PhantomData<fn(E)>);

/// Makes the macros of `log` reach the host, unless the enclave has set a logger already.
pub fn install_logger<E: Edge>() {
    if log::set_logger(&Logger::<E>(core::marker::PhantomData)).is_ok() {
        // Libraries write secrets at the finer levels, and the host must not be able to ask for those.
        log::set_max_level(if is_debug_enclave() { LevelFilter::Trace } else { LevelFilter::Info });
    }
}

impl<E: Edge> Log for Logger<E> {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let host_level = || with_writer::<E, _>(|writer| writer.buffer.level.load(Relaxed));
        metadata.level() <= log::max_level() && Some(metadata.level() as u64) <= host_level()
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) && !is_muted() {
            // Formatting may log or panic, so it comes before the lock.
            let (level, target) = (record.level(), record.target());
            let text = format!("{level}\0{target}\0{}", record.args());
            with_writer::<E, _>(|writer| writer.append::<E>(TextKind::Record, text.as_bytes()));
        }
    }

    fn flush(&self) {
        E::exit(Ocall::DrainLog);
    }
}
