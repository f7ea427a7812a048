//! The D-Bus messages that carry frames.

use std::num::NonZeroU32;

use fastsgx_dbus_enclave::wire::{Routing, MAX_PATH, NO_REPLY_EXPECTED};
use fastsgx_dbus_enclave::Kind;
use fastsgx_untrusted::Buffer;
use zbus::message::{Header, PrimaryHeader, Type};

use crate::Error;

/// The bus's own name, and its interface.
pub(crate) const BUS: &str = "org.freedesktop.DBus";
pub(crate) const BUS_PATH: &str = "/org/freedesktop/DBus";

pub(crate) const PATH: &str = "/org/fastsgx/Channel";
pub(crate) const INTERFACE: &str = "org.fastsgx.Channel1";
/// The method that carries the first frame of a channel. Its reply carries the second.
pub(crate) const OPEN: &str = "Open";
/// The signal that carries every other control frame.
pub(crate) const CONTROL: &str = "Control";
/// The signal that says, in the clear, why a host has given a channel up.
pub(crate) const ABORT: &str = "Abort";

/// The name under which every encrypted error travels.
pub(crate) const SEALED_ERROR: &str = "org.fastsgx.Channel1.Error.Sealed";
/// The error for a call that holds no frame.
pub(crate) const NOT_SEALED: &str = "org.fastsgx.Channel1.Error.NotSealed";
/// The error for a call that was opened, and then dropped.
pub(crate) const UNANSWERED: &str = "org.fastsgx.Channel1.Error.Unanswered";
/// The error for a call that no channel has opened.
pub(crate) const NO_CHANNEL: &str = "org.fastsgx.Channel1.Error.NoChannel";

/// A serial that no other message of this process has, zbus's own included.
pub(crate) fn next_serial() -> u32 {
    PrimaryHeader::new(Type::Signal, 0).serial_num().get()
}

/// What a header says. A bus always names the sender.
pub(crate) fn routing<'a>(header: &'a Header<'a>) -> Routing<'a> {
    let answered = header.reply_serial().map_or(0, NonZeroU32::get);
    let (kind, call_serial) = match header.message_type() {
        Type::MethodCall => (Kind::Call, header.primary().serial_num().get()),
        Type::MethodReturn => (Kind::Reply, answered),
        Type::Error => (Kind::Error, answered),
        Type::Signal => (Kind::Signal, answered),
    };
    Routing {
        kind,
        flags: header.primary().flags().bits(),
        call_serial,
        sender: header.sender().map_or("", |name| name.as_str()),
        destination: header.destination().map_or("", |name| name.as_str()),
        path: header.path().map_or("", |name| name.as_str()),
        interface: header.interface().map_or("", |name| name.as_str()),
        member: header.member().map_or("", |name| name.as_str()),
    }
}

/// What a call or a signal is about.
#[derive(Clone, Copy)]
pub(crate) struct Topic<'a> {
    pub(crate) path: &'a str,
    pub(crate) interface: &'a str,
    pub(crate) member: &'a str,
}

impl<'a> Topic<'a> {
    pub(crate) fn of_protocol(member: &'a str) -> Self {
        Topic { path: PATH, interface: INTERFACE, member }
    }

    /// A user's topic. It is checked first, as a sealed message must be sent.
    pub(crate) fn checked(
        path: &'a str,
        interface: &'a str,
        member: &'a str,
    ) -> Result<Self, zbus::Error> {
        zbus::ObjectPath::try_from(path)?;
        zbus::names::InterfaceName::try_from(interface)?;
        zbus::names::MemberName::try_from(member)?;
        if path.len() > MAX_PATH {
            return Err(zbus::Error::InvalidName("a channel carries no path of over 1,024 bytes"));
        }
        // A bus disconnects whoever uses the local ones.
        if [INTERFACE, "org.freedesktop.DBus.Local"].contains(&interface)
            || path.starts_with("/org/freedesktop/DBus/Local")
        {
            return Err(zbus::Error::InvalidName("this interface or path is reserved"));
        }
        Ok(Topic { path, interface, member })
    }

    pub(crate) fn signal(self, sender: &'a str, destination: &'a str) -> Routing<'a> {
        let Topic { path, interface, member } = self;
        let (kind, flags) = (Kind::Signal, NO_REPLY_EXPECTED);
        Routing { kind, flags, call_serial: 0, sender, destination, path, interface, member }
    }

    pub(crate) fn call(self, sender: &'a str, destination: &'a str) -> Routing<'a> {
        Routing {
            kind: Kind::Call,
            flags: 0,
            call_serial: next_serial(),
            ..self.signal(sender, destination)
        }
    }
}

/// The codes of header fields.
mod field {
    pub(super) const PATH: u8 = 1;
    pub(super) const INTERFACE: u8 = 2;
    pub(super) const MEMBER: u8 = 3;
    pub(super) const ERROR_NAME: u8 = 4;
    pub(super) const REPLY_SERIAL: u8 = 5;
    pub(super) const DESTINATION: u8 = 6;
    pub(super) const SIGNATURE: u8 = 8;
}

/// The tag and the frame of a body, if it has their form.
pub(crate) fn contents(body: &zbus::message::Body) -> Option<(u64, &[u8])> {
    let (tag, frame) = body.data().get(4..)?.split_first_chunk()?;
    (body.signature() == <[u8] as zbus::Type>::SIGNATURE)
        .then_some((u64::from_le_bytes(*tag), frame))
}

/// The message whose one array holds `tag` and `frame`. It is laid out here, as zbus's builder would copy the frame twice more.
pub(crate) fn sealed(
    routing: &Routing<'_>,
    tag: u64,
    frame: &Buffer,
) -> Result<zbus::Message, Error> {
    let word = |number: usize| (number as u32).to_le_bytes();
    let pad = |bytes: &mut Vec<u8>| bytes.resize(bytes.len().next_multiple_of(8), 0);
    let serial = if routing.kind == Kind::Call { routing.call_serial } else { next_serial() };

    let mut bytes = Vec::with_capacity(256 + routing.path.len() + frame.len());
    bytes.extend([b'l', routing.kind as u8, routing.flags, 1]);
    bytes.extend([word(12 + frame.len()), serial.to_le_bytes(), [0; 4]].as_flattened());
    let names = [
        (field::PATH, b'o', routing.path),
        (field::INTERFACE, b's', routing.interface),
        (field::MEMBER, b's', routing.member),
        (field::ERROR_NAME, b's', if routing.kind == Kind::Error { SEALED_ERROR } else { "" }),
        (field::DESTINATION, b's', routing.destination),
    ];
    for (code, kind, name) in names.into_iter().filter(|(.., name)| !name.is_empty()) {
        bytes.extend([[code, 1, kind, 0], word(name.len())].as_flattened());
        bytes.extend(name.as_bytes());
        bytes.push(0);
        pad(&mut bytes);
    }
    if matches!(routing.kind, Kind::Reply | Kind::Error) {
        bytes.extend(
            [[field::REPLY_SERIAL, 1, b'u', 0], routing.call_serial.to_le_bytes()].as_flattened(),
        );
    }
    bytes.extend([field::SIGNATURE, 1, b'g', 0, 2, b'a', b'y', 0]);
    let fields_len = word(bytes.len() - 16);
    bytes[12..16].copy_from_slice(&fields_len);
    pad(&mut bytes);

    bytes.extend(word(8 + frame.len()));
    bytes.extend(tag.to_le_bytes());
    frame.append_to(&mut bytes)?;
    Ok(zbus::Message::from_parts(bytes, &mut Vec::new())?)
}
