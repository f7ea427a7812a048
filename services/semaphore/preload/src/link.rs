//! The process's one connection to the server, which is made when it is first needed.
//!
//! A connection that has failed may still have threads in it. It is dropped, and its addresses come
//! back, when a later connection is made and finds it unused.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{OnceLock, RwLock};
use std::time::Duration;
use std::{env, iter, path, ptr};

use fastsgx_semaphore::internal::{Inheritance, Undisturbed};
use fastsgx_semaphore::{Client, Error, HostError, SemaphoreError, SocketFault, DEFAULT_SOCKET};

use crate::failure::Failure;
use crate::lock::Lock;

/// Holds one connection at a time. It is never freed, since a thread may be about to lock it.
#[derive(Default)]
struct Link {
    /// Nobody ever waits for this lock, so a signal handler can take it too.
    client: RwLock<Option<Client>>,
    /// How the next connection is made. Only the holder of `CONNECTING` locks it.
    inheritance: RwLock<Option<Inheritance>>,
    /// True in one link at most, and only while `client` holds a connection and is not locked for writing.
    is_current: AtomicBool,
    earlier: Option<&'static Link>,
}

/// How long attaching waits for a server that is stopped, unless the call has a deadline.
const TIMEOUT: Duration = Duration::from_secs(10);

static LATEST: AtomicPtr<Link> = AtomicPtr::new(ptr::null_mut());
static CONNECTING: Lock = Lock::new();

/// Absolute, since the program may change its folder.
pub(crate) fn socket() -> &'static Path {
    static SOCKET: OnceLock<PathBuf> = OnceLock::new();
    let named = SOCKET.get().or_else(|| {
        let named = path::absolute(env::var_os("FASTSGX_SEM_SOCKET")?).ok()?;
        Some(SOCKET.get_or_init(|| named))
    });
    named.map_or(Path::new(DEFAULT_SOCKET), PathBuf::as_path)
}

#[inline]
fn latest() -> Option<&'static Link> {
    // Acquire: pairs with the store in `install`.
    // SAFETY: it is null, or was leaked.
    unsafe { LATEST.load(Ordering::Acquire).as_ref() }
}

#[inline]
fn links() -> impl Iterator<Item = &'static Link> {
    iter::successors(latest(), |link| link.earlier)
}

#[inline]
fn current() -> Option<&'static Link> {
    // Acquire: pairs with `install`, so that its locks are seen as released.
    links().find(|link| link.is_current.load(Ordering::Acquire))
}

impl Link {
    /// Runs `run` on the connection, unless that has been dropped.
    #[inline]
    fn with<T>(&self, run: impl FnOnce(&Client) -> T) -> Option<T> {
        self.client.try_read().ok()?.as_ref().map(run)
    }

    fn abandon(&self) {
        self.is_current.store(false, Ordering::Relaxed);
    }
}

/// Runs `run` on the connection, if there is one.
pub(crate) fn if_connected(run: impl FnOnce(&Client)) {
    current().and_then(|link| link.with(run));
}

/// Makes the next operation connect again.
pub(crate) fn abandon() {
    current().into_iter().for_each(Link::abandon);
}

/// Attaches through the socket of the last connection, which a forked child has inherited, or else by the path.
fn attach(timeout: Duration) -> Result<Client, HostError> {
    for mut last in links().filter_map(|link| link.inheritance.try_write().ok()) {
        match last.as_ref().map(|it| Client::connect_through(it, timeout)) {
            Some(Ok(client)) => {
                *last = None;
                return Ok(client);
            }
            // There is none, the program has closed it, or its server has gone.
            None
            | Some(Err(HostError::Socket {
                fault: SocketFault::Missing | SocketFault::Stale,
                ..
            })) => *last = None,
            Some(Err(error)) => return Err(error),
        }
    }
    Client::connect(socket())
}

#[cold]
fn connect(timeout: Duration) -> Result<&'static Link, Failure> {
    let _undisturbed = Undisturbed::begin();
    let _held = CONNECTING.take();
    if let Some(link) = current() {
        return Ok(link);
    }
    for old in links() {
        drop(old.client.try_write().map(|mut client| client.take()));
    }
    attach(timeout).map(install).map_err(|error| Failure::Attach(Box::new(error)))
}

/// Puts a connection in a link that no thread uses, which may be a new one.
fn install(client: Client) -> &'static Link {
    loop {
        let unused = links().find_map(|link| {
            Some((link, link.client.try_write().ok()?, link.inheritance.try_write().ok()?))
        });
        if let Some((link, mut held, mut inheritance)) = unused {
            *inheritance = Some(client.inheritance().clone());
            *held = Some(client);
            drop((held, inheritance));
            // Release: pairs with `current`.
            link.is_current.store(true, Ordering::Release);
            return link;
        }
        let link = Box::new(Link { earlier: latest(), ..Link::default() });
        // Release: pairs with `latest`.
        LATEST.store(Box::leak(link), Ordering::Release);
    }
}

/// Runs an operation on the connection.
#[inline]
pub(crate) fn ask<T>(run: impl FnMut(&Client) -> Result<T, SemaphoreError>) -> Result<T, Failure> {
    ask_within(TIMEOUT, run)
}

/// Like `ask`. If it must attach first, it waits for that no longer than `timeout`.
#[inline]
pub(crate) fn ask_within<T>(
    timeout: Duration,
    mut run: impl FnMut(&Client) -> Result<T, SemaphoreError>,
) -> Result<T, Failure> {
    loop {
        let link = current().map_or_else(|| connect(timeout.min(TIMEOUT)), Ok)?;
        let run_or_abandon = |client: &Client| {
            // Without the read lock, this could abandon a later connection in the same link.
            run(client).inspect_err(|error| {
                if let SemaphoreError::Runtime(
                    Error::Forked | Error::PeerGone(_) | Error::Stopped,
                ) = error
                {
                    link.abandon();
                }
            })
        };
        match link.with(run_or_abandon) {
            // It was just dropped, or it is the parent's, after a fork that ran no handlers.
            None | Some(Err(SemaphoreError::Runtime(Error::Forked))) => {}
            Some(result) => return result.map_err(Failure::Server),
        }
    }
}
