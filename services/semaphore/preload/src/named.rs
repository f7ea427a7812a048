//! The named semaphores that this process has open, and what a child inherits.
//!
//! A child must have opened them before its parent can close them, or the server could remove one that
//! has no name any more. So `fork` returns in the parent only once the child has attached.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::{fs, mem};

use fastsgx_semaphore::internal::Undisturbed;
use fastsgx_semaphore::{Handle, Refusal, SemaphoreError};
use libc::{mode_t, sem_t};

use crate::failure::{report, Failure};
use crate::link;
use crate::lock::Lock;
use crate::mapping::{anonymous_memory, Inode};
use crate::object::Object;

struct Opened {
    object: Box<Object>,
    times: u64,
}

struct State {
    open: BTreeMap<Handle, Opened>,
    /// Their `sem_t`s, which `sem_close` must know before it reads one.
    addresses: BTreeMap<usize, Handle>,
    /// The anonymous memory that the last fork has shared, or `None` if that is unknown.
    forked_memory: Option<Vec<Inode>>,
    /// From before a fork until after it: a pipe that the child closes once it has attached.
    fork: Option<(Undisturbed, Option<(PipeReader, PipeWriter)>)>,
}

struct Guarded(UnsafeCell<State>);

// SAFETY: only the holder of `LOCK` uses it.
unsafe impl Sync for Guarded {}

static LOCK: Lock = Lock::new();
static STATE: Guarded = Guarded(UnsafeCell::new(State {
    open: BTreeMap::new(),
    addresses: BTreeMap::new(),
    forked_memory: Some(Vec::new()),
    fork: None,
}));

/// # Safety
///
/// The caller holds `LOCK` while it uses the result, and has no other.
unsafe fn state() -> &'static mut State {
    // SAFETY: the caller has the only reference.
    unsafe { &mut *STATE.0.get() }
}

fn with_state<T>(run: impl FnOnce(&mut State) -> T) -> T {
    let _undisturbed = Undisturbed::begin();
    let _held = LOCK.take();
    // SAFETY: it holds the lock, and no signal handler can come for it.
    run(unsafe { state() })
}

/// Returns the process's umask. Calling `umask` would disturb other threads, so that is the last
/// resort.
fn umask() -> mode_t {
    let status = fs::read("/proc/self/status").unwrap_or_default();
    let line = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"Umask:"));
    let read =
        line.and_then(|line| mode_t::from_str_radix(str::from_utf8(line).ok()?.trim(), 8).ok());
    read.unwrap_or_else(|| {
        // SAFETY: this call takes only a number.
        let umask = unsafe { libc::umask(0o077) };
        // SAFETY: as above.
        unsafe { libc::umask(umask) };
        umask
    })
}

pub(crate) fn open(
    name: &[u8],
    flags: c_int,
    mode: mode_t,
    value: u32,
) -> Result<*mut sem_t, Failure> {
    let handle =
        link::ask(|client| match (flags & libc::O_CREAT != 0, flags & libc::O_EXCL != 0) {
            (false, _) => client.open(name),
            (true, false) => client.open_or_create(name, value, mode & !umask()),
            (true, true) => client.create(name, value, mode & !umask()),
        });
    let handle = handle.map_err(Failure::of_creation)?;
    Ok(with_state(|state| {
        let opened = state
            .open
            .entry(handle)
            .or_insert_with(|| Opened { object: Object::named(handle), times: 0 });
        opened.times += 1;
        state.addresses.insert(opened.object.address() as usize, handle);
        opened.object.address()
    }))
}

pub(crate) fn close(sem: *mut sem_t) -> Result<(), Failure> {
    let handle = with_state(|state| {
        let handle = *state.addresses.get(&(sem as usize))?;
        let opened = state.open.get_mut(&handle)?;
        opened.times -= 1;
        if opened.times == 0 {
            state.open.remove(&handle);
            state.addresses.remove(&(sem as usize));
        }
        Some(handle)
    });
    let handle = handle.ok_or(Failure::Errno(libc::EINVAL))?;
    // It is closed here in any case, and a server that does not know of it holds nothing for it.
    link::if_connected(|client| _ = client.close(handle));
    Ok(())
}

pub(crate) fn unlink(name: &[u8]) -> Result<(), Failure> {
    link::ask(|client| client.unlink(name)).map_err(|failure| match failure {
        Failure::Server(SemaphoreError::Refused(Refusal::BadName)) => Failure::Errno(libc::ENOENT),
        other => other,
    })
}

/// Returns whether this anonymous memory is newer than the last fork, so that no other process has it.
pub(crate) fn is_unshared(memory: Inode) -> bool {
    with_state(|state| state.forked_memory.as_ref().is_some_and(|all| !all.contains(&memory)))
}

pub(crate) fn follow_forks() {
    // SAFETY: the handlers take no arguments.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
}

extern "C" fn before_fork() {
    let undisturbed = Undisturbed::begin();
    mem::forget(LOCK.take());
    // SAFETY: it holds the lock.
    let state = unsafe { state() };
    state.forked_memory = report("fork", || Ok(anonymous_memory())).flatten();
    // With no descriptor to spare, the parent cannot wait.
    state.fork = Some((undisturbed, (!state.open.is_empty()).then(io::pipe).and_then(Result::ok)));
}

/// Runs `run` with the pipe, and undoes `before_fork`.
fn after_fork(run: impl FnOnce(&State, Option<(PipeReader, PipeWriter)>) -> Result<(), Failure>) {
    // SAFETY: `before_fork` has left this thread the lock.
    let state = unsafe { state() };
    let Some((_undisturbed, pipe)) = state.fork.take() else { return };
    report("fork", || run(state, pipe));
    LOCK.release();
}

extern "C" fn in_parent() {
    after_fork(|_, pipe| {
        if let Some((mut reader, writer)) = pipe {
            drop(writer);
            let _ = reader.read_exact(&mut [0]);
        }
        Ok(())
    });
}

extern "C" fn in_child() {
    link::abandon();
    after_fork(|state, _pipe| {
        let inherit = |(&handle, opened): (_, &Opened)| match link::ask(|client| {
            client.inherit(handle, opened.times)
        }) {
            // It was of an earlier server, as its first use will say.
            Err(Failure::Server(SemaphoreError::Refused(Refusal::Gone))) => Ok(()),
            other => other,
        };
        state.open.iter().try_for_each(inherit)
    });
}
