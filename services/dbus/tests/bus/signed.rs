//! Signed enclaves in the SDK's simulator, with real reports.

use std::path::Path;
use std::process::Command;

use fastsgx_untrusted::Mode;

use crate::support::*;

tests![two_enclaves_attest_each_other_and_refuse_others];

async fn two_enclaves_attest_each_other_and_refuse_others(bus: &PrivateBus) {
    let folder = bus.socket.parent().unwrap();
    let mut build = Command::new(env!("CARGO"));
    build.current_dir(Path::new(env!("CARGO_MANIFEST_DIR"))).env_remove("SGX_MODE");
    build.args(["fastsgx", "build", "--locked", "--sim", "-p", "dbus-channel-enclave", "--out"]);
    // The tests of both buses may run at once, and the tool links in one place.
    let lock =
        std::fs::File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("dbus-image.lock"))
            .unwrap();
    lock.lock().unwrap();
    let built = build.arg(folder).output().unwrap();
    drop(lock);
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let image =
        Enclave::signed(folder.join("dbus-channel-enclave.signed.so")).mode(Mode::Simulation);
    let signed = |is_debug| Builder::new(image.clone().debug(is_debug)).address(bus.address());

    let pair = Pair::of(signed(false), signed(false)).await;
    let end = pair.ping().await;
    assert!(
        matches!(end.peer(), Identity::Sgx(peer) if (peer.product, peer.version, peer.is_debug) == (7, 1, false))
    );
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
