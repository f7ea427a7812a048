//! The two clients: one with a socket of its own, and one in an enclave.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use fastsgx_attest::{collateral, Verified, Verifier};
use fastsgx_trusted::service::__private::{DeserializeOwned, Serialize};
use fastsgx_trusted::service::Invocation;
use fastsgx_trusted::{Eid, Error, Flaw, Worker};
use rustls::pki_types::UnixTime;

use super::caller::{Call, Caller, Socket};
use crate::certificate::Certificate;
use crate::dialing::{self, DialingClient};
use crate::error::TlsError;

const DIALER: DialingClient = DialingClient(Eid::HOST);
/// How long a dialer may take to connect, after the calls of others that it serves first.
const DIAL_TIMEOUT: Duration = Duration::from_secs(120);

/// Makes typed calls to an enclave's [`Server`](crate::Server) from any program. It needs no runtime.
///
/// A call goes to that server, whatever eid its service's client holds.
#[derive(Debug)]
pub struct Client {
    stream: TcpStream,
    caller: Caller,
    server: Verified,
}

fn direct(stream: &TcpStream) -> impl Socket + '_ {
    move |bytes: &[u8], timeout| Ok(dialing::exchange(stream, bytes, timeout)?)
}

impl Client {
    /// Connects, and verifies the server's quote.
    ///
    /// # Errors
    ///
    /// [`TlsError::Refused`], [`TlsError::Tls`] and [`TlsError::Io`].
    pub fn connect(address: impl ToSocketAddrs, verifier: Verifier) -> Result<Self, TlsError> {
        let stream = dialing::connect(address)?;
        let (caller, server) = Caller::connect(&mut direct(&stream), verifier, None)?;
        Ok(Client { stream, caller, server })
    }

    /// Returns the enclave at the other end.
    pub fn server(&self) -> &Verified {
        &self.server
    }

    /// Sets how long the server may be silent while this client waits, which is a minute by default.
    /// After a timeout the call may still run, and the connection stays usable.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.caller.timeout = timeout;
    }

    /// Makes a call, and waits for the method's result.
    ///
    /// # Errors
    ///
    /// [`TlsError::Call`] as for a call in the clear, except that the host cannot forge it. After
    /// [`TlsError::Tls`] or [`TlsError::Io`], the method may or may not have run.
    pub fn call<A: Serialize, R: DeserializeOwned>(
        &mut self,
        call: Invocation<A, R>,
    ) -> Result<R, TlsError> {
        self.start(call).and_then(|call| self.collect(call))
    }

    /// Sends a request, and leaves its result to be collected later. While 256 calls have no reply, it
    /// waits for one. It fails as [`call`](Self::call) does.
    pub fn start<A: Serialize, R: DeserializeOwned>(
        &mut self,
        call: Invocation<A, R>,
    ) -> Result<Call<R>, TlsError> {
        self.caller.start(&mut direct(&self.stream), call)
    }

    /// Waits for the result of one of its calls, in any order. It fails as [`call`](Self::call) does.
    pub fn collect<R: DeserializeOwned>(&mut self, call: Call<R>) -> Result<R, TlsError> {
        self.caller.collect(&mut direct(&self.stream), call)
    }
}

/// A [`Client`] in an enclave, which can attest itself too. The host must run a `Dialer`.
///
/// Its methods do what those of [`Client`] do, and fail in the same ways.
#[derive(Debug)]
pub struct EnclaveClient {
    socket: u64,
    caller: Caller,
    server: Verified,
}

fn through_host(worker: &mut Worker, socket: u64) -> impl Socket + '_ {
    move |bytes: &[u8], timeout| answer(DIALER.exchange(socket, bytes, timeout).call(worker)?)
}

fn answer<T>(answer: Result<T, String>) -> Result<T, TlsError> {
    Ok(answer.map_err(io::Error::other)?)
}

impl EnclaveClient {
    /// Connects to the server that the host's dialer knows as `name`, and verifies its quote. If that
    /// server requires attestation, pass this enclave's [attested](Certificate::attested) certificate.
    ///
    /// In TLS 1.3, the first call is the one that fails if the server refuses this enclave.
    pub fn connect(
        worker: &mut Worker,
        name: &str,
        verifier: Verifier,
        own: Option<&Certificate>,
    ) -> Result<Self, TlsError> {
        if let Some(own) = own {
            if let Some(quote) = own.begin_renewal(UnixTime::now().as_secs()) {
                own.finish_renewal(collateral(worker, &quote));
            }
        }
        let socket = answer(match DIALER.connect(name).call_timeout(worker, DIAL_TIMEOUT) {
            Err(Error::TimedOut | Error::BadRequest { flaw: Flaw::UnknownService, .. }) => {
                Err("the host runs no Dialer, or it has not answered for two minutes".into())
            }
            dialed => dialed?,
        })?;
        let connected = Caller::connect(&mut through_host(worker, socket), verifier, own);
        let (caller, server) =
            connected.inspect_err(|_| _ = DIALER.close(socket).notify(worker))?;
        Ok(EnclaveClient { socket, caller, server })
    }

    /// See [`Client::server`].
    pub fn server(&self) -> &Verified {
        &self.server
    }

    /// See [`Client::set_timeout`].
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.caller.timeout = timeout;
    }

    /// See [`Client::call`].
    pub fn call<A: Serialize, R: DeserializeOwned>(
        &mut self,
        worker: &mut Worker,
        call: Invocation<A, R>,
    ) -> Result<R, TlsError> {
        self.start(worker, call).and_then(|call| self.collect(worker, call))
    }

    /// See [`Client::start`].
    pub fn start<A: Serialize, R: DeserializeOwned>(
        &mut self,
        worker: &mut Worker,
        call: Invocation<A, R>,
    ) -> Result<Call<R>, TlsError> {
        self.caller.start(&mut through_host(worker, self.socket), call)
    }

    /// See [`Client::collect`].
    pub fn collect<R: DeserializeOwned>(
        &mut self,
        worker: &mut Worker,
        call: Call<R>,
    ) -> Result<R, TlsError> {
        self.caller.collect(&mut through_host(worker, self.socket), call)
    }

    /// Has the host close the socket. That of a client which is only dropped stays open until the
    /// dialer needs its place.
    pub fn close(self, worker: &mut Worker) {
        // If the host is gone, so is the socket.
        let _ = DIALER.close(self.socket).notify(worker);
    }
}
