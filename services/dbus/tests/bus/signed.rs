//! Signed enclaves in the SDK's simulator, with real reports.

use fastsgx_untrusted::Mode;

use test_support::assert_matches;

use crate::support::*;

tests![two_enclaves_attest_each_other_and_refuse_others];

async fn two_enclaves_attest_each_other_and_refuse_others(bus: &PrivateBus) {
    let image = test_support::simulation_image("dbus-channel-enclave");
    let image = Enclave::signed(image).mode(Mode::Simulation);
    let signed = |is_debug| Builder::new(image.clone().debug(is_debug)).address(bus.address());

    let pair = Pair::of(signed(false), signed(false)).await;
    let end = pair.ping().await;
    assert_matches!(end.peer(), Identity::Sgx(peer) if (peer.product, peer.version, peer.is_debug) == (7, 1, false));
    assert_eq!(end.peer(), pair.channel.peer());
    end.reset().await.unwrap();

    // The example's heap holds the default limit.
    let bytes = vec![7; (4 << 20) - 4];
    emit(&pair.channel, Bytes::new(&bytes)).await.unwrap();
    assert!(next_signal(&pair.server).await.body().deserialize::<&[u8]>().unwrap() == bytes);
    emit(&end, Bytes::new(&bytes)).await.unwrap();
    assert!(next_signal(&pair.client).await.body().deserialize::<&[u8]>().unwrap() == bytes);

    assert_fails!(
        connect(signed(true)).await.open(NAME).await,
        Error::Channel(Fault::RefusedByPeer(Objection::DebugEnclave))
    );
    assert_fails!(
        connect(builder(bus)).await.open(NAME).await,
        Error::Channel(Fault::RefusedByPeer(Objection::NotAttested))
    );
    pair.ping().await;
}
