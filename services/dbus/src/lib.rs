//! Attested, encrypted channels between enclaves, over an unmodified D-Bus.
//!
//! A [`Connection`] owns an enclave and a place on a bus, and opens [`Channel`]s to other names.
//! The enclave runs `fastsgx_dbus_enclave::serve`, which holds the keys and decides whom to accept.
//! Bodies and their signatures are encrypted, and the routing fields are authenticated.
//!
//! ```no_run
//! use fastsgx_dbus::{zbus, Builder, Error, Incoming};
//! use fastsgx_untrusted::Enclave;
//!
//! async fn greet() -> Result<(), Error> {
//!     let enclave = Enclave::signed("greeter.signed.so");
//!     let connection = Builder::new(enclave).name("org.example.Greeter").connect().await?;
//!     loop {
//!         if let Incoming::Call(call) = connection.receive().await? {
//!             let greeting = call.body().deserialize::<&str>().map(|name| format!("Hello, {name}"));
//!             // An error here concerns one caller.
//!             let _ = match greeting {
//!                 Ok(greeting) => call.reply(&greeting).await,
//!                 Err(error) => call.reply_error("org.example.BadName", &error.to_string()).await,
//!             };
//!         }
//!     }
//! }
//!
//! let greeting: String = zbus::block_on(async {
//!     let connection = Builder::new(Enclave::signed("client.signed.so")).connect().await?;
//!     let channel = connection.open("org.example.Greeter").await?;
//!     channel.call("/", "org.example.Greeter", "Greet", &"Ada").await?.deserialize()
//! })?;
//! # Ok::<(), Error>(())
//! ```
//!
//! Any executor and any thread can await these calls. They are fastest inside the one
//! [`zbus::block_on`] that made the connection: the socket, the enclave and the caller then share a
//! thread. The enclave runs on the thread that polls, for one message of a connection at a time.

mod body;
mod builder;
mod channel;
mod codec;
mod connection;
mod deadlines;
mod delivery;
mod dispatch;
mod enclave;
mod ending;
mod envelope;
mod error;
mod link;
mod message;
mod outbox;
mod shared;
mod socket;
mod standard;
mod state;

pub use body::Body;
pub use builder::Builder;
pub use channel::Channel;
pub use connection::Connection;
pub use error::Error;
pub use message::{Call, Incoming, Message};
pub use zbus;
