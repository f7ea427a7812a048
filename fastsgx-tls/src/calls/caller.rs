//! The TLS and the open calls of a client, whatever carries its bytes.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, BufRead, ErrorKind, Write};
use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fastsgx_attest::{Refusal, Verified, Verifier};
use fastsgx_trusted::service::__private::{DeserializeOwned, Serialize, Typed};
use fastsgx_trusted::service::Invocation;
use fastsgx_trusted::Error;
use rustls::pki_types::{ServerName, UnixTime};
use rustls::ClientConnection;

use super::frame::{Frame, MAX_OPEN_CALLS, PROTOCOL};
use crate::certificate::Certificate;
use crate::dialing::{Exchanged, EXCHANGE_LEN};
use crate::error::TlsError;
use crate::verifier::{client_config, AttestedVerifier};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// Does one [exchange](crate::Dialing::exchange) on the client's socket.
pub(super) trait Socket: FnMut(&[u8], Duration) -> Result<Exchanged, TlsError> {}
impl<F: FnMut(&[u8], Duration) -> Result<Exchanged, TlsError>> Socket for F {}

type Reply = Arc<OnceLock<Result<Vec<u8>, Error>>>;

/// A call that a client has started. Dropping it discards its result.
#[must_use = "dropping a call discards its result"]
pub struct Call<R> {
    number: u32,
    reply: Reply,
    reader: Typed<R>,
}

impl<R> fmt::Debug for Call<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("number", &self.number).finish_non_exhaustive()
    }
}

pub(super) struct Caller {
    tls: ClientConnection,
    unsent: Vec<u8>,
    /// The start of a reply.
    plaintext: Vec<u8>,
    open: HashMap<u32, Reply>,
    last_number: u32,
    pub(super) timeout: Duration,
}

impl Caller {
    /// Makes the handshake, and returns the server's enclave too.
    pub(super) fn connect(
        socket: &mut impl Socket,
        verifier: Verifier,
        own: Option<&Certificate>,
    ) -> Result<(Self, Verified), TlsError> {
        let mut config = client_config(verifier.clone());
        config.alpn_protocols = vec![PROTOCOL.into()];
        if let Some(own) = own {
            config.client_auth_cert_resolver = Arc::new(own.clone());
        }
        // The quote says who the server is, so no name is sent or checked.
        let mut tls =
            ClientConnection::new(config.into(), ServerName::from(Ipv4Addr::UNSPECIFIED))?;
        tls.set_buffer_limit(None);
        let mut caller = Caller {
            tls,
            unsent: Vec::new(),
            plaintext: Vec::new(),
            open: HashMap::new(),
            last_number: 0,
            timeout: DEFAULT_TIMEOUT,
        };
        caller.exchange_until(socket, |it| !it.tls.is_handshaking() && it.unsent.is_empty())?;
        if caller.tls.alpn_protocol().is_none() {
            return Err(failure(ErrorKind::InvalidData, "the server does not serve typed calls"));
        }
        // rustls has had the certificate verified, and has no way to pass on the result.
        let certificate = caller.tls.peer_certificates().and_then(<[_]>::first);
        let server = AttestedVerifier::new(verifier)
            .verify(certificate.ok_or(Refusal::NoQuote)?, UnixTime::now())?;
        Ok((caller, server))
    }

    pub(super) fn start<A: Serialize, R: DeserializeOwned>(
        &mut self,
        socket: &mut impl Socket,
        call: Invocation<A, R>,
    ) -> Result<Call<R>, TlsError> {
        self.exchange_until(socket, |it| it.open.len() < MAX_OPEN_CALLS)?;
        // After 2^32 calls, a number may belong to a call that is still open.
        let mut numbers = (1..).map(|step| self.last_number.wrapping_add(step));
        let number = numbers.find(|it| !self.open.contains_key(it)).expect("few calls are open");
        let request =
            call.__send(|_, mid, bytes| Frame { number, label: mid.0, bytes }.encode())?;
        self.tls.writer().write_all(&request)?;
        let reply = Reply::default();
        self.last_number = number;
        self.open.insert(number, Arc::clone(&reply));
        self.exchange_until(socket, |it| it.unsent.is_empty())?;
        Ok(Call { number, reply, reader: call.__result() })
    }

    pub(super) fn collect<R: DeserializeOwned>(
        &mut self,
        socket: &mut impl Socket,
        call: Call<R>,
    ) -> Result<R, TlsError> {
        let is_open =
            |it: &Self| it.open.get(&call.number).is_some_and(|it| Arc::ptr_eq(it, &call.reply));
        self.exchange_until(socket, |it| !is_open(it))?;
        let reply = call.reply.get();
        let reply =
            reply.ok_or(failure(ErrorKind::InvalidInput, "the call is another client's"))?;
        Ok(call.reader.read_private(reply.as_ref().map_err(|&error| error)?)?)
    }

    fn exchange_until(
        &mut self,
        socket: &mut impl Socket,
        is_done: impl Fn(&Self) -> bool,
    ) -> Result<(), TlsError> {
        loop {
            while self.tls.wants_write() {
                self.tls.write_tls(&mut self.unsent)?;
            }
            if is_done(self) {
                return Ok(());
            }
            // After a failure, this gives the same error again.
            self.tls.process_new_packets()?;
            let offered = self.unsent.len().min(EXCHANGE_LEN);
            match socket(&self.unsent[..offered], self.timeout)? {
                Exchanged::Wrote(len) => drop(self.unsent.drain(..len.min(offered))),
                Exchanged::Read(input) if input.is_empty() => {
                    return Err(failure(
                        ErrorKind::UnexpectedEof,
                        "the server has ended the connection",
                    ))
                }
                Exchanged::Read(input) => self.receive(&input)?,
                Exchanged::TimedOut => {
                    return Err(failure(ErrorKind::TimedOut, "the server has not answered in time"))
                }
            }
        }
    }

    /// Decrypts `input`, and gives each whole reply to its call.
    fn receive(&mut self, mut input: &[u8]) -> Result<(), TlsError> {
        let mut outcome = Ok(());
        while outcome.is_ok() && !input.is_empty() && self.tls.read_tls(&mut input)? != 0 {
            outcome = self.tls.process_new_packets().map(drop);
            while let Ok(chunk @ [_, ..]) = self.tls.reader().fill_buf() {
                let len = chunk.len();
                self.plaintext.extend_from_slice(chunk);
                self.tls.reader().consume(len);
            }
        }
        let mut used = 0;
        while let Some(frame) = Frame::read(&self.plaintext[used..])? {
            used += frame.encoded_len();
            if let Some(reply) = self.open.remove(&frame.number) {
                reply.get_or_init(|| frame.outcome());
            }
        }
        self.plaintext.drain(..used);
        Ok(outcome?)
    }
}

fn failure(kind: ErrorKind, text: &str) -> TlsError {
    io::Error::new(kind, text).into()
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").field("open_calls", &self.open.len()).finish_non_exhaustive()
    }
}
