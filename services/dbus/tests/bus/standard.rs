//! The standard interfaces, as a caller with no channel sees them.

use zbus::message::Type;

use crate::support::*;

tests![
    ping_and_the_machine_id_are_answered_on_any_path,
    introspection_leads_from_the_root_to_the_protocol,
    a_sealed_ping_goes_to_the_service,
    many_plain_calls_neither_fill_the_inbox_nor_stop_a_channel,
];

const PEER: &str = "org.freedesktop.DBus.Peer";
const INTROSPECTABLE: &str = "org.freedesktop.DBus.Introspectable";

async fn ping_and_the_machine_id_are_answered_on_any_path(bus: &PrivateBus) {
    let (pair, (caller, _received)) = (Pair::new(bus).await, plain(bus).await);
    for (path, interface) in [("/", Some(PEER)), (PATH, Some(PEER)), (PATH, None)] {
        let reply = caller.call_method(Some(NAME), path, interface, "Ping", &()).await.unwrap();
        assert!(reply.body().is_empty());
        let reply = caller.call_method(Some(NAME), path, interface, "GetMachineId", &()).await;
        let id = reply.map(|reply| reply.body().deserialize::<String>().unwrap());
        match zbus::fdo::machine_id() {
            Ok(expected) => assert_eq!(id.unwrap(), expected),
            Err(_) => {
                assert_fails!(id, zbus::Error::MethodError(name, ..) if name.ends_with("Failed"))
            }
        }
    }
    let answer = caller.call_method(Some(NAME), "/", Some(PEER), "Ping", &1u32).await;
    assert_fails!(answer, zbus::Error::MethodError(name, ..) if name.ends_with("NotSealed"));
    assert_nothing_arrived(&pair.server);
}

async fn introspection_leads_from_the_root_to_the_protocol(bus: &PrivateBus) {
    let (_server, (caller, _received)) = (connect(builder(bus).name(NAME)).await, plain(bus).await);
    let introspect = async |path| {
        let reply = caller.call_method(Some(NAME), path, Some(INTROSPECTABLE), "Introspect", &());
        reply.await?.body().deserialize::<String>()
    };
    for (path, content) in [
        ("/", r#"<node name="org"/>"#),
        ("/org", r#"<node name="fastsgx"/>"#),
        ("/org/fastsgx", r#"<node name="Channel"/>"#),
        ("/org/fastsgx/Channel", PROTOCOL),
    ] {
        let xml = introspect(path).await.unwrap();
        assert!([content, PEER, INTROSPECTABLE].iter().all(|part| xml.contains(part)), "{xml}");
        assert_eq!(xml.contains(PROTOCOL), content == PROTOCOL);
    }
    for path in [PATH, "/org/fast", "/org/fastsgx/Channel/Child"] {
        assert_fails!(introspect(path).await, zbus::Error::MethodError(name, ..) if name.ends_with("NotSealed"));
    }
}

async fn a_sealed_ping_goes_to_the_service(bus: &PrivateBus) {
    let pair = Pair::new(bus).await;
    let answer = async { next_call(&pair.server).await.reply("sealed").await.unwrap() };
    let (reply, ()) = join(pair.channel.call("/", PEER, "Ping", &()), answer).await;
    assert_eq!(reply.unwrap().deserialize::<&str>().unwrap(), "sealed");
}

async fn many_plain_calls_neither_fill_the_inbox_nor_stop_a_channel(bus: &PrivateBus) {
    // One byte in the inbox would stop the service from reading the bus.
    let pair = Pair::of(builder(bus).max_unreceived(1), builder(bus)).await;
    let (caller, mut received) = plain(bus).await;
    // The caller stops reading its socket, so the replies pile up in the bus.
    received.set_max_queued(1.try_into().unwrap());
    for _ in 0..20 {
        for _ in 0..100 {
            let call = zbus::Message::method_call("/", "Introspect").destination(NAME);
            caller.send(&call.build(&()).unwrap()).await.unwrap();
        }
        pair.ping().await;
    }
    for _ in 0..20 * 100 {
        next_plain(&mut received, Type::MethodReturn).await;
    }
    assert_nothing_arrived(&pair.server);
}
