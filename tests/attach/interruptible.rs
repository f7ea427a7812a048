//! Waits that end as a system call does. The semaphores' tests send them signals.

use std::time::Duration;

use fastsgx_untrusted::{Interruptible, Waited};

use crate::*;

#[test]
fn a_call_outlasts_a_timeout_and_an_interruption() {
    let mut server = Server::new(config().max_clients(1), []);
    let mut client = server.client();
    let (sleep, call) = (Interruptible::new(&client), client.start_call(HOST, A, &[]).unwrap());
    assert!(!sleep.spin(&mut client, &call));
    assert_eq!(sleep.wait(&mut client, &call, Some(Duration::from_millis(1))), Waited::TimedOut);
    std::thread::scope(|scope| {
        scope.spawn(|| sleep.interrupt());
        assert_eq!(sleep.wait(&mut client, &call, None), Waited::Interrupted);
        scope.spawn(|| {
            let request = server.main.recv_request(None, None).unwrap();
            server.main.reply(request, b"late").unwrap();
        });
        assert_eq!(sleep.wait(&mut client, &call, None), Waited::Ready);
    });
    assert_eq!(client.collect(call).unwrap().to_vec(), b"late");
}

#[test]
fn a_callee_that_leaves_ends_the_wait() {
    let server = Server::new(config().max_clients(2), []);
    let (mut caller, callee) = (server.client(), server.client());
    let (eid, sleep) = (callee.eid(), Interruptible::new(&caller));
    let call = caller.start_call(eid, A, &[]).unwrap();
    std::thread::spawn(move || drop(callee));
    assert_eq!(sleep.wait(&mut caller, &call, None), Waited::Ready);
    assert_eq!(caller.collect(call).unwrap_err(), Error::PeerGone(eid));
}
