//! Messages in the clear, on the host.

use std::fmt;
use std::io::Cursor;
use std::ops::Deref;
use std::sync::Arc;

use fastsgx_dbus_enclave::wire::{Plaintext, Routing};
use fastsgx_dbus_enclave::Kind;
use fastsgx_untrusted::Fault;
use serde::Serialize;
use zbus::wire::serialized::{Context, Data};
use zbus::wire::{DynamicDeserialize, Endian};
use zbus::{DynamicType, Signature};

use crate::envelope::UNANSWERED;
use crate::link::{Link, Phase};
use crate::shared::Shared;
use crate::state::Limits;
use crate::{Channel, Error};

fn context() -> Context {
    Context::new(Endian::Little, 0)
}

/// The plaintext of a message.
pub(crate) fn encode(
    call: u64,
    error_name: &str,
    body: &(impl Serialize + DynamicType + ?Sized),
    limits: Limits,
) -> Result<Vec<u8>, Error> {
    let types = body.signature();
    let preamble =
        Plaintext { call, error_name, signature: &types.to_string_no_parens(), body: &[] }.encode();
    let mut bytes = preamble
        .ok_or_else(|| zbus::Error::Failure("the body's signature has over 255 bytes".into()))?;
    let start = bytes.len();
    let mut cursor = Cursor::new(&mut bytes);
    cursor.set_position(start as u64);
    #[allow(unsafe_code)]
    // SAFETY: the bytes must not outlive the descriptors that they name, and any such are dropped here.
    let written =
        unsafe { zbus::wire::to_writer_for_signature(&mut cursor, context(), &types, body) }?;
    match (bytes.len() - start, limits.max_body_len) {
        _ if !written.fds().is_empty() => Err(Error::FileDescriptor),
        (len, limit) if len > limit => Err(Error::TooLarge { len, limit }),
        _ => Ok(bytes),
    }
}

/// A plaintext that the enclave has handed over.
pub(crate) struct Opened {
    pub(crate) call: u64,
    pub(crate) error_name: String,
    pub(crate) body: Body,
}

impl Opened {
    pub(crate) fn decode(bytes: Vec<u8>) -> Option<Self> {
        let Plaintext { call, error_name, signature, body } = Plaintext::decode(&bytes)?;
        let (start, error_name, signature) =
            (bytes.len() - body.len(), error_name.into(), signature.into());
        Some(Opened {
            call,
            error_name,
            body: Body { data: Data::new(bytes, context()).slice(start..), signature },
        })
    }
}

/// The decrypted arguments of a message.
#[derive(Clone)]
pub struct Body {
    data: Data<'static, 'static>,
    signature: Box<str>,
}

impl Body {
    /// The types of the arguments, such as `a{sv}u`.
    pub fn signature(&self) -> &str {
        &self.signature
    }

    /// The arguments as a `T`: a tuple for several, or a [`zbus::Structure`] for any.
    ///
    /// # Errors
    ///
    /// [`Error::Zbus`] if they are of other types, or malformed.
    pub fn deserialize<'a, T: DynamicDeserialize<'a>>(&'a self) -> Result<T, Error> {
        let types = self.types()?;
        // One argument that is a structure can also be read as its fields.
        let seed = T::deserializer_for_signature(&types).or_else(|error| match &types {
            Signature::Structure(fields) if fields.len() == 1 => {
                fields.iter().find_map(|only| T::deserializer_for_signature(only).ok()).ok_or(error)
            }
            _ => Err(error),
        })?;
        Ok(self.data.deserialize_with_seed(seed)?.0)
    }

    pub(crate) fn in_the_clear(body: &zbus::message::Body) -> Self {
        Body { data: body.data().clone(), signature: body.signature().to_string_no_parens().into() }
    }

    fn types(&self) -> Result<Signature, zbus::Error> {
        Ok(Signature::from_message_body_bytes(self.signature.as_bytes())?)
    }

    pub(crate) fn len(&self) -> usize {
        self.data.len()
    }

    pub(crate) fn first_text(&self) -> Option<&str> {
        self.signature.starts_with('s').then(|| Some(self.data.deserialize().ok()?.0))?
    }
}

/// Leaves out the arguments.
impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("len", &self.len()).finish_non_exhaustive()
    }
}

/// A call or a signal in the inbox. It must not keep its connection alive.
pub(crate) struct Delivery {
    link: Arc<Link>,
    names: [Box<str>; 3],
    body: Body,
    duty: Option<Duty>,
}

/// What the answer to a call must name.
#[derive(Clone, Copy, Debug)]
struct Duty {
    serial: u32,
    call: u64,
}

impl Delivery {
    pub(crate) fn new(link: &Arc<Link>, routing: &Routing<'_>, call: u64, body: Body) -> Self {
        let duty =
            (routing.kind == Kind::Call).then_some(Duty { serial: routing.call_serial, call });
        let names = [routing.path, routing.interface, routing.member].map(Box::from);
        Delivery { link: Arc::clone(link), names, body, duty }
    }

    /// About the memory that it holds.
    pub(crate) fn weight(&self) -> usize {
        512 + self.names.iter().map(|name| name.len()).sum::<usize>() + self.body.len()
    }

    pub(crate) fn hand_over(self, shared: &Arc<Shared>) -> Incoming {
        let Delivery { link, names, body, duty } = self;
        let message = Message { channel: Channel::new(shared, link), names, body };
        match duty {
            Some(duty) => Incoming::Call(Call { message, duty, is_answered: false }),
            None => Incoming::Signal(message),
        }
    }
}

/// What a peer has sent unasked.
#[derive(Debug)]
#[non_exhaustive]
pub enum Incoming {
    /// A method call.
    Call(Call),
    /// A signal.
    Signal(Message),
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
    duty: Duty,
    is_answered: bool,
}

impl Call {
    /// Answers with a result.
    ///
    /// # Errors
    ///
    /// Those of [`Channel::emit`], and [`Error::Channel`] with `Fault::Reset` during a reset.
    pub async fn reply(self, body: &(impl Serialize + DynamicType + ?Sized)) -> Result<(), Error> {
        let plaintext = encode(self.duty.call, "", body, self.channel.shared.limits)?;
        self.answer(Kind::Reply, plaintext).await
    }

    /// Answers with an error, whose name is encrypted too.
    ///
    /// # Errors
    ///
    /// Those of [`reply`](Self::reply).
    pub async fn reply_error(
        self,
        name: &str,
        body: &(impl Serialize + DynamicType + ?Sized),
    ) -> Result<(), Error> {
        zbus::names::ErrorName::try_from(name)?;
        let plaintext = encode(self.duty.call, name, body, self.channel.shared.limits)?;
        self.answer(Kind::Error, plaintext).await
    }

    async fn answer(mut self, kind: Kind, plaintext: Vec<u8>) -> Result<(), Error> {
        let Channel { shared, link, .. } = &self.message.channel;
        if let Phase::Handshake = link.phase() {
            return Err(Fault::Reset.into());
        }
        let routing = Routing::answer(kind, self.duty.serial, &shared.name, &link.peer_name);
        let answer = async {
            shared.when_ready(link, move |state| state.send(link, &routing, &plaintext)).await?;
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
                self.duty.serial,
                UNANSWERED,
                "the call was dropped",
            );
        }
    }
}
