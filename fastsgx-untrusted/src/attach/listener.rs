//! A listener's settings: its path, whom it admits, and who observes its clients.

use std::fs::File;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::{fmt, io};

use crate::{Eid, SocketFault};

/// A process's credentials when it connected, as the kernel reports them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credentials {
    /// The process id, or zero if the process is not visible in the server's namespace.
    pub pid: u32,
    /// The effective user id.
    pub uid: u32,
    /// The effective group id.
    pub gid: u32,
    /// The supplementary group ids.
    pub groups: Vec<u32>,
}

/// What a [`Listener`] reports.
#[derive(Debug)]
#[non_exhaustive]
pub enum ClientEvent<'a> {
    /// A process is about to receive the region. This event precedes all its messages.
    #[non_exhaustive]
    Attached {
        /// The client's eid.
        eid: Eid,
        /// The process's credentials.
        credentials: &'a Credentials,
    },
    /// A client has detached, exited or called `exec`. This event follows all its messages.
    #[non_exhaustive]
    Left {
        /// The client's eid.
        eid: Eid,
    },
    /// A process was refused.
    #[non_exhaustive]
    Refused {
        /// The process's credentials.
        credentials: &'a Credentials,
        /// The error that the process receives.
        fault: &'a SocketFault,
    },
}

type Admit = Box<dyn FnMut(&Credentials) -> bool + Send>;
type Share = Box<dyn FnMut(Eid) -> io::Result<File> + Send>;
type Observe = Box<dyn FnMut(&ClientEvent<'_>) + Send>;

/// A Unix socket for [`Runtime::listen`](crate::Runtime::listen). It admits only this process's
/// user, unless told otherwise.
///
/// Its callbacks run on the acceptor thread. No client is accepted or evicted meanwhile, so keep
/// them short.
///
/// ```
/// use fastsgx_untrusted::{ClientEvent, Listener};
///
/// const OPERATORS: u32 = 37;
///
/// let listener = Listener::new("/run/vault/socket")
///     .admit(|who| who.gid == OPERATORS || who.groups.contains(&OPERATORS))
///     .observe(|event| {
///         if let ClientEvent::Attached { eid, credentials, .. } = event {
///             println!("process {} is {eid}", credentials.pid);
///         }
///     });
/// ```
#[must_use]
pub struct Listener {
    pub(crate) path: PathBuf,
    pub(super) bound: Option<UnixListener>,
    pub(super) admitters: Vec<Admit>,
    pub(super) observers: Vec<Observe>,
    pub(super) share: Option<Share>,
}

impl Listener {
    /// Creates a listener for a socket at `path`, whose folder must exist.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let (admitters, observers) = Default::default();
        Listener { path: path.into(), bound: None, admitters, observers, share: None }
    }

    /// Accepts on a socket that listens at the path already, as one from a service manager does. Its
    /// file keeps its mode, and is not removed.
    pub fn bound(mut self, socket: UnixListener) -> Self {
        self.bound = Some(socket);
        self
    }

    /// Also admits the processes for which `admit` returns `true`. The socket file's mode then lets
    /// any user connect.
    pub fn admit(mut self, admit: impl FnMut(&Credentials) -> bool + Send + 'static) -> Self {
        self.admitters.push(Box::new(admit));
        self
    }

    /// Gives each client the file that `open` returns, for
    /// [`take_shared_file`](crate::Attachment::take_shared_file). An error refuses the client.
    pub fn share(mut self, open: impl FnMut(Eid) -> io::Result<File> + Send + 'static) -> Self {
        self.share = Some(Box::new(open));
        self
    }

    /// Adds a callback for each event. Callbacks run in the order in which they were added.
    pub fn observe(mut self, observe: impl FnMut(&ClientEvent<'_>) + Send + 'static) -> Self {
        self.observers.push(Box::new(observe));
        self
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("path", &self.path).finish_non_exhaustive()
    }
}
