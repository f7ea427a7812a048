//! A process's connection to the server, and its operations that never block.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use fastsgx_semaphore_trusted::wire::{
    self, Head, Naming, Op, Status, IS_ANONYMOUS, PLAIN, SERVER,
};
use fastsgx_untrusted::{attach, Attachment, HostError, Inheritance, Payload, Worker};

use crate::hints::Hints;
use crate::pool::WorkerPool;
use crate::{sys, Handle, Refusal, SemaphoreError, Statistics};

pub(crate) type Result<T> = std::result::Result<T, SemaphoreError>;

/// A process's connection to `fastsgx-semd`. Any number of threads can use it at once.
///
/// The server knows it by its user and groups. Dropping it closes its semaphores. In a forked child its
/// operations fail, so connect again there.
///
/// Every operation can give [`SemaphoreError::Runtime`] if the server has died or stopped, and one
/// with a handle [`Refusal::Gone`].
pub struct Client {
    pub(crate) pool: WorkerPool,
    pub(crate) hints: Hints,
    pub(crate) attachment: Attachment,
}

#[inline]
pub(crate) fn read<const N: usize>(reply: Payload) -> Result<(Status, [u64; N])> {
    let mut bytes = [0; 64];
    let len = reply.copy_to(&mut bytes).map_err(|_| Refusal::Malformed)?;
    Ok(wire::read_reply(&bytes[..len])?)
}

impl Client {
    /// Attaches to the server at `socket`.
    ///
    /// # Errors
    ///
    /// The errors of [`attach`].
    pub fn connect(socket: impl AsRef<Path>) -> std::result::Result<Self, HostError> {
        Client::new(attach(socket)?)
    }

    /// Attaches in a forked child, through its parent's socket.
    #[doc(hidden)]
    pub fn connect_through(
        parent: &Inheritance,
        timeout: Duration,
    ) -> std::result::Result<Self, HostError> {
        Client::new(parent.attach(timeout)?)
    }

    #[doc(hidden)]
    pub fn inheritance(&self) -> &Inheritance {
        self.attachment.inheritance()
    }

    fn new((mut attachment, worker): (Attachment, Worker)) -> std::result::Result<Self, HostError> {
        let file = attachment.take_shared_file();
        let file = file.ok_or_else(|| std::io::Error::other("it is not fastsgx-semd"));
        let hints = file.and_then(|file| Hints::map(&file));
        let hints = hints.map_err(|error| HostError::os("map the server's hints", error))?;
        Ok(Client { pool: WorkerPool::new(worker, hints.server_worker()), hints, attachment })
    }

    /// Sends a request, runs `then`, and waits for the reply.
    #[inline]
    fn ask<const N: usize>(
        &self,
        request: &[u8],
        then: impl FnOnce(),
    ) -> Result<(Status, [u64; N])> {
        self.pool.with(&self.attachment, |pooled| {
            let call = pooled.worker.start_call(SERVER, PLAIN, request)?;
            then();
            pooled.await_reply(&call, None);
            read(pooled.worker.collect(call)?)
        })
    }

    #[inline]
    fn on<const N: usize>(
        &self,
        op: Op,
        handle: Handle,
        number: u64,
    ) -> Result<(Status, [u64; N])> {
        self.ask(&Head::new(op, handle, number).encode(), || ())
    }

    /// Sends a request that may remove the semaphore, and has its waiters ask the server again.
    fn remove<const N: usize>(&self, head: Head) -> Result<(Status, [u64; N])> {
        self.ask(&head.encode(), || {
            if head.handle != Handle::NONE {
                self.hints.of(head.handle).forget();
            }
        })
    }

    fn by_name(&self, head: Head, name: &[u8]) -> Result<Handle> {
        self.ask(&Naming::new(name, &sys::user().encode())?.encode(head), || ())
            .map(wire::handle_of)
    }

    /// Opens a semaphore that exists. Its mode must let this process read and write.
    pub fn open(&self, name: &[u8]) -> Result<Handle> {
        self.by_name(Head::named(Op::Open, 0, 0), name)
    }

    /// Makes and opens a semaphore with `value` tokens, unless the name is taken. `mode` is that of a
    /// file, such as `0o660`; no umask applies.
    pub fn create(&self, name: &[u8], value: u32, mode: u32) -> Result<Handle> {
        self.by_name(Head::named(Op::Create, value, mode), name)
    }

    /// Opens a semaphore, and first [creates](Self::create) it if the name is free.
    pub fn open_or_create(&self, name: &[u8], value: u32, mode: u32) -> Result<Handle> {
        self.by_name(Head::named(Op::OpenOrCreate, value, mode), name)
    }

    /// Frees a name, which only its owner and root may. Its semaphore lasts until everyone has closed it.
    pub fn unlink(&self, name: &[u8]) -> Result<()> {
        self.by_name(Head::named(Op::Unlink, 0, 0), name).map(drop)
    }

    /// Undoes one opening.
    pub fn close(&self, semaphore: Handle) -> Result<()> {
        self.hints.of(semaphore).doubt();
        self.on::<0>(Op::Close, semaphore, 0).map(drop)
    }

    /// Makes a semaphore with `value` tokens and no name. Share it by its [bytes](Handle::to_bytes). It
    /// lasts until it is [destroyed](Self::destroy).
    pub fn create_unnamed(&self, value: u32) -> Result<Handle> {
        self.replace_unnamed(Handle::NONE, value, false)
    }

    /// Removes an unnamed semaphore. Its waiters get [`Refusal::Gone`].
    pub fn destroy(&self, semaphore: Handle) -> Result<()> {
        self.remove::<0>(Head::new(Op::Destroy, semaphore, 0)).map(drop)
    }

    /// Adds a token.
    #[inline]
    pub fn post(&self, semaphore: Handle) -> Result<()> {
        let (hint, request) =
            (self.hints.of(semaphore), Head::new(Op::Post, semaphore, 0).encode());
        let posts = hint.posts();
        let (_, [value]) = self.ask(&request, || hint.announce_post())?;
        hint.note_value(posts, value);
        Ok(())
    }

    /// Like `post`, for a semaphore that this process has open or mapped. If the post cannot fail, it
    /// neither wakes the server nor waits for it. The server handles it before any later request.
    #[doc(hidden)]
    #[inline]
    pub fn post_eagerly(&self, semaphore: Handle) -> Result<()> {
        let hint = self.hints.of(semaphore);
        if !hint.has_room() || self.host_futex().is_none() {
            return self.post(semaphore);
        }
        self.pool.with(&self.attachment, |pooled| {
            let request = Head::new(Op::Post, semaphore, 0).encode();
            pooled.worker.notify_quietly(SERVER, PLAIN, &request)?;
            hint.announce_post();
            Ok(())
        })
    }

    /// Returns `None` once the server has stopped or died. A request then tells which.
    #[inline]
    pub(crate) fn host_futex(&self) -> Option<(*mut u64, u32)> {
        self.attachment.host_futex().ok()?.filter(|_| !self.hints.has_stopped())
    }

    /// The number of tokens.
    pub fn value(&self, semaphore: Handle) -> Result<u32> {
        self.on(Op::Value, semaphore, 0).map(|(_, [value])| value as u32)
    }

    /// What the server holds and has done.
    pub fn statistics(&self) -> Result<Statistics> {
        let mut now = Statistics::from_words(self.on(Op::Statistics, Handle::NONE, 0)?.1);
        now.waiters += self.hints.count_sleepers();
        now.blocked += self.hints.blocked();
        Ok(now)
    }

    /// Lets the server see when this process and all that it forks from now on have ended. Returns whether
    /// that has worked.
    #[doc(hidden)]
    pub fn mark_descendants(&self) -> bool {
        self.hints.keep_mapped()
    }

    /// Like `create_unnamed`, and first destroys `old`. One that `is_anonymous` is also removed once this
    /// process and its [marked descendants](Self::mark_descendants) have ended.
    #[doc(hidden)]
    pub fn replace_unnamed(&self, old: Handle, value: u32, is_anonymous: bool) -> Result<Handle> {
        let number = u64::from(value) | if is_anonymous { IS_ANONYMOUS } else { 0 };
        self.remove(Head::new(Op::Init, old, number)).map(wire::handle_of)
    }

    /// Opens a named semaphore `times` over, by the handle that this process's parent had.
    #[doc(hidden)]
    pub fn inherit(&self, semaphore: Handle, times: u64) -> Result<()> {
        self.on::<0>(Op::Inherit, semaphore, times).map(drop)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // The mark of the descendants stays unless the server has gone. A forked child cannot tell whether
        // that has died, so it keeps the one page that it has inherited.
        if self.hints.has_stopped() || self.attachment.host_futex() == Ok(None) {
            self.hints.unmap_kept();
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("eid", &self.attachment.eid()).finish_non_exhaustive()
    }
}
