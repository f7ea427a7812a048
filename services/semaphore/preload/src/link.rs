//! The process's one connection to the server, which is made when it is first needed.
//!
//! A connection is never dropped: a thread may still be in it, and the program may have closed its
//! descriptor and opened something else under that number.

use std::path::PathBuf;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::OnceLock;
use std::{env, path, ptr};

use fastsgx_semaphore::internal::Undisturbed;
use fastsgx_semaphore::{Client, Error, SemaphoreError};

use crate::failure::Failure;
use crate::lock::Lock;

static CLIENT: AtomicPtr<Client> = AtomicPtr::new(ptr::null_mut());
static CONNECTING: Lock = Lock::new();

/// Absolute, since the program may change its folder.
pub(crate) fn socket() -> Option<&'static PathBuf> {
    static SOCKET: OnceLock<PathBuf> = OnceLock::new();
    SOCKET.get().or_else(|| {
        let named = path::absolute(env::var_os("FASTSGX_SEM_SOCKET")?).ok()?;
        Some(SOCKET.get_or_init(|| named))
    })
}

#[inline]
pub(crate) fn current() -> Option<&'static Client> {
    // Acquire: pairs with the store in `connect`.
    // SAFETY: it is null, or was leaked.
    unsafe { CLIENT.load(Ordering::Acquire).as_ref() }
}

#[cold]
fn connect() -> Result<&'static Client, Failure> {
    let _undisturbed = Undisturbed::begin();
    let _held = CONNECTING.take();
    if let Some(client) = current() {
        return Ok(client);
    }
    let client = Client::connect(socket().ok_or(Failure::Unset)?);
    let client = Box::leak(Box::new(client.map_err(|error| Failure::Attach(Box::new(error)))?));
    // Release: pairs with `current`.
    CLIENT.store(client, Ordering::Release);
    Ok(client)
}

/// Has the next operation connect afresh, unless another thread has seen to that.
pub(crate) fn abandon(client: &Client) {
    let client = ptr::from_ref(client).cast_mut();
    let _ = CLIENT.compare_exchange(client, ptr::null_mut(), Ordering::Relaxed, Ordering::Relaxed);
}

/// Runs an operation on the connection.
#[inline]
pub(crate) fn ask<T>(
    mut run: impl FnMut(&Client) -> Result<T, SemaphoreError>,
) -> Result<T, Failure> {
    loop {
        let client = current().map_or_else(connect, Ok)?;
        match run(client) {
            Ok(value) => return Ok(value),
            // The parent's, after a fork that ran no handlers.
            Err(SemaphoreError::Runtime(Error::Forked)) => abandon(client),
            Err(error @ SemaphoreError::Runtime(Error::PeerGone(_) | Error::Stopped)) => {
                abandon(client);
                return Err(Failure::Server(error));
            }
            Err(error) => return Err(Failure::Server(error)),
        }
    }
}
