//! The same two methods, in the clear on zbus and over a channel.
//!
//! zbus has its best settings: each side is a task inside one `block_on`, arrays are copied whole,
//! the destination is a unique name, no call has a timeout, and the server reads the message stream
//! with no object server. One thread serves both contenders, so the scheduler treats them alike.

use std::sync::mpsc;
use std::thread;

use fastsgx_dbus::{Builder, Channel, Connection, Error, Incoming};
use fastsgx_untrusted::Enclave;
use futures::StreamExt;
use serde_bytes::Bytes;
use zbus::message::Type;
use zbus::MessageStream;
use zruntime::spawn;

const PATH: &str = "/org/fastsgx/Bench";
const INTERFACE: &str = "org.fastsgx.Bench";

/// A method that takes an array, and returns a number.
pub const PUT: &str = "Put";
/// A method that takes an array, and returns it.
pub const ECHO: &str = "Echo";

/// Depends on the length and on both ends. Reading every byte would hide some of the overhead.
fn digest(bytes: &[u8]) -> u64 {
    let [first, last] =
        [bytes.first_chunk(), bytes.last_chunk()].map(|word| u64::from_le_bytes(*word.unwrap()));
    first.wrapping_mul(3).wrapping_add(last).wrapping_add(bytes.len() as u64)
}

async fn serve_clear(mut stream: MessageStream) -> zbus::Result<()> {
    let connection = zbus::Connection::from(&stream);
    while let Some(message) = stream.next().await.transpose()? {
        if message.message_type() == Type::MethodCall {
            let (header, body) = (message.header(), message.body());
            let bytes: &Bytes = body.deserialize()?;
            match header.member().is_some_and(|member| member == ECHO) {
                true => connection.reply(&header, &bytes).await?,
                false => connection.reply(&header, &digest(bytes)).await?,
            }
        }
    }
    Ok(())
}

async fn serve_sealed(connection: Connection) -> Result<(), Error> {
    while let Incoming::Call(call) = connection.receive().await? {
        let body = call.body().clone();
        let bytes: &Bytes = body.deserialize()?;
        match call.member() == ECHO {
            true => call.reply(bytes).await?,
            false => call.reply(&digest(bytes)).await?,
        }
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contender {
    Clear,
    Sealed,
}

pub struct Clients {
    clear: zbus::Connection,
    clear_server: String,
    sealed: Channel,
}

impl Clients {
    /// Starts the servers too. They end with the bus.
    pub async fn start(address: &str, enclave: &Enclave) -> Result<Self, Error> {
        let (builder, (ready, names)) =
            (Builder::new(enclave.clone()).address(address), mpsc::channel());
        let (server, clear_server) = (builder.clone(), zbus::connection::Builder::address(address));
        let servers = async move {
            let (stream, connection) = (
                clear_server.build_message_stream().await.unwrap(),
                server.connect().await.unwrap(),
            );
            let clear_name = zbus::Connection::from(&stream).unique_name().unwrap().to_string();
            ready.send((clear_name, connection.unique_name().to_owned())).unwrap();
            futures::future::join(spawn(serve_clear(stream)), spawn(serve_sealed(connection))).await
        };
        thread::spawn(|| zbus::block_on(servers));
        let (clear_server, sealed_server) = names.recv().expect("the servers start");
        let clear = zbus::connection::Builder::address(address).build().await?;
        Ok(Clients {
            clear,
            clear_server,
            sealed: builder.connect().await?.open(&sealed_server).await?,
        })
    }

    /// Makes one call, and checks its result.
    pub async fn call(
        &self,
        contender: Contender,
        method: &str,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let argument = Bytes::new(bytes);
        let server = Some(self.clear_server.as_str());
        let clear = || self.clear.call_method(server, PATH, Some(INTERFACE), method, &argument);
        let sealed = || self.sealed.call(PATH, INTERFACE, method, argument);
        let answer = match (contender, method) {
            (Contender::Clear, ECHO) => digest(clear().await?.body().deserialize()?),
            (Contender::Clear, _) => clear().await?.body().deserialize()?,
            (Contender::Sealed, ECHO) => digest(sealed().await?.deserialize()?),
            (Contender::Sealed, _) => sealed().await?.deserialize()?,
        };
        assert_eq!(answer, digest(bytes), "{contender:?} gave a wrong answer");
        Ok(())
    }
}
