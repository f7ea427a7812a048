//! The module's state between `C_Initialize` and `C_Finalize`, and what `fork` does to it.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::path::{self, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::{env, ptr};

use cryptoki_sys::*;
use fastsgx_keystore::Connection;

use crate::ffi::{In, Out};
use crate::link::Link;
use crate::public::KeyInfo;
use crate::sessions::Sessions;
use crate::status::{require, Result};

pub(crate) struct Library {
    pub(crate) link: Link,
    pub(crate) sessions: Mutex<Sessions>,
    /// What never changes about the keys that were used, which spares each signature a request.
    pub(crate) keys: Mutex<HashMap<CK_OBJECT_HANDLE, Arc<KeyInfo>>>,
}

/// One process's state. A child gets a new one, since the parent's threads may have held any lock.
#[derive(Default)]
struct Process {
    library: Mutex<Option<Arc<Library>>>,
    /// Where its server is, once it has had a connection.
    socket: std::sync::OnceLock<PathBuf>,
    /// Whether it uses the token, or was forked by one that did and has not finalized since.
    is_user: AtomicBool,
    /// The connection that was made as it was forked, until `C_Initialize`.
    inherited: Mutex<Option<Connection>>,
}

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn process() -> Option<&'static Process> {
    // Acquire: pairs with `begin`.
    // SAFETY: it is null, or was leaked.
    unsafe { PROCESS.load(Ordering::Acquire).as_ref() }
}

fn begin(process: Process) {
    // Release: pairs with `process`.
    PROCESS.store(Box::leak(Box::new(process)), Ordering::Release);
}

/// A web server's child gives up root before it calls `C_Initialize`, and would then not be admitted. So a
/// child of root attaches at once.
extern "C" fn in_child() {
    // SAFETY: it takes no arguments.
    let is_root = unsafe { libc::geteuid() } == 0;
    let Some(parent) = process() else { return };
    let (socket, is_user) = (parent.socket.clone(), parent.is_user.load(Ordering::Relaxed));
    let inherited = socket
        .get()
        .filter(|_| is_root && is_user)
        .and_then(|socket| Connection::open(socket).ok());
    begin(Process {
        library: Mutex::default(),
        socket,
        is_user: is_user.into(),
        inherited: inherited.into(),
    });
}

pub(crate) fn note_connection(socket: &path::Path) {
    process().map(|process| process.socket.get_or_init(|| socket.into()));
}

/// It always locks with the system's mutexes, whatever the caller offers, and starts no thread.
pub(crate) fn initialize(arguments: In<CK_C_INITIALIZE_ARGS>) -> Result {
    static START: Once = Once::new();
    if let Ok(given) = arguments.one() {
        let mutexes = [
            given.CreateMutex.is_some(),
            given.DestroyMutex.is_some(),
            given.LockMutex.is_some(),
            given.UnlockMutex.is_some(),
        ];
        require(
            given.pReserved.is_null() && mutexes.iter().all(|&has| has == mutexes[0]),
            CKR_ARGUMENTS_BAD,
        )?;
    }
    START.call_once(|| {
        begin(Process::default());
        // SAFETY: the handler takes no arguments. The C library forgets it when this module is unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
    let process = process().ok_or(CKR_GENERAL_ERROR)?;
    let mut library = lock(&process.library);
    require(library.is_none(), CKR_CRYPTOKI_ALREADY_INITIALIZED)?;
    // nginx empties its workers' environment.
    let named = env::var_os("FASTSGX_KEYD_SOCKET").and_then(|socket| path::absolute(socket).ok());
    let socket = named.or_else(|| process.socket.get().cloned());
    let inherited =
        lock(&process.inherited).take().filter(|_| socket.as_ref() == process.socket.get());
    let link = Link::new(socket, inherited.map(Arc::new));
    process.is_user.store(true, Ordering::Relaxed);
    *library = Some(Arc::new(Library { link, sessions: Mutex::default(), keys: Mutex::default() }));
    Ok(())
}

pub(crate) fn finalize(reserved: Out) -> Result {
    require(reserved.is_null(), CKR_ARGUMENTS_BAD)?;
    let process = process().ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)?;
    process.is_user.store(false, Ordering::Relaxed);
    *lock(&process.inherited) = None;
    let library = lock(&process.library).take().ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)?;
    let _ = library.log_out();
    Ok(())
}

pub(crate) fn library() -> Result<Arc<Library>> {
    process().and_then(|process| lock(&process.library).clone()).ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)
}

/// The library, if `slot` is its one.
pub(crate) fn at_slot(slot: CK_SLOT_ID) -> Result<Arc<Library>> {
    library().and_then(|library| require(slot == 0, CKR_SLOT_ID_INVALID).map(|()| library))
}

impl Library {
    pub(crate) fn log_out(&self) -> Result {
        lock(&self.keys).clear();
        self.link.log_out()
    }
}
