//! How calls, channels and connections end, and what outlives that.

use fastsgx_dbus_enclave::{Endpoint, TrustHost};

use crate::support::*;

tests![
    both_sides_call_on_many_channels,
    either_side_closes_and_earlier_signals_arrive,
    dropping_the_last_clone_closes,
    either_side_resets,
    both_sides_reset_at_once_with_calls_on_their_way,
    closing_during_a_reset_tells_the_peer,
    a_dropped_call_fails_alone,
    a_late_reply_is_discarded,
    a_name_has_one_owner,
    the_bus_ends,
    a_missing_bus_or_endpoint_is_named,
    channels_are_limited_on_each_side,
];

async fn both_sides_call_on_many_channels(bus: &PrivateBus) {
    let pair = Pair::new(bus).await;
    let Pair { server, client, .. } = &pair;
    let (back, second) = join(server.open(client.unique_name()), client.open(NAME)).await;
    let to_itself = server.open(NAME).await.unwrap();
    let end = pair.ping().await;
    assert_eq!(ping(&end, client).await, pair.channel);
    assert_ne!(ping(&back.unwrap(), client).await, pair.channel);
    assert_ne!(ping(&second.unwrap(), server).await, end);
    assert_ne!(ping(&to_itself, server).await, to_itself);
}

async fn either_side_closes_and_earlier_signals_arrive(bus: &PrivateBus) {
    let Pair { server, client, .. } = &Pair::new(bus).await;
    for opener_closes in [true, false] {
        let channel = client.open(NAME).await.unwrap();
        let end = ping(&channel, server).await;
        let (closer, other, receiver) =
            if opener_closes { (&channel, &end, server) } else { (&end, &channel, client) };
        let close = async {
            emit(closer, "last words").await.unwrap();
            closer.close().await.unwrap();
        };
        assert_fails!(join(call(other, &()), close).await.0, Error::Channel(Fault::Closed));
        assert_eq!(next_signal(receiver).await.body().deserialize::<&str>().unwrap(), "last words");
        for side in [closer, other] {
            assert_fails!(emit(side, &()).await, Error::Channel(Fault::Closed));
            assert_fails!(side.reset().await, Error::Channel(Fault::Closed));
            side.close().await.unwrap();
        }
    }
}

async fn dropping_the_last_clone_closes(bus: &PrivateBus) {
    let Pair { server, client: _client, channel } = Pair::new(bus).await;
    let clone = channel.clone();
    drop(channel);
    let end = ping(&clone, &server).await;
    drop(clone);
    assert_fails!(end_of(&end).await, Error::Channel(Fault::Closed));
}

async fn either_side_resets(bus: &PrivateBus) {
    let pair = Pair::new(bus).await;
    let end = pair.ping().await;
    for side in [&pair.channel, &end] {
        let reset = async {
            let open_call = next_call(&pair.server).await;
            side.reset().await.unwrap();
            // Nobody awaits this any more, and it must not pass for the answer to a later call.
            let _ = open_call.reply(&0u32).await;
        };
        assert_fails!(join(call(&pair.channel, &()), reset).await.0, Error::Channel(Fault::Reset));
        assert_eq!(pair.ping().await, end);
        ping(&end, &pair.client).await;
    }
}

async fn both_sides_reset_at_once_with_calls_on_their_way(bus: &PrivateBus) {
    let pair = Pair::new(bus).await;
    let (channel, end) = (&pair.channel, &pair.ping().await);
    let calls = join(call(channel, &()), call(end, &()));
    let (calls, resets) = join(calls, join(channel.reset(), end.reset())).await;
    assert_fails!(calls.0, Error::Channel(Fault::Reset));
    assert_fails!(calls.1, Error::Channel(Fault::Reset));
    resets.0.and(resets.1).unwrap();
    pair.ping().await;
}

async fn closing_during_a_reset_tells_the_peer(bus: &PrivateBus) {
    let pair = Pair::new(bus).await;
    let end = pair.ping().await;
    assert!(pair.channel.reset().now_or_never().is_none());
    pair.channel.close().await.unwrap();
    assert_fails!(end_of(&end).await, Error::Channel(Fault::Dropped));
    ping(&pair.client.open(NAME).await.unwrap(), &pair.server).await;
}

async fn a_dropped_call_fails_alone(bus: &PrivateBus) {
    let pair = Pair::new(bus).await;
    let ignore = async { drop(next_call(&pair.server).await) };
    assert_fails!(join(call(&pair.channel, &()), ignore).await.0, Error::Unanswered);
    let misname = async {
        assert_fails!(next_call(&pair.server).await.reply_error("?", &()).await, Error::Zbus(_))
    };
    assert_fails!(join(call(&pair.channel, &()), misname).await.0, Error::Unanswered);
    pair.ping().await;
}

async fn a_late_reply_is_discarded(bus: &PrivateBus) {
    let pair = Pair::of(builder(bus), builder(bus).timeout(BRIEF)).await;
    assert_fails!(call(&pair.channel, &()).await, Error::TimedOut(BRIEF));
    next_call(&pair.server).await.reply(&0u32).await.unwrap();
    pair.ping().await;
}

async fn a_name_has_one_owner(bus: &PrivateBus) {
    let pair = Pair::new(bus).await;
    assert_fails!(builder(bus).name(NAME).connect().await, Error::NameTaken(name) if name == NAME);
    assert_fails!(builder(bus).name("nodot").connect().await, Error::Zbus(_));
    ping(&pair.client.open(NAME).await.unwrap(), &pair.server).await;
}

async fn the_bus_ends(bus: &PrivateBus) {
    let doomed = PrivateBus::start(bus.program);
    let Pair { server, client, channel } = &Pair::new(&doomed).await;
    let end_bus = async {
        let open_call = next_call(server).await;
        drop(doomed);
        assert_fails!(server.receive().await, Error::Disconnected);
        assert_fails!(open_call.reply(&()).await, Error::Disconnected);
    };
    assert_fails!(join(call(channel, &()), end_bus).await.0, Error::Disconnected);
    assert_fails!(client.open(NAME).await, Error::Disconnected);
}

async fn a_missing_bus_or_endpoint_is_named(bus: &PrivateBus) {
    let nowhere = format!("{}-missing", bus.address());
    assert_fails!(builder(bus).address(&nowhere).connect().await, error @ Error::NoBus { .. } if error.to_string().contains(&nowhere));
    let with_guid = |guid: &str| builder(bus).address(format!("{},guid={guid}", bus.address()));
    assert_fails!(with_guid(&"a".repeat(32)).connect().await, Error::NoBus { .. });
    connect(with_guid(plain(bus).await.0.server_guid())).await;
    assert_fails!(
        Builder::new(Enclave::native(|_| Ok(()))).address(bus.address()).connect().await,
        Error::NoEndpoint
    );
}

async fn channels_are_limited_on_each_side(bus: &PrivateBus) {
    let small = builder_with(bus, || Endpoint::new(anyone(), TrustHost).max_channels(1));
    let pair = Pair::of(small, builder(bus)).await;
    assert_fails!(pair.client.open(NAME).await, Error::Aborted(why) if why.contains("max_channels"));
    assert_fails!(pair.server.open(pair.client.unique_name()).await, Error::TooManyChannels(1));
    pair.ping().await.close().await.unwrap();
    ping(&pair.client.open(NAME).await.unwrap(), &pair.server).await;
}
