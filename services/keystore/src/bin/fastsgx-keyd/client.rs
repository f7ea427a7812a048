//! A command's connection to the server that runs.

use std::env;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use fastsgx_keystore::{socket, Connection};
use fastsgx_keystore_protocol::{Answer, Context, Handle, Refusal, Request, Role, Secret};

use crate::error::Result;
use crate::files::{first_line, prompt};
use crate::options::Server;

pub struct Client {
    connection: Connection,
    context: Context,
}

/// Returns the role's name, and the option and the variable that give its PIN.
fn pin_sources(role: Role) -> [&'static str; 3] {
    match role {
        Role::User => ["the user's PIN", "--pin-file", "FASTSGX_KEYD_PIN"],
        Role::Officer => ["the officer's PIN", "--so-pin-file", "FASTSGX_KEYD_SO_PIN"],
    }
}

/// Returns the PIN in `file` or in the environment.
pub fn given_pin(role: Role, file: Option<&Path>) -> Result<Option<Secret>> {
    let from_variable = env::var_os(pin_sources(role)[2]).map(|pin| Secret::new(pin.into_vec()));
    Ok(file.map(first_line).transpose()?.or(from_variable))
}

impl Client {
    pub fn new(server: &Server) -> Result<Self> {
        let path = server.socket();
        let connection =
            Connection::open(&path).map_err(|error| format!("{error}{}", socket::hint(&path)))?;
        Ok(Client { connection, context: Context::default() })
    }

    /// With no PIN, it asks for one.
    pub fn log_in(&mut self, role: Role, pin: Option<Secret>) -> Result<()> {
        let [what, option, variable] = pin_sources(role);
        let pin = pin.map_or_else(|| prompt(what, &format!("{option} or {variable}")), Ok)?;
        let Answer::LoginId(login_id) = self.ask(Request::Login(role, &pin))? else {
            return Err(Refusal::Malformed.into());
        };
        self.context.login_id = Some(login_id);
        Ok(())
    }

    pub fn ask(&self, request: Request<'_>) -> Result<Answer> {
        Ok(self.connection.ask(self.context, &request)?)
    }

    pub fn handles(&self, request: Request<'_>) -> Result<Vec<Handle>> {
        let Answer::Handles(handles) = self.ask(request)? else {
            return Err(Refusal::Malformed.into());
        };
        Ok(handles)
    }
}
