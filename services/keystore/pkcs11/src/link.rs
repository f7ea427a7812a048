//! The connection to the server. When the server restarts, this attaches and logs in again, so sessions
//! and handles stay valid.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use cryptoki_sys::*;
use fastsgx_keystore::{socket, ClientError, Connection};
use fastsgx_keystore_protocol::{
    Answer, Attributes, Context, Handle, LoginId, OwnerSecret, Refusal, Request, Role, Secret,
};
use sha2::{Digest, Sha256};

use crate::status::{self, log_once, Result};
use crate::sync::lock;

/// The first request that finds the server gone waits this often for a new one.
const RESTART_POLLS: u32 = 100;
const RESTART_POLL: Duration = Duration::from_millis(20);

/// The state that a forked child inherits. libp11 gives up for good if a child cannot open a session or
/// log in, and with this state neither needs the server.
#[derive(Clone, Default)]
pub(crate) struct Inherited {
    /// Where its server is, once it has had a connection.
    pub(crate) socket: Option<PathBuf>,
    pub(crate) has_token: bool,
    /// A hash of the role and the PIN that it is logged in with.
    login: Option<[u8; 32]>,
}

struct Login {
    role: Role,
    pin: Secret,
    login_id: LoginId,
}

pub(crate) struct Link {
    socket: PathBuf,
    connection: Mutex<Option<Arc<Connection>>>,
    login: Mutex<Option<Login>>,
    logouts: AtomicU32,
    pub(crate) inherited: &'static Mutex<Inherited>,
    /// A cache of private keys' attributes, which saves each signature a request.
    pub(crate) keys: Mutex<HashMap<CK_OBJECT_HANDLE, Arc<Attributes>>>,
}

impl Link {
    pub(crate) fn new(
        socket: PathBuf,
        connection: Option<Arc<Connection>>,
        inherited: &'static Mutex<Inherited>,
    ) -> Self {
        let (login, logouts, keys) = Default::default();
        Link { socket, connection: Mutex::new(connection), login, logouts, inherited, keys }
    }

    /// The connection. It makes a new one if there is none, or only the one that has `failed`.
    fn connection(&self, failed: Option<&Arc<Connection>>) -> Result<Arc<Connection>> {
        let mut current = lock(&self.connection);
        let was_lost = current
            .take_if(|current| failed.is_some_and(|failed| Arc::ptr_eq(current, failed)))
            .is_some();
        if let Some(connection) = &*current {
            return Ok(Arc::clone(connection));
        }
        let socket = &self.socket;
        let mut opened = Connection::open(socket);
        for _ in (0..RESTART_POLLS).filter(|_| was_lost) {
            if opened.is_err() {
                thread::sleep(RESTART_POLL);
                opened = Connection::open(socket);
            }
        }
        let connection = Arc::new(opened.map_err(|error| {
            log_once(format!("{error}{}", socket::hint(socket)));
            CKR_DEVICE_REMOVED
        })?);
        lock(self.inherited).socket = Some(socket.clone());
        Ok(Arc::clone(current.insert(connection)))
    }

    /// Sends a request. If the server is lost, it retries once over a new connection, where that is
    /// safe.
    fn send(
        &self,
        context: Context,
        request: &Request<'_>,
    ) -> Result<std::result::Result<Answer, ClientError>> {
        let connection = self.connection(None)?;
        Ok(match connection.ask(context, request) {
            Err(ClientError::Lost { was_sent, .. }) if !was_sent || request.is_repeatable() => {
                self.connection(Some(&connection))?.ask(context, request)
            }
            // A child's connection may have read the key of a server that has restarted since.
            Err(ClientError::Impostor) => self.connection(Some(&connection))?.ask(context, request),
            answer => answer,
        })
    }

    pub(crate) fn ask(&self, request: Request<'_>) -> Result<Answer> {
        self.ask_in(Context::default(), request)
    }

    /// Sends a request whose outcome depends on its session. This adds the login to `context`.
    pub(crate) fn ask_in(&self, context: Context, request: Request<'_>) -> Result<Answer> {
        let login_id = lock(&self.login).as_ref().map(|login| login.login_id);
        let context = Context { login_id, logouts: self.logouts.load(Relaxed), ..context };
        match self.send(context, &request)? {
            Err(ClientError::Refused(Refusal::StaleLogin)) => {
                self.send(Context { login_id: self.renew(login_id)?, ..context }, &request)?
            }
            answer => answer,
        }
        .map_err(status::of)
    }

    /// Tells the server that something has ended. One that does not hear it has gone, and has forgotten it.
    pub(crate) fn tell(&self, context: Context, request: Request<'_>) {
        let connection = lock(&self.connection).clone();
        let _ = connection.map(|connection| connection.ask(context, &request));
    }

    /// Returns `None` unless this is root or the server's own user.
    pub(crate) fn owner_secret(&self) -> Option<OwnerSecret> {
        socket::read(&self.socket, socket::OWNER).ok()
    }

    fn request_login(&self, role: Role, pin: &[u8]) -> Result<LoginId> {
        match self.send(Context::default(), &Request::Login(role, pin))?.map_err(status::of)? {
            Answer::LoginId(login_id) => Ok(login_id),
            _ => Err(CKR_DEVICE_ERROR),
        }
    }

    /// Logs in again, unless another thread has. A PIN that no longer works is forgotten.
    fn renew(&self, stale: Option<LoginId>) -> Result<Option<LoginId>> {
        let mut current = lock(&self.login);
        if let Some(login) = current.as_mut().filter(|login| Some(login.login_id) == stale) {
            match self.request_login(login.role, &login.pin) {
                Ok(login_id) => login.login_id = login_id,
                Err(
                    CKR_PIN_INCORRECT | CKR_USER_PIN_NOT_INITIALIZED | CKR_TOKEN_NOT_RECOGNIZED,
                ) => {
                    log_once(
                        "the PIN has changed, so this login has ended; log in with the new one"
                            .into(),
                    );
                    *current = None;
                }
                Err(status) => return Err(status),
            }
        }
        Ok(current.as_ref().map(|login| login.login_id))
    }

    pub(crate) fn role(&self) -> Option<Role> {
        lock(&self.login).as_ref().map(|login| login.role)
    }

    pub(crate) fn log_in(&self, role: Role, pin: &[u8]) -> Result {
        let mut current = lock(&self.login);
        if let Some(login) = &*current {
            return Err(if login.role == role {
                CKR_USER_ALREADY_LOGGED_IN
            } else {
                CKR_USER_ANOTHER_ALREADY_LOGGED_IN
            });
        }
        let digest =
            Some(Sha256::new().chain_update([role as u8]).chain_update(pin).finalize().into());
        let login_id = match self.request_login(role, pin) {
            // The server will refuse this login id as stale, and the PIN is checked then.
            Err(CKR_DEVICE_REMOVED) if lock(self.inherited).login == digest => LoginId::default(),
            login_id => login_id?,
        };
        lock(self.inherited).login = digest;
        *current = Some(Login { role, login_id, pin: Secret::new(pin.into()) });
        Ok(())
    }

    pub(crate) fn log_out(&self) -> Result {
        lock(&self.keys).clear();
        let login = lock(&self.login).take().ok_or(CKR_USER_NOT_LOGGED_IN)?;
        lock(self.inherited).login = None;
        self.logouts.fetch_add(1, Relaxed);
        self.tell(
            Context { login_id: Some(login.login_id), ..Context::default() },
            Request::Logout,
        );
        Ok(())
    }

    pub(crate) fn set_pin(&self, old: &[u8], new: &[u8]) -> Result {
        self.ask(Request::SetPin { old, new })?;
        lock(&self.login).iter_mut().for_each(|login| login.pin = Secret::new(new.into()));
        Ok(())
    }

    pub(crate) fn bytes(&self, request: Request<'_>) -> Result<Secret> {
        let Answer::Bytes(bytes) = self.ask(request)? else { return Err(CKR_DEVICE_ERROR) };
        Ok(bytes)
    }

    pub(crate) fn handles(&self, context: Context, request: Request<'_>) -> Result<Vec<Handle>> {
        let Answer::Handles(handles) = self.ask_in(context, request)? else {
            return Err(CKR_DEVICE_ERROR);
        };
        Ok(handles)
    }

    pub(crate) fn attributes(&self, object: Handle) -> Result<Attributes> {
        let Answer::Attributes(attributes) = self.ask(Request::Attributes(object))? else {
            return Err(CKR_DEVICE_ERROR);
        };
        Ok(attributes)
    }
}
