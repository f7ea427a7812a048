//! Peers that are absent, leave, refuse or do not speak the protocol, and bystanders.

use fastsgx_dbus_enclave::{Endpoint, TrustHost};
use zbus::message::Type;

use crate::relay::{envelope, frame, Relay};
use crate::support::*;

tests![
    an_absent_peer_is_named,
    a_peer_leaves_an_idle_channel,
    a_peer_leaves_during_a_call,
    a_peer_leaves_during_the_handshake,
    a_peer_restarts,
    either_policy_refuses,
    an_ordinary_service_is_no_peer,
    a_silent_service_is_no_peer,
    a_plain_caller_gets_an_error,
    junk_from_a_third_connection_disturbs_no_channel,
    unfinished_handshakes_displace_only_their_own_senders,
];

async fn an_absent_peer_is_named(bus: &PrivateBus) {
    let client = connect(builder(bus)).await;
    for absent in [NAME, ":1.999"] {
        assert_fails!(client.open(absent).await, Error::NoSuchPeer(name) if name == absent);
    }
}

async fn a_peer_leaves_an_idle_channel(bus: &PrivateBus) {
    let Pair { server, channel, .. } = Pair::new(bus).await;
    let unique_name = server.unique_name().to_owned();
    drop(server);
    assert_fails!(end_of(&channel).await, Error::PeerLeft(name) if name == unique_name);
    assert_fails!(call(&channel, &()).await, Error::PeerLeft(_));
}

async fn a_peer_leaves_during_a_call(bus: &PrivateBus) {
    let relay = Relay::start(bus);
    let Pair { server, channel, .. } =
        &Pair::of(builder(bus).address(relay.address()), builder(bus)).await;
    let crash = async {
        let open_call = next_call(server).await;
        relay.cut();
        open_call
    };
    assert_fails!(join(call(channel, &()), crash).await.0, Error::PeerLeft(_));
}

async fn a_peer_leaves_during_the_handshake(bus: &PrivateBus) {
    let (client, (service, mut received)) = (connect(builder(bus)).await, plain(bus).await);
    service.request_name(NAME).await.unwrap();
    let leave = async {
        next_plain(&mut received, Type::MethodCall).await;
        service.close().await.unwrap();
    };
    assert_fails!(join(client.open(NAME), leave).await.0, Error::PeerLeft(_));
}

async fn a_peer_restarts(bus: &PrivateBus) {
    let Pair { server, client, channel } = Pair::new(bus).await;
    drop(server);
    // The call races with the bus's notice that the peer has left.
    assert_fails!(call(&channel, &()).await, Error::PeerLeft(_));
    let server = connect(builder(bus).name(NAME)).await;
    assert_fails!(emit(&channel, &()).await, Error::PeerLeft(_));
    ping(&client.open(NAME).await.unwrap(), &server).await;
}

async fn either_policy_refuses(bus: &PrivateBus) {
    let strict =
        connect(builder_with(bus, || Endpoint::new(Policy::new().enclave([1; 32]), TrustHost)))
            .await;
    let lax = connect(builder(bus)).await;
    const WHY: Objection = Objection::NotAttested;
    assert_fails!(lax.open(strict.unique_name()).await, Error::Channel(Fault::RefusedByPeer(WHY)));
    assert_fails!(
        strict.open(lax.unique_name()).await,
        Error::Channel(Fault::PeerNotAccepted(WHY))
    );
}

async fn an_ordinary_service_is_no_peer(bus: &PrivateBus) {
    let (client, (service, mut received)) = (connect(builder(bus)).await, plain(bus).await);
    service.request_name(NAME).await.unwrap();
    for expected in ["UnknownMethod", "no frame"] {
        let answer = async {
            let call = next_plain(&mut received, Type::MethodCall).await;
            let unknown = "org.freedesktop.DBus.Error.UnknownMethod";
            match expected {
                "no frame" => service.reply(&call.header(), &"hello").await,
                _ => service.reply_error(&call.header(), unknown, &"?").await,
            }
        };
        let (opened, answered) = join(client.open(NAME), answer).await;
        answered.unwrap();
        assert_fails!(opened, Error::NotAPeer { name, answer: Some(answer), .. } if name == NAME && answer.contains(expected));
    }
    assert_fails!(client.open("org.freedesktop.DBus").await, Error::NotAPeer { .. });
}

async fn a_silent_service_is_no_peer(bus: &PrivateBus) {
    let one_channel = builder_with(bus, || Endpoint::new(anyone(), TrustHost).max_channels(1));
    let (client, (service, _received)) =
        (connect(one_channel.timeout(BRIEF)).await, plain(bus).await);
    service.request_name(NAME).await.unwrap();
    assert_fails!(client.open(NAME).await, Error::NotAPeer { answer: None, .. });
    // The failed handshake has freed its channel slot.
    client.open(connect(builder(bus)).await.unique_name()).await.unwrap();
}

async fn a_plain_caller_gets_an_error(bus: &PrivateBus) {
    let (pair, (caller, _received)) = (Pair::new(bus).await, plain(bus).await);
    let answer = caller.call_method(Some(NAME), PATH, Some(INTERFACE), "Method", &41u32).await;
    assert_fails!(answer, zbus::Error::MethodError(name, Some(text), _)
        if name == "org.fastsgx.Channel1.Error.NotSealed" && text.contains("open a FastSGX channel"));
    pair.ping().await;
}

async fn junk_from_a_third_connection_disturbs_no_channel(bus: &PrivateBus) {
    let (pair, (third, _received)) = (Pair::new(bus).await, plain(bus).await);
    let Pair { server, client, channel } = &pair;
    let serial = || zbus::message::PrimaryHeader::new(Type::Signal, 0).serial_num().get();
    let before = serial();
    let disturb = async {
        let open_call = next_call(server).await;
        let serials = before..serial();
        for (victim, its_peer) in [(server, client), (client, server)] {
            let (victim, mut junk) = (victim.unique_name(), Vec::new());
            let signal = |interface, member| {
                zbus::Message::signal(PATH, interface, member).destination(victim)
            };
            junk.push(signal("org.freedesktop.DBus", "NameOwnerChanged").build(&(
                its_peer.unique_name(),
                its_peer.unique_name(),
                "",
            )));
            for tag in 0..6u64 {
                junk.push(signal(PROTOCOL, "Abort").build(&(tag, "junk")));
                for frame in [&[][..], &[1; 8], &[tag as u8; 600]] {
                    junk.push(signal(PROTOCOL, "Control").build(&envelope(tag, frame)));
                    let open = zbus::Message::method_call(PATH, "Open").interface(PROTOCOL);
                    junk.push(open.destination(victim).build(&envelope(tag, frame)));
                }
            }
            // dbus-daemon passes these on, although nobody has called this connection.
            for serial in serials.clone().filter_map(std::num::NonZeroU32::new) {
                let gone = "org.freedesktop.DBus.Error.ServiceUnknown";
                junk.push(zbus::Message::error_for_serial(victim, serial, gone).build(&"junk"));
            }
            third
                .send_all(&junk.into_iter().collect::<Result<Vec<_>, _>>().unwrap())
                .await
                .unwrap();
            // The victim has dealt with all of it once it has refused this.
            third
                .call_method(Some(victim), PATH, Some(INTERFACE), "Method", &())
                .await
                .unwrap_err();
        }
        open_call.reply(&"undisturbed").await.unwrap();
    };
    let (reply, ()) = join(call(channel, &()), disturb).await;
    assert_eq!(reply.unwrap().deserialize::<&str>().unwrap(), "undisturbed");
    ping(&pair.ping().await, client).await;
}

async fn unfinished_handshakes_displace_only_their_own_senders(bus: &PrivateBus) {
    let small = builder_with(bus, || Endpoint::new(anyone(), TrustHost).max_channels(4));
    let (pair, (flooder, mut received)) = (Pair::of(small, builder(bus)).await, plain(bus).await);

    // A real first frame, which a connection sends to the flooder itself.
    let refuse = async {
        let first = next_plain(&mut received, Type::MethodCall).await;
        flooder.reply(&first.header(), &()).await.unwrap();
        first
    };
    let (_, first) = join(pair.client.open(flooder.unique_name().unwrap()), refuse).await;
    let (_, hello) = frame(&first).unwrap();
    let flood = |tags: std::ops::Range<u64>| async {
        for tag in tags {
            flooder
                .call_method(Some(NAME), PATH, Some(PROTOCOL), "Open", &envelope(2 * tag, &hello))
                .await
                .unwrap();
        }
    };

    flood(0..10).await;
    let mut displaced = Vec::new();
    while displaced.len() < 7 {
        let signal = next_plain(&mut received, Type::Signal).await;
        if signal.header().sender().unwrap() == pair.server.unique_name() {
            displaced.push(signal.body().deserialize::<(u64, &str)>().unwrap().0 / 2);
        }
    }
    assert_eq!(displaced, [0, 1, 2, 3, 4, 5, 6]);
    let (second, ()) = join(pair.client.open(NAME), flood(10..20)).await;
    ping(&second.unwrap(), &pair.server).await;
    pair.ping().await;
}
