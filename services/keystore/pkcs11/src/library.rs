//! The module's state between `C_Initialize` and `C_Finalize`, and what `fork` does to it.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, Once};

use cryptoki_sys::*;
use fastsgx_keystore::{socket, Connection};
use fastsgx_keystore_protocol::{Context, Request};

use crate::caller_mutex::CallerMutex;
use crate::ffi::{In, Out};
use crate::link::{Inherited, Link};
use crate::operation::Operation;
use crate::status::{require, Result};
use crate::sync::lock;

pub(crate) struct Library {
    pub(crate) link: Link,
    pub(crate) sessions: Mutex<Sessions>,
}

#[derive(Default)]
pub(crate) struct Session {
    pub(crate) handle: CK_SESSION_HANDLE,
    pub(crate) can_write: bool,
    /// Whether the server must hear of its end.
    pub(crate) has_made_objects: AtomicBool,
    /// One for each `Purpose`.
    pub(crate) operations: Mutex<[Option<Operation>; 5]>,
    /// The results that a search has not returned yet.
    pub(crate) found: Mutex<Option<Vec<CK_OBJECT_HANDLE>>>,
}

impl Session {
    pub(crate) fn context(&self) -> Context {
        Context { session: self.handle, is_read_only: !self.can_write, ..Context::default() }
    }
}

#[derive(Default)]
pub(crate) struct Sessions {
    pub(crate) open: HashMap<CK_SESSION_HANDLE, Arc<Session>>,
    pub(crate) last: CK_SESSION_HANDLE,
}

impl Sessions {
    /// Returns how many sessions are open, and how many of them can write.
    pub(crate) fn counts(&self) -> (usize, usize) {
        (self.open.len(), self.open.values().filter(|session| session.can_write).count())
    }
}

pub(crate) fn close_where(library: &Library, picks: impl Fn(CK_SESSION_HANDLE) -> bool) {
    let mut sessions = lock(&library.sessions);
    for (_, session) in sessions.open.extract_if(|&handle, _| picks(handle)) {
        if session.has_made_objects.load(Ordering::Relaxed) {
            library.link.tell(session.context(), Request::CloseSession);
        }
    }
    if sessions.open.is_empty() {
        let _ = library.link.log_out();
    }
}

/// One process's state. A child gets a new one, since the parent's threads may have held any lock.
#[derive(Default)]
struct Process {
    library: Mutex<Option<Arc<Library>>>,
    inherited: Mutex<Inherited>,
    /// Whether it uses the token, or was forked by one that did and has not finalized since.
    is_user: AtomicBool,
    /// The connection that was made as it was forked, until `C_Initialize`.
    early_connection: Mutex<Option<Connection>>,
    caller_mutex: Mutex<Option<Arc<CallerMutex>>>,
}

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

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
    let inherited = parent.inherited.try_lock().map(|known| known.clone()).unwrap_or_default();
    let is_user = parent.is_user.load(Ordering::Relaxed);
    // This gives back the addresses of the parent's connections, unless one of its threads uses them.
    drop(parent.library.try_lock().map(|mut library| library.take()));
    drop(parent.early_connection.try_lock().map(|mut connection| connection.take()));
    let socket = inherited.socket.as_ref().filter(|_| is_root && is_user);
    let early_connection = socket.and_then(|socket| Connection::open(socket).ok()).into();
    begin(Process {
        inherited: inherited.into(),
        is_user: is_user.into(),
        early_connection,
        ..Process::default()
    });
}

/// Runs one of the module's functions, under the caller's mutex if it has asked for that.
pub(crate) fn with_caller_mutex(call: impl FnOnce() -> Result) -> Result {
    match process().and_then(|process| lock(&process.caller_mutex).clone()) {
        Some(mutex) => mutex.hold(call),
        None => call(),
    }
}

/// It starts no thread.
pub(crate) fn initialize(arguments: In<CK_C_INITIALIZE_ARGS>) -> Result {
    static START: Once = Once::new();
    let given = arguments.one().ok();
    require(given.is_none_or(|given| given.pReserved.is_null()), CKR_ARGUMENTS_BAD)?;
    let caller_mutex = given.map_or(Ok(None), CallerMutex::new)?;
    START.call_once(|| {
        begin(Process::default());
        // SAFETY: the handler takes no arguments, and this module is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    });
    let process = process().ok_or(CKR_GENERAL_ERROR)?;
    let mut library = lock(&process.library);
    require(library.is_none(), CKR_CRYPTOKI_ALREADY_INITIALIZED)?;
    let (mut known, mut early_connection) =
        (lock(&process.inherited), lock(&process.early_connection).take());
    // nginx empties its workers' environment.
    let socket = socket::from_environment().or_else(|| known.socket.clone());
    let socket = socket.unwrap_or_else(|| socket::DEFAULT.into());
    if Some(&socket) != known.socket.as_ref() {
        (*known, early_connection) = (Inherited::default(), None);
    }
    *lock(&process.caller_mutex) = caller_mutex.map(Arc::new);
    let link = Link::new(socket, early_connection.map(Arc::new), &process.inherited);
    process.is_user.store(true, Ordering::Relaxed);
    *library = Some(Arc::new(Library { link, sessions: Mutex::default() }));
    Ok(())
}

pub(crate) fn finalize(reserved: Out) -> Result {
    require(reserved.is_null(), CKR_ARGUMENTS_BAD)?;
    let process = process().ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)?;
    // A child that finalizes before it initializes, as OpenSSL's provider does, keeps its connection.
    let library = lock(&process.library).take().ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)?;
    process.is_user.store(false, Ordering::Relaxed);
    close_where(&library, |_| true);
    *lock(&process.caller_mutex) = None;
    Ok(())
}

pub(crate) fn library() -> Result<Arc<Library>> {
    process().and_then(|process| lock(&process.library).clone()).ok_or(CKR_CRYPTOKI_NOT_INITIALIZED)
}

/// The library, if `slot` is its one.
pub(crate) fn at_slot(slot: CK_SLOT_ID) -> Result<Arc<Library>> {
    library().and_then(|library| require(slot == 0, CKR_SLOT_ID_INVALID).map(|()| library))
}
