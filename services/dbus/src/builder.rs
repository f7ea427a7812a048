//! A connection's settings.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use fastsgx_untrusted::Enclave;
use zruntime::SharedRuntime;

use crate::deadlines::Deadlines;
use crate::enclave::EnclaveProxy;
use crate::outbox::Outbox;
use crate::shared::{run_timers, Shared};
use crate::state::{Limits, State};
use crate::{dispatch, socket, Connection, Error};

/// D-Bus's longest array, less room for what a frame adds.
const LONGEST_BODY: usize = 63 << 20;

/// Every connection that leaves the bus. One rule for all has no race with a peer that leaves early.
const DEPARTURES: &str = "type='signal',sender='org.freedesktop.DBus',interface='org.freedesktop.DBus',member='NameOwnerChanged',arg2=''";

/// Of `RequestName`: a flag, and a result.
const DO_NOT_QUEUE: u32 = 4;
const PRIMARY_OWNER: u32 = 1;

/// Makes a [`Connection`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    enclave: Enclave,
    address: Option<String>,
    name: Option<String>,
    timeout: Duration,
    limits: Limits,
}

impl Builder {
    /// For an enclave whose start routine calls `fastsgx_dbus_enclave::serve`, and does not wait.
    pub fn new(enclave: Enclave) -> Self {
        let limits = Limits { max_body_len: 4 << 20, max_unreceived: 64 << 20 };
        Builder { enclave, address: None, name: None, timeout: Duration::from_secs(25), limits }
    }

    /// The bus, such as `unix:path=/run/dbus/system_bus_socket`. The default is the session bus.
    pub fn address(mut self, address: impl Into<String>) -> Self {
        self.address = Some(address.into());
        self
    }

    /// A well-known name to own. By default a connection has only its unique name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// How long a handshake, a call or a send may take: 25 seconds by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The most bytes in a body, sent or received: 4 MiB by default. More than 63 MiB, which is
    /// what D-Bus has room for, counts as that. The enclave's heap must hold three times this.
    pub fn max_body_len(mut self, bytes: usize) -> Self {
        self.limits.max_body_len = bytes.min(LONGEST_BODY);
        self
    }

    /// The bytes of calls and signals that may wait for [`Connection::receive`]: 64 MiB by default.
    ///
    /// Further ones wait in the bus. But while a call or a handshake of this connection needs the
    /// bus to be read, each of them ends its channel with [`Error::Overrun`].
    pub fn max_unreceived(mut self, bytes: usize) -> Self {
        self.limits.max_unreceived = bytes.max(1);
        self
    }

    /// Loads the enclave, connects to the bus and takes the name.
    ///
    /// # Errors
    ///
    /// [`Error::Enclave`], [`Error::NoEndpoint`], [`Error::NoBus`] and [`Error::NameTaken`];
    /// [`Error::Zbus`] for a name that is invalid, and [`Error::Denied`] for one that the bus forbids.
    pub async fn connect(self) -> Result<Connection, Error> {
        let Builder { enclave, address, name, timeout, limits } = self;
        let enclave = EnclaveProxy::start(enclave, limits.max_body_len)?;
        let runtime = SharedRuntime::current().map_err(zbus::Error::from)?;
        let stream = runtime.timeout(timeout, socket::connect(&runtime, address.as_deref())).await;
        let stream = stream
            .unwrap_or_else(|_| Err(std::io::Error::from(std::io::ErrorKind::TimedOut).into()));
        let stream = stream.map_err(|source| Error::NoBus { address, source })?;

        let bus = zbus::Connection::from(&stream);
        let state = State::new(
            bus.unique_name().ok_or(Error::Disconnected)?,
            limits,
            enclave,
            Outbox::new(bus.clone()),
            Deadlines::new(timeout),
        );
        let (unique_name, state, dispatcher) =
            (Arc::clone(&state.name), Mutex::new(state), OnceLock::new());
        let shared = Arc::new(Shared { name: unique_name, limits, state, dispatcher });
        let task = runtime.spawn("fastsgx-dbus", dispatch::run(Arc::downgrade(&shared), stream));
        let _ = shared.dispatcher.set(task);
        let (timer_thread, timed) =
            (thread::Builder::new().name("fastsgx-dbus".into()), Arc::downgrade(&shared));
        timer_thread.spawn(move || run_timers(&timed)).map_err(zbus::Error::from)?;

        let connection = Connection(shared);
        connection.ask_bus::<()>("AddMatch", &DEPARTURES).await?;
        if let Some(name) = name {
            zbus::names::WellKnownName::try_from(name.as_str())?;
            if connection.ask_bus::<u32>("RequestName", &(&name, DO_NOT_QUEUE)).await?
                != PRIMARY_OWNER
            {
                return Err(Error::NameTaken(name));
            }
        }
        Ok(connection)
    }
}
