//! The standard interfaces `Peer` and `Introspectable`, which anyone may call in the clear.
//!
//! A reply is short, keeps no state and does not involve the enclave.

use std::sync::LazyLock;

use fastsgx_dbus_enclave::wire::Routing;
use zbus::message::Header;
use zbus::Message;

use crate::envelope::PATH;

const PEER: &str = "org.freedesktop.DBus.Peer";
const INTROSPECTABLE: &str = "org.freedesktop.DBus.Introspectable";
const FAILED: &str = "org.freedesktop.DBus.Error.Failed";

const STANDARD_XML: &str = r#"
  <interface name="org.freedesktop.DBus.Peer">
    <method name="Ping"/>
    <method name="GetMachineId"><arg name="machine_uuid" type="s" direction="out"/></method>
  </interface>
  <interface name="org.freedesktop.DBus.Introspectable">
    <method name="Introspect"><arg name="xml_data" type="s" direction="out"/></method>
  </interface>"#;

const CHANNEL_XML: &str = r#"<interface name="org.fastsgx.Channel1">
    <method name="Open">
      <arg name="request" type="ay" direction="in"/>
      <arg name="response" type="ay" direction="out"/>
    </method>
    <signal name="Control"><arg name="frame" type="ay"/></signal>
    <signal name="Abort"><arg name="tag" type="t"/><arg name="reason" type="s"/></signal>
  </interface>"#;

/// It is read once, so that a caller cannot make the dispatcher wait for a file again and again.
static MACHINE_ID: LazyLock<Option<String>> = LazyLock::new(|| zbus::fdo::machine_id().ok());

/// Returns the reply to a call, or `None` if it is not a call of a standard method.
pub(crate) fn reply(call: &Header<'_>, routing: &Routing<'_>) -> Option<zbus::Result<Message>> {
    if *call.signature() != zbus::Signature::Unit {
        return None;
    }
    let reply = Message::method_return(call);
    // A call may omit its interface.
    Some(match (routing.interface, routing.member) {
        (PEER | "", "Ping") => reply.build(&()),
        (PEER | "", "GetMachineId") => match &*MACHINE_ID {
            Some(id) => reply.build(id),
            None => Message::error(call, FAILED).build(&"the machine's ID cannot be read"),
        },
        (INTROSPECTABLE | "", "Introspect") => reply.build(&describe(routing.path)?),
        _ => return None,
    })
}

/// Returns the introspection data of [`PATH`] or of one of its parents.
fn describe(path: &str) -> Option<String> {
    let content = match PATH.strip_prefix(path.trim_end_matches('/'))? {
        "" => CHANNEL_XML.into(),
        below => format!(r#"<node name="{}"/>"#, below.strip_prefix('/')?.split('/').next()?),
    };
    Some(format!("<node>{STANDARD_XML}\n  {content}\n</node>\n"))
}
