//! Messages in the clear, on the host.

use std::ops::Deref;
use std::sync::Arc;

use fastsgx_dbus_enclave::wire::Routing;
use fastsgx_dbus_enclave::Kind;
use fastsgx_untrusted::Fault;
use serde::Serialize;
use zbus::DynamicType;

use crate::codec::encode;
use crate::delivery::{Delivery, ReplyTo};
use crate::envelope::UNANSWERED;
use crate::link::Phase;
use crate::shared::Shared;
use crate::{Body, Channel, Error};

/// What a peer has sent unasked.
#[derive(Debug)]
#[non_exhaustive]
pub enum Incoming {
    /// A method call.
    Call(Call),
    /// A signal.
    Signal(Message),
}

impl Incoming {
    pub(crate) fn new(delivery: Delivery, shared: &Arc<Shared>) -> Self {
        let Delivery { link, names, body, reply_to } = delivery;
        let message = Message { channel: Channel::new(shared, link), names, body };
        match reply_to {
            Some(reply_to) => Incoming::Call(Call { message, reply_to, is_answered: false }),
            None => Incoming::Signal(message),
        }
    }
}

/// A call or a signal whose names and body are as its channel's peer sealed them.
#[derive(Debug)]
pub struct Message {
    channel: Channel,
    names: [Box<str>; 3],
    body: Body,
}

impl Message {
    /// The channel that it came on. Clone it to call or signal the sender later.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// The object path.
    pub fn path(&self) -> &str {
        &self.names[0]
    }

    /// The interface.
    pub fn interface(&self) -> &str {
        &self.names[1]
    }

    /// The method or signal.
    pub fn member(&self) -> &str {
        &self.names[2]
    }

    /// The arguments.
    pub fn body(&self) -> &Body {
        &self.body
    }
}

/// A [`Message`] that wants an answer. If it is dropped, the caller gets [`Error::Unanswered`].
#[derive(Debug)]
pub struct Call {
    message: Message,
    reply_to: ReplyTo,
    is_answered: bool,
}

impl Call {
    /// Answers with a result.
    ///
    /// # Errors
    ///
    /// The errors of [`Channel::emit`], and [`Error::Channel`] with `Fault::Reset` during a reset.
    pub async fn reply(self, body: &(impl Serialize + DynamicType + ?Sized)) -> Result<(), Error> {
        let plaintext =
            encode(self.reply_to.call, "", body, self.channel.shared.limits.max_body_len)?;
        self.answer(Kind::Reply, plaintext).await
    }

    /// Answers with an error, whose name is encrypted too.
    ///
    /// # Errors
    ///
    /// The errors of [`reply`](Self::reply).
    pub async fn reply_error(
        self,
        name: &str,
        body: &(impl Serialize + DynamicType + ?Sized),
    ) -> Result<(), Error> {
        zbus::names::ErrorName::try_from(name)?;
        let plaintext =
            encode(self.reply_to.call, name, body, self.channel.shared.limits.max_body_len)?;
        self.answer(Kind::Error, plaintext).await
    }

    async fn answer(mut self, kind: Kind, mut plaintext: Vec<u8>) -> Result<(), Error> {
        let Channel { shared, link, .. } = &self.message.channel;
        if let Phase::Handshake = link.phase() {
            return Err(Fault::Reset.into());
        }
        let routing = Routing::answer(kind, self.reply_to.serial, &shared.name, &link.peer_name);
        let answer = async {
            shared
                .when_ready(link, move |state| state.send(link, &routing, &mut plaintext))
                .await?;
            self.is_answered = true;
            shared.flush().await
        };
        shared.in_time(answer).await
    }
}

impl Deref for Call {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !self.is_answered {
            let Channel { shared, link, .. } = &self.channel;
            shared.lock().refuse(
                &link.peer_name,
                self.reply_to.serial,
                UNANSWERED,
                "the call was dropped",
            );
        }
    }
}
