//! Where a runtime listens, whom it admits, and what it is told of its clients.

use std::fmt;
use std::path::PathBuf;

use super::SocketFault;
use crate::{Eid, HostError};

/// Who a process was when it connected, as the kernel tells.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credentials {
    /// Its process id, or zero if the server's namespace does not have it.
    pub pid: u32,
    /// Its effective user.
    pub uid: u32,
    /// Its effective group.
    pub gid: u32,
    /// Its other groups.
    pub groups: Vec<u32>,
}

/// What a [`Listener`] reports.
#[derive(Debug)]
#[non_exhaustive]
pub enum ClientEvent<'a> {
    /// A process is about to get the region, so this comes before all its messages.
    #[non_exhaustive]
    Attached {
        /// Its domain.
        eid: Eid,
        /// Who it is.
        credentials: &'a Credentials,
    },
    /// A client has detached, ended or run another program. This comes after all its messages.
    #[non_exhaustive]
    Left {
        /// Its domain.
        eid: Eid,
    },
    /// A process was turned away.
    #[non_exhaustive]
    Refused {
        /// Who it is.
        credentials: &'a Credentials,
        /// What it was told.
        fault: &'a SocketFault,
    },
}

type Admit = Box<dyn FnMut(&Credentials) -> bool + Send>;
type Observe = Box<dyn FnMut(&ClientEvent<'_>) + Send>;

/// A Unix socket for [`Runtime::listen`](crate::Runtime::listen). It admits only this process's
/// user, unless told otherwise.
///
/// Its functions run on one thread of the runtime's. Nobody attaches or is cleared away meanwhile,
/// so keep them short.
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
    pub(super) path: PathBuf,
    pub(super) admitters: Vec<Admit>,
    pub(super) observers: Vec<Observe>,
}

impl Listener {
    /// At this file, whose folder must exist.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Listener { path: path.into(), admitters: Vec::new(), observers: Vec::new() }
    }

    /// Also admits the processes for which `admit` gives `true`. The file's mode then lets anyone
    /// connect and ask.
    pub fn admit(mut self, admit: impl FnMut(&Credentials) -> bool + Send + 'static) -> Self {
        self.admitters.push(Box::new(admit));
        self
    }

    /// Has `observe` called with each event, after those that were given before it.
    pub fn observe(mut self, observe: impl FnMut(&ClientEvent<'_>) + Send + 'static) -> Self {
        self.observers.push(Box::new(observe));
        self
    }

    pub(crate) fn second(self) -> HostError {
        SocketFault::AlreadyListening.at(&self.path)
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("path", &self.path).finish_non_exhaustive()
    }
}
