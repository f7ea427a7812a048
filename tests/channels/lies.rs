//! A transport, and with it the host, that reports errors which did not happen.

use std::sync::mpsc::Sender;

use fastsgx_trusted::channel::Session;

use crate::relay::{Arrival, Pipe};
use crate::world::*;

/// Returns two ends, and the sender that injects errors into the second's transport.
fn pair(world: &World) -> (End, End, Sender<Arrival>) {
    let (near, far) = Pipe::pair();
    let (lies, mut a, mut b) = (near.0.clone(), world.worker(E1), world.worker(E2));
    let first = Session::initiate(&a, &policy(), b"").unwrap();
    let second = Session::respond(&b, &policy(), b"");
    let (first, second) = both(
        || Channel::over(&mut a, near, first, TIMEOUT).unwrap(),
        || Channel::over(&mut b, far, second, TIMEOUT).unwrap(),
    );
    (End { channel: first, worker: a }, End { channel: second, worker: b }, lies)
}

#[test]
fn no_lie_passes_for_a_close() {
    let world = World::new();
    let (_a, mut b, lies) = pair(&world);
    (0..2).for_each(|_| lies.send(failed(Fault::Closed)).unwrap());
    assert_eq!(b.recv(), failed(Fault::Dropped));
    assert_eq!(b.close(TIMEOUT), failed(Fault::Dropped));
}

#[test]
fn the_tail_of_a_stream_never_passes_for_a_whole_one() {
    for lie in [Error::PeerGone(E1), Fault::Reset.into(), Fault::Closed.into(), Error::Stopped] {
        let world = World::new();
        let (mut a, mut b, lies) = pair(&world);
        let mut writer = a.channel.send_stream();
        writer.write(&mut a.worker, b"do not ").unwrap();
        lies.send(Err(lie)).unwrap();
        writer.write(&mut a.worker, b"launch").unwrap();
        writer.finish(&mut a.worker).unwrap();
        a.stream(b"the next");

        let mut reader = b.channel.recv_stream();
        assert_eq!(reader.read(&mut b.worker), Ok(Some(&b"do not "[..])));
        assert!(reader.read(&mut b.worker).is_err());
        assert_eq!(b.read(), (b"the next".into(), Ok(())), "after {lie:?}");
    }
}
