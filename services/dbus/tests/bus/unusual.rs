//! Messages that a bus may forward although no ordinary client sends them. None may end the service.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::support::*;

tests![
    an_unknown_header_field,
    a_call_with_an_unknown_header_field_is_answered,
    an_unknown_type_or_flag,
    an_invalid_header,
    a_message_that_the_bus_makes_too_long,
    a_wrong_signature,
    descriptors_that_were_not_asked_for,
];

const BUS: &str = "org.freedesktop.DBus";

/// The offsets of the primary header's fields.
const TYPE: usize = 1;
const FLAGS: usize = 2;
const VERSION: usize = 3;
const BODY_LEN: usize = 4;
const FIELDS_LEN: usize = 12;

/// Returns the bytes of a call that has no body.
fn call_to(destination: &str, interface: &str, member: &str) -> Vec<u8> {
    let call = zbus::Message::method_call("/org/freedesktop/DBus", member).interface(interface);
    call.destination(destination).build(&()).unwrap().data().to_vec()
}

fn with_byte(offset: usize, value: u8) -> Vec<u8> {
    let mut bytes = call_to(NAME, INTERFACE, "Method");
    bytes[offset] = value;
    bytes
}

fn with_field(field: &[u8]) -> Vec<u8> {
    let mut bytes = [&call_to(NAME, INTERFACE, "Method"), field].concat();
    let len = bytes.len() as u32 - 16;
    bytes[FIELDS_LEN..16].copy_from_slice(&len.to_ne_bytes());
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

/// Sends `message` from a new connection, and checks that the service still serves. Returns whether
/// the bus accepted the message, as opposed to disconnecting its sender.
async fn send(bus: &PrivateBus, pair: &Pair, message: &[u8]) -> bool {
    let mut socket = UnixStream::connect(&bus.socket).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    let mut exchange = |request: &[u8], awaited: &[u8]| {
        socket.write_all(request).unwrap();
        let (mut received, mut buffer) = (Vec::new(), [0; 1024]);
        while !contains(&received, awaited) {
            let Ok(len @ 1..) = socket.read(&mut buffer) else { return false };
            received.extend(&buffer[..len]);
        }
        true
    };
    assert!(exchange(b"\0AUTH EXTERNAL\r\nDATA\r\n", b"OK "));
    assert!(exchange(&[b"BEGIN\r\n", &*call_to(BUS, BUS, "Hello")].concat(), b"NameAcquired"));
    // The bus has routed the message by the time that it answers the call after it.
    let is_accepted = exchange(&[message, &call_to(BUS, BUS, "None")].concat(), b"UnknownMethod");
    pair.ping().await;
    is_accepted
}

async fn an_unknown_header_field(bus: &PrivateBus) {
    let pair = Pair::new(bus).await;
    for field in [
        &b"\x2a\x01u\0\x07\0\0\0"[..],
        b"\x2a\x01s\0\x02\0\0\0hi\0",
        b"\x2a\x01v\0\x01y\0\x07",
        b"\xff\x02ay\0\0\0\0\x01\0\0\0\x07",
    ] {
        assert!(send(bus, &pair, &with_field(field)).await, "the bus refused {field:?}");
    }
}

async fn a_call_with_an_unknown_header_field_is_answered(bus: &PrivateBus) {
    let (_pair, (caller, mut received)) = (Pair::new(bus).await, plain(bus).await);
    let call = zbus::Message::from_parts(with_field(b"\x2a\x01y\0\x07"), &mut Vec::new()).unwrap();
    caller.send(&call).await.unwrap();
    let answer = next_plain(&mut received, zbus::message::Type::Error).await;
    assert_eq!(answer.header().reply_serial(), Some(call.primary_header().serial_num()));
}

async fn an_unknown_type_or_flag(bus: &PrivateBus) {
    let pair = Pair::new(bus).await;
    for flags in [0x08, 0x80, 0xff] {
        assert!(send(bus, &pair, &with_byte(FLAGS, flags)).await, "the bus refused {flags:#x}");
    }
    for kind in [0, 5, 255] {
        send(bus, &pair, &with_byte(TYPE, kind)).await;
    }
}

/// The buses and their versions differ in which of these they forward.
async fn an_invalid_header(bus: &PrivateBus) {
    let pair = Pair::new(bus).await;
    for message in [
        with_byte(VERSION, 2),
        // A reply that names no call.
        with_byte(TYPE, 2),
        // The reserved field code, a reply serial of 0, and a reply serial of the wrong type.
        with_field(b"\0\x01u\0\x07\0\0\0"),
        with_field(b"\x05\x01u\0\0\0\0\0"),
        with_field(b"\x05\x01y\0\x07"),
        // A second member, and an error name that is invalid.
        with_field(b"\x03\x01s\0\x01\0\0\0M\0"),
        with_field(b"\x04\x01s\0\x01\0\0\0-\0"),
        // A signature with no body, and one that is invalid.
        with_field(b"\x08\x01g\0\x02ay\0"),
        with_field(b"\x08\x01g\0\x02()\0"),
        // A descriptor that is counted and not sent, and one that an unknown field names.
        with_field(b"\x09\x01u\0\x01\0\0\0"),
        with_field(b"\x2a\x01h\0\x07\0\0\0"),
    ] {
        send(bus, &pair, &message).await;
    }
}

/// The message is as long as D-Bus allows, and the bus then adds the sender's name to it.
async fn a_message_that_the_bus_makes_too_long(bus: &PrivateBus) {
    let mut message = with_field(b"\x08\x01g\0\x04ayay\0");
    let body_len = (128 << 20) - message.len();
    message[BODY_LEN..8].copy_from_slice(&(body_len as u32).to_ne_bytes());
    let array = [&(body_len as u32 / 2 - 4).to_ne_bytes(), &*vec![0; body_len / 2 - 4]].concat();
    let message = [message, array.repeat(2)].concat();
    assert!(send(bus, &Pair::new(bus).await, &message).await, "the bus refused the message");
}

async fn a_wrong_signature(bus: &PrivateBus) {
    let (pair, (caller, _received)) = (Pair::new(bus).await, plain(bus).await);
    for member in ["Open", "Control", "Abort"] {
        caller.emit_signal(Some(NAME), PATH, PROTOCOL, member, &(1u8, [2u64])).await.unwrap();
        let answer = caller.call_method(Some(NAME), PATH, Some(PROTOCOL), member, &"text").await;
        assert_fails!(answer, zbus::Error::MethodError(name, ..) if name.ends_with("NotSealed"));
        pair.ping().await;
    }
}

/// A service that held descriptors could be made to run out of them, and zbus then disconnects.
async fn descriptors_that_were_not_asked_for(bus: &PrivateBus) {
    let pair = Pair::of(builder(bus).max_unreceived(1), builder(bus)).await;
    let (caller, _received) = plain(bus).await;
    // This fills the inbox, so the next message is read and not dispatched.
    emit(&pair.channel, &()).await.unwrap();
    pair.client.open("org.example.Nobody").await.unwrap_err();

    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let descriptor = zbus::Fd::from(OwnedFd::from(theirs));
    caller.emit_signal(Some(NAME), PATH, PROTOCOL, "Control", &descriptor).await.unwrap();
    drop(descriptor);
    ours.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    let read = zruntime::unblock(move || ours.read(&mut [0])).await;
    assert_eq!(read.expect("the service holds no copy of the descriptor"), 0);
    next_signal(&pair.server).await;
    pair.ping().await;
}
