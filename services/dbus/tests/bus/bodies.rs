//! What a channel carries, and what it refuses.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::os::fd::AsFd;

use serde::de::DeserializeOwned;
use zbus::{Fd, ObjectPath, OwnedObjectPath, OwnedVariant, Signature, Structure, Type, Variant};

use crate::support::*;

tests![
    every_type_travels_in_every_kind_of_message,
    a_message_keeps_its_names,
    a_body_is_read_as_its_own_types_only,
    what_cannot_be_sent_leaves_the_channel_whole,
    a_body_may_fill_the_limit,
    a_body_over_the_receivers_limit_ends_the_channel_and_tells_the_sender,
];

async fn carry<T>(Pair { server, channel, .. }: &Pair, signature: &str, value: T)
where
    T: Arguments + DeserializeOwned + Type + PartialEq + Debug,
{
    let check = |body: &Body| {
        assert_eq!(body.signature(), signature);
        assert_eq!(body.deserialize::<T>().unwrap(), value);
    };
    emit(channel, &value).await.unwrap();
    check(next_signal(server).await.body());

    let answer = async {
        let call = next_call(server).await;
        check(call.body());
        call.reply(&value).await.unwrap();
        next_call(server).await.reply_error("org.example.Failed", &value).await.unwrap();
    };
    let ((reply, failure), ()) =
        join(join(call(channel, &value), call(channel, &())), answer).await;
    check(&reply.unwrap());
    let Err(Error::Method { name, body, .. }) = failure else { panic!("{failure:?}") };
    assert_eq!(name, "org.example.Failed");
    check(&body);
}

async fn every_type_travels_in_every_kind_of_message(bus: &PrivateBus) {
    let pair = &Pair::new(bus).await;
    let variant = |value: Variant| OwnedVariant::try_from(value).unwrap();
    carry(pair, "", ()).await;
    carry(pair, "y", u8::MAX).await;
    carry(pair, "b", true).await;
    carry(pair, "nq", (i16::MIN, u16::MAX)).await;
    carry(pair, "iu", (i32::MIN, u32::MAX)).await;
    carry(pair, "yxyt", (1u8, i64::MIN, 2u8, u64::MAX)).await;
    carry(pair, "d", -1.5e300).await;
    carry(pair, "ss", (String::new(), "grüße 🔒".to_owned())).await;
    carry(pair, "o", OwnedObjectPath::from(ObjectPath::try_from("/a/b").unwrap())).await;
    carry(pair, "g", Signature::try_from("a{sv}").unwrap()).await;
    carry(pair, "ay", vec![0u8, 1, 255]).await;
    carry(pair, "atas", (Vec::<u64>::new(), vec!["a".to_owned(), "bc".to_owned()])).await;
    carry(pair, "(y(tb))", ((1u8, (2u64, false)),)).await;
    carry(pair, "aa(yd)", vec![vec![(1u8, 2.0)], vec![]]).await;
    carry(pair, "v", variant(Variant::new(Variant::new(7u16)))).await;
    let entries = [
        ("n".to_owned(), variant(Variant::new(1i64))),
        ("t".to_owned(), variant(Variant::new(("x", 2u8)))),
    ];
    carry(pair, "a{sv}", BTreeMap::from(entries)).await;
}

async fn a_message_keeps_its_names(bus: &PrivateBus) {
    let Pair { server, client, channel } = Pair::new(bus).await;
    // Each length needs other padding in the header.
    for len in 1..=17 {
        let member = "M".repeat(len);
        let (path, interface) = (format!("/{}", "p".repeat(18 - len)), format!("a.{member}"));
        channel.emit(&path, &interface, &member, &()).await.unwrap();
        let signal = next_signal(&server).await;
        assert_eq!(
            [signal.path(), signal.interface(), signal.member()],
            [&path, &interface, &member]
        );
        assert_eq!(signal.channel().peer_name(), client.unique_name());
        assert_eq!(signal.channel().peer(), &Identity::InsecureNative);
    }
    assert_eq!(channel.peer_name(), server.unique_name());
}

async fn a_body_is_read_as_its_own_types_only(bus: &PrivateBus) {
    let Pair { server, channel, .. } = &Pair::new(bus).await;
    emit(channel, &((7u32, "seven"),)).await.unwrap();
    let signal = next_signal(server).await;
    assert_fails!(signal.body().deserialize::<(i32, &str)>(), Error::Zbus(_));
    assert_eq!(signal.body().deserialize::<(u32, &str)>().unwrap(), (7, "seven"));

    emit(channel, &(7u32, "seven")).await.unwrap();
    let signal = next_signal(server).await;
    let any = signal.body().deserialize::<Structure>().unwrap();
    assert_eq!(any.fields(), [Variant::new(7u32), Variant::new("seven")]);
    emit(channel, &any).await.unwrap();
    assert_eq!(next_signal(server).await.body().signature(), "us");
}

async fn what_cannot_be_sent_leaves_the_channel_whole(bus: &PrivateBus) {
    let pair = Pair::of(builder(bus), builder(bus).max_body_len(1000)).await;
    let channel = &pair.channel;
    let stdin = std::io::stdin();
    assert_fails!(call(channel, &Fd::from(stdin.as_fd())).await, Error::FileDescriptor);
    assert_fails!(
        emit(channel, &Variant::new(Fd::from(stdin.as_fd()))).await,
        Error::FileDescriptor
    );
    assert_fails!(
        emit(channel, Bytes::new(&[0; 997])).await,
        Error::TooLarge { len: 1001, limit: 1000, .. }
    );
    let long_path = "/a".repeat(513);
    for [path, interface, member] in [
        [&long_path, INTERFACE, "M"],
        ["no/slash", INTERFACE, "M"],
        [PATH, "nodot", "M"],
        [PATH, INTERFACE, "a\0b"],
        [PATH, PROTOCOL, "Open"],
        [PATH, "org.freedesktop.DBus.Local", "M"],
        ["/org/freedesktop/DBus/Local", INTERFACE, "M"],
    ] {
        assert_fails!(channel.call(path, interface, member, &()).await, Error::Zbus(_));
    }
    assert_fails!(pair.client.open("not a name").await, Error::Zbus(_));
    pair.ping().await;
}

async fn a_body_may_fill_the_limit(bus: &PrivateBus) {
    // Without optimisation, the default limit would take seconds.
    let limit = if cfg!(debug_assertions) { 300_000 } else { 4 << 20 };
    let builder =
        if cfg!(debug_assertions) { builder(bus).max_body_len(limit) } else { builder(bus) };
    let Pair { server, channel, .. } = &Pair::of(builder.clone(), builder).await;
    let bytes = Vec::from_iter((4..limit).map(|at| (at % 251) as u8));
    let echo = async {
        let call = next_call(server).await;
        let body = call.body().clone();
        call.reply(body.deserialize::<&Bytes>().unwrap()).await.unwrap();
    };
    let (reply, ()) = join(call(channel, Bytes::new(&bytes)), echo).await;
    assert!(reply.unwrap().deserialize::<&[u8]>().unwrap() == bytes);

    let (path, interface, member) =
        ("/a".repeat(512), format!("a.{}", "i".repeat(253)), "M".repeat(255));
    channel.emit(&path, &interface, &member, Bytes::new(&bytes)).await.unwrap();
    assert_eq!(next_signal(server).await.path(), path);
    assert_fails!(emit(channel, &(Bytes::new(&bytes), 0u8)).await, Error::TooLarge { .. });
}

async fn a_body_over_the_receivers_limit_ends_the_channel_and_tells_the_sender(bus: &PrivateBus) {
    let Pair { server, client, .. } = Pair::of(builder(bus).max_body_len(1000), builder(bus)).await;
    // The first still fits the enclave's buffer.
    for len in [997, 10_000] {
        let channel = client.open(NAME).await.unwrap();
        let end = ping(&channel, &server).await;
        assert_fails!(call(&channel, Bytes::new(&vec![0; len])).await, Error::Aborted(why) if why.contains("max_body_len"));
        assert_fails!(end_of(&end).await, Error::TooLarge { limit: 1000, .. });
    }
    assert_nothing_arrived(&server);
}
