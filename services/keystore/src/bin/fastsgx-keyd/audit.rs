//! The audit log: one line for each use, of `name=value` fields.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use fastsgx_daemon::log;
use fastsgx_keystore_protocol::host::{Entry, Process};
use fastsgx_keystore_protocol::Refusal;
use rustix::fs::fstatvfs;

use crate::error::Result;

/// By default a file is rotated at this size, or at this share of its disk if that is less.
const DEFAULT_SIZE: u64 = 64 << 20;
const SHARE_OF_DISK: u64 = 20;
const OLDER_FILES: u32 = 4;
/// The log leaves this much of its disk free, which is enough for any change to the store.
const RESERVE: u64 = 256 << 10;

/// How the last line ends, if the server has stopped in order.
const STOPPED: &str = " action=stop result=ok\n";

/// Quotes any bytes, so that they stay on one line and cannot pass for a field or steer a terminal.
pub fn quote(bytes: &[u8]) -> String {
    let escape = |chunk: std::str::Utf8Chunk<'_>| {
        format!("{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii())
    };
    format!("\"{}\"", String::from_iter(bytes.utf8_chunks().map(escape)))
}

/// A refusal's `result`. Programs read these words, so they stay.
fn word(refusal: &Refusal) -> &'static str {
    use Refusal::*;
    match refusal {
        WrongPin => "wrong-pin",
        NotLoggedIn | StaleLogin | Wait(_) => "not-logged-in",
        NoToken | NoUserPin => "not-initialized",
        NoSuchObject => "no-such-object",
        NotPermitted | NotOwner | ReadOnly(_) | ReadOnlySession | Unprotected => "not-permitted",
        Malformed | PinLength | WrongKeyType | UnknownAttribute(_) | BadAttribute | Incomplete
        | Inconsistent(_) | BadKey | Curve | KeySize | DataLength | BadData => "bad-request",
        Full | Storage(_) | Unavailable | Transfer(_) => "failed",
    }
}

fn start_of_line(Process { pid, uid }: Process) -> String {
    format!("{} pid={pid} uid={uid}", humantime::format_rfc3339_millis(SystemTime::now()))
}

/// Returns a line about the server itself.
fn own_line(rest: &str) -> String {
    let uid = rustix::process::geteuid().as_raw();
    start_of_line(Process { pid: std::process::id(), uid }) + rest
}

pub struct AuditLog {
    path: PathBuf,
    /// A file that exists until the server has stopped in order. The log itself may have been renamed.
    running: PathBuf,
    /// The size at which it is rotated.
    limit: u64,
    /// The lines that have not been written yet.
    lines: String,
    /// How many lines have gone to the server's log since the file last took any.
    diverted: usize,
}

impl AuditLog {
    /// Records the start, and that lines may be missing if the last server did not record its stop.
    pub fn open(path: PathBuf, store: &Path, limit_kib: Option<u32>) -> Result<Self> {
        let running = store.join("audit.log.running");
        let mut log =
            AuditLog { path, running, limit: u64::MAX, lines: String::new(), diverted: 0 };
        log.begin(limit_kib)
            .map_err(|error| format!("cannot write the audit log {:?}: {error}", log.path))?;
        log.flush_and_sync();
        Ok(log)
    }

    fn begin(&mut self, limit_kib: Option<u32>) -> io::Result<()> {
        let file = self.file()?;
        let (len, disk) = (file.metadata()?.len(), fstatvfs(&file)?);
        self.limit = match (limit_kib, disk.f_blocks * disk.f_frsize) {
            (Some(0), _) => u64::MAX,
            (Some(kib), _) => u64::from(kib) << 10,
            // Some file systems have no size.
            (None, 0) => DEFAULT_SIZE,
            (None, size) => DEFAULT_SIZE.min(size / SHARE_OF_DISK),
        };
        let mut has_gap = self.running.exists();
        if len > 0 {
            let mut end = vec![0; STOPPED.len().min(len as usize)];
            let start = len - end.len() as u64;
            File::open(&self.path)?.read_exact_at(&mut end, start)?;
            has_gap |= end != STOPPED.as_bytes();
            self.lines += if end.ends_with(b"\n") { "" } else { "\n" };
        }
        if has_gap {
            self.lines += &own_line(" action=gap result=lines-may-be-missing\n");
        }
        // A store that is read-only can still serve.
        let _ = File::create(&self.running);
        self.lines += &own_line(" action=start result=ok\n");
        Ok(())
    }

    pub fn add(&mut self, Entry { process, action, object, original, refusal }: Entry<'_>) {
        let (start, result) = (start_of_line(process), refusal.as_ref().map_or("ok", word));
        let _ = write!(self.lines, "{start} action={action} result={result}");
        if let Some((handle, label)) = object {
            let _ = write!(self.lines, " object={handle:016x} label={}", quote(label));
        }
        if let Some(handle) = original {
            let _ = write!(self.lines, " from={handle:016x}");
        }
        self.lines.push('\n');
        // A file is rotated only between writes, so one write must not take it far past its limit.
        if self.lines.len() as u64 > self.limit / 4 {
            self.flush();
        }
    }

    /// Records that no line is missing.
    pub fn close(mut self) {
        self.lines += &own_line(STOPPED);
        self.flush_and_sync();
        let _ = fs::remove_file(&self.running);
    }

    /// It opens the file anew, so that a log which has been renamed is begun again.
    fn file(&self) -> io::Result<File> {
        File::options().append(true).create(true).mode(0o600).open(&self.path)
    }

    /// The log goes first, so that no older file is lost if that cannot be renamed.
    fn rotate(&self) -> io::Result<()> {
        if self.path.is_symlink() {
            return Err(io::Error::other("it is a symbolic link"));
        }
        let older = |number: u32| self.path.with_added_extension(number.to_string());
        fs::rename(&self.path, older(0))?;
        let mut numbers = (0..OLDER_FILES).rev().filter(|&number| older(number).exists());
        numbers.try_for_each(|number| fs::rename(older(number), older(number + 1)))
    }

    fn append(&mut self, text: &str) -> io::Result<File> {
        let mut file = self.file()?;
        let metadata = file.metadata()?;
        if metadata.is_file() {
            let disk = fstatvfs(&file)?;
            if disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < RESERVE + text.len() as u64 {
                return Err(ErrorKind::StorageFull.into());
            } else if metadata.len() >= self.limit {
                if let Err(error) = self.rotate() {
                    log!("cannot rotate the audit log {:?}, so it will grow: {error}", self.path);
                    self.limit = u64::MAX;
                }
                return self.append(text);
            }
        }
        // Half a line would spoil the next too.
        file.write_all(text.as_bytes()).inspect_err(|_| _ = file.set_len(metadata.len()))?;
        Ok(file)
    }

    /// Returns the file, if it has taken any lines. Those that it does not take go to the server's log.
    pub fn flush(&mut self) -> Option<File> {
        let lines = Some(std::mem::take(&mut self.lines)).filter(|lines| !lines.is_empty())?;
        let gap = format!(" action=gap result=in-server-log lines={}\n", self.diverted);
        let gap = if self.diverted > 0 { own_line(&gap) } else { String::new() };
        let appended = self.append(&(gap + &lines));
        match &appended {
            Ok(_) => self.diverted = 0,
            Err(error) => lines.lines().for_each(|line| {
                self.diverted += 1;
                log!("cannot write the audit log {:?} ({error}): {line}", self.path);
            }),
        }
        appended.ok()
    }

    /// After a loss of power, the last line must still tell whether the server was running.
    fn flush_and_sync(&mut self) {
        // A terminal or a pipe cannot be synced.
        let _ = self.flush().map(|file| file.sync_data());
    }
}
