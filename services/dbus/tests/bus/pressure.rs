//! Many threads, full sockets and full inboxes.

use std::thread;

use futures::channel::oneshot;

use crate::support::*;

tests![
    threads_share_a_channel,
    dropped_futures_keep_the_frames_in_order,
    a_full_inbox_leaves_messages_in_the_bus,
    a_full_inbox_does_so_while_a_reply_waits_for_the_socket,
    a_full_inbox_that_holds_up_a_call_ends_the_channel_that_overruns_it,
];

async fn threads_share_a_channel(bus: &PrivateBus) {
    const CALLS: u32 = 50;
    let Pair { server, channel, .. } = Pair::new(bus).await;
    let (finished, all_finished) = oneshot::channel();
    let threads = thread::spawn(move || {
        thread::scope(|scope| {
            for first in [0, 1000, 2000, 3000] {
                let (server, channel) = (&server, &channel);
                let ask = async move {
                    for number in first..first + CALLS {
                        assert_eq!(
                            call(channel, &number).await.unwrap().deserialize::<u32>().unwrap(),
                            !number
                        );
                    }
                };
                let answer = async move {
                    for _ in 0..CALLS {
                        let call = next_call(server).await;
                        let number = call.body().deserialize::<u32>().unwrap();
                        call.reply(&!number).await.unwrap();
                    }
                };
                scope.spawn(|| futures::executor::block_on(ask));
                scope.spawn(|| zbus::block_on(answer));
            }
        });
        finished.send(())
    });
    all_finished.await.unwrap();
    threads.join().unwrap().unwrap();
}

async fn dropped_futures_keep_the_frames_in_order(bus: &PrivateBus) {
    let pair = Pair::new(bus).await;
    // More than the socket takes at once, so the future is dropped with its frame half written.
    let bytes = vec![7; 600_000];
    assert!(call(&pair.channel, Bytes::new(&bytes)).now_or_never().is_none());
    emit(&pair.channel, "after").await.unwrap();
    assert!(next_call(&pair.server).await.body().deserialize::<&[u8]>().unwrap() == bytes);
    assert_eq!(next_signal(&pair.server).await.body().deserialize::<&str>().unwrap(), "after");
    pair.ping().await;
}

async fn a_full_inbox_leaves_messages_in_the_bus(bus: &PrivateBus) {
    let pair = Pair::of(builder(bus).max_unreceived(1), builder(bus)).await;
    for number in 0..300u32 {
        emit(&pair.channel, &number).await.unwrap();
    }
    for number in 0..300 {
        assert_eq!(next_signal(&pair.server).await.body().deserialize::<u32>().unwrap(), number);
    }
}

async fn a_full_inbox_that_holds_up_a_call_ends_the_channel_that_overruns_it(bus: &PrivateBus) {
    let pair = Pair::of(builder(bus).max_unreceived(1), builder(bus)).await;
    let (end, noisy) = (pair.ping().await, pair.client.open(NAME).await.unwrap());
    for number in 0..2u32 {
        emit(&noisy, &number).await.unwrap();
    }
    ping(&end, &pair.client).await;
    assert_fails!(end_of(&noisy).await, Error::Aborted(why) if why.contains("max_unreceived"));
    let first = next_signal(&pair.server).await;
    assert_eq!(first.body().deserialize::<u32>().unwrap(), 0);
    assert_fails!(end_of(first.channel()).await, Error::Overrun);
    pair.ping().await;
}

async fn a_full_inbox_does_so_while_a_reply_waits_for_the_socket(bus: &PrivateBus) {
    let pair = Pair::of(builder(bus).max_unreceived(2000), builder(bus)).await;
    let calls = futures::future::join_all((0..10).map(|_| call(&pair.channel, &())));
    let serve = async {
        for _ in 0..10 {
            next_call(&pair.server).await.reply(Bytes::new(&[1; 400_000])).await.unwrap();
        }
    };
    for reply in join(calls, serve).await.0 {
        assert_eq!(reply.unwrap().deserialize::<&[u8]>().unwrap().len(), 400_000);
    }
}
