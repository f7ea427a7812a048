//! TLS that ends inside an enclave.
//!
//! In the enclave, a [`Server`] runs rustls for many connections on one worker. On the host, a `Relay`
//! owns the sockets and passes their ciphertext through the queues. A [`Client`] in any program
//! verifies the enclave's quote during the handshake, and then makes typed calls.
//!
//! ```
//! use fastsgx_attest::{Policy, Quoter, Verifier};
//! use fastsgx_tls::{Certificate, Client, Port, Relay, Server};
//! use fastsgx_trusted::{service, Eid, Error, Worker};
//! use fastsgx_untrusted::{initialize, Enclave};
//!
//! #[service]
//! trait Greeter {
//!     fn greet(&self, name: &str) -> String;
//! }
//!
//! struct English;
//!
//! impl Greeter for English {
//!     fn greet(&self, name: &str) -> String {
//!         format!("Hello, {name}")
//!     }
//! }
//!
//! // The enclave
//! fn start_routine(worker: &mut Worker) -> Result<(), Error> {
//!     let certificate = Certificate::attested(worker, &["localhost"]).map_err(|_| Error::App(1))?;
//!     Server::new(Port(1), certificate).serve_calls(worker, GreeterDispatcher(English))
//! }
//!
//! // Its host
//! let (runtime, _) = initialize([Enclave::native(start_routine)])?;
//! Quoter::insecure_development()?.spawn(&runtime)?;
//! runtime.new_worker(Eid(1))?;
//! let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
//! let address = listener.local_addr()?;
//! let _relay = Relay::new(listener).start(&runtime, Eid(1), Port(1))?;
//!
//! // A client. A native enclave proves nothing, so the client must allow it explicitly.
//! let verifier = Verifier::new(Policy::new().allow_insecure_native()).allow_insecure_development();
//! let mut client = Client::connect(address, verifier)?;
//! assert_eq!(client.call(GreeterClient(Eid(1)).greet("Ada"))?, "Hello, Ada");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod calls;
mod certificate;
mod count;
mod crypto;
mod dialing;
mod error;
#[cfg(feature = "host")]
mod host;
mod key;
mod server;
mod verifier;

pub use batch::Port;
pub use calls::{Call, Client, EnclaveClient};
pub use certificate::Certificate;
pub use dialing::{Dialing, DialingClient, DialingDispatcher, Exchanged};
pub use error::TlsError;
#[cfg(feature = "host")]
pub use host::{Dialer, Relay, RelayHandle};
pub use key::Key;
pub use rustls;
pub use server::{Connection, Protocol, Sender, Server};
pub use verifier::{client_config, AttestedVerifier};
