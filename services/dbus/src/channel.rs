//! The user's handle to one channel.

use std::fmt;
use std::sync::Arc;

use fastsgx_dbus_enclave::wire::command;
use fastsgx_untrusted::Identity;
use serde::Serialize;
use zbus::DynamicType;

use crate::codec::encode;
use crate::envelope::Topic;
use crate::link::{Link, Phase};
use crate::shared::{Attempt, Shared};
use crate::{Body, Error};

/// An attested, encrypted way to one other connection. Either side can call and emit on it.
///
/// The one that [`Connection::open`](crate::Connection::open) returns is closed when it is dropped
/// with all its clones. Dropping a future never breaks a channel: its message is sent whole or not at all.
#[derive(Clone)]
pub struct Channel {
    pub(crate) shared: Arc<Shared>,
    pub(crate) link: Arc<Link>,
    _owner: Option<Arc<Owner>>,
}

struct Owner(Channel);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.shared.lock().close(&self.0.link);
    }
}

impl Channel {
    pub(crate) fn new(shared: &Arc<Shared>, link: Arc<Link>) -> Self {
        Channel { shared: Arc::clone(shared), link, _owner: None }
    }

    pub(crate) fn owning(shared: &Arc<Shared>, link: Arc<Link>) -> Self {
        let channel = Channel::new(shared, link);
        Channel { _owner: Some(Arc::new(Owner(channel.clone()))), ..channel }
    }

    /// The enclave at the other end, as this side's enclave has verified it.
    pub fn peer(&self) -> &Identity {
        self.link.peer.get().expect("no channel is handed out before its handshake has ended")
    }

    /// The unique name of the connection at the other end.
    pub fn peer_name(&self) -> &str {
        &self.link.peer_name
    }

    /// Calls a method, and waits for its result. As in zbus, a tuple is a list of arguments.
    ///
    /// # Errors
    ///
    /// [`Error::Method`], [`Error::Unanswered`], [`Error::TimedOut`], [`Error::Channel`] with
    /// `Fault::Reset`, and those of [`emit`](Self::emit).
    pub async fn call(
        &self,
        path: &str,
        interface: &str,
        method: &str,
        body: &(impl Serialize + DynamicType + ?Sized),
    ) -> Result<Body, Error> {
        let Channel { shared, link, .. } = self;
        let routing = Topic::checked(path, interface, method)?.call(&shared.name, &link.peer_name);
        let mut plaintext = encode(0, "", body, shared.limits.max_body_len)?;
        let _call = shared.call_guard(routing.call_serial);
        let call = async move {
            let send = shared.when_ready(link, move |state| {
                state.send(link, &routing, &mut plaintext)?;
                state.expect(Some(link), routing.call_serial);
                Ok(())
            });
            send.await?;
            shared.answer(routing.call_serial).await
        };
        shared.in_time(call).await
    }

    /// Sends a signal to the peer alone. It returns once the bus has it.
    ///
    /// # Errors
    ///
    /// Whatever has [ended](Self::closed) the channel. [`Error::Zbus`] for an invalid name or body,
    /// [`Error::TooLarge`], [`Error::FileDescriptor`] and [`Error::Withheld`] send nothing, and the
    /// channel goes on.
    pub async fn emit(
        &self,
        path: &str,
        interface: &str,
        signal: &str,
        body: &(impl Serialize + DynamicType + ?Sized),
    ) -> Result<(), Error> {
        let Channel { shared, link, .. } = self;
        let routing =
            Topic::checked(path, interface, signal)?.signal(&shared.name, &link.peer_name);
        let mut plaintext = encode(0, "", body, shared.limits.max_body_len)?;
        let emit = async {
            shared
                .when_ready(link, move |state| state.send(link, &routing, &mut plaintext))
                .await?;
            shared.flush().await
        };
        shared.in_time(emit).await
    }

    /// Attests both enclaves again and replaces the keys. Messages on their way may be lost, and
    /// the open calls of both sides fail with `Fault::Reset`. Later sends wait for it.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and whatever has [ended](Self::closed) the channel.
    pub async fn reset(&self) -> Result<(), Error> {
        let Channel { shared, link, .. } = self;
        let reset = async {
            shared.when_ready(link, |state| Ok(state.run(link, command::RESET, &[], None))).await?;
            shared.when_ready(link, |_| Ok(())).await
        };
        shared.in_time(reset).await
    }

    /// Ends the channel on both sides, and wipes its keys. The peer still receives what was sent before.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`] or [`Error::Disconnected`], if the bus does not take the news.
    pub async fn close(&self) -> Result<(), Error> {
        self.shared.lock().close(&self.link);
        self.shared.in_time(self.shared.flush()).await
    }

    /// Waits until the channel has ended, and returns the cause: [`Error::Channel`] with
    /// `Fault::Closed` if either side closed it.
    pub async fn closed(&self) -> Error {
        let end = self.shared.until(|_| match self.link.phase() {
            Phase::Ended(error) => Attempt::Done(Ok(error)),
            _ => Attempt::After(self.link.next_change()),
        });
        end.await.unwrap_or_else(|error| error)
    }
}

/// Two handles are equal if they are of the same end of the same channel.
impl PartialEq for Channel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.link, &other.link)
    }
}

impl Eq for Channel {}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").field("peer_name", &self.link.peer_name).finish_non_exhaustive()
    }
}
