//! Every `Worker`, and every `Buffer` in shared memory, keeps the mapping alive.

use test_support::*;

#[on_every_enclave]
fn a_buffer_outlives_the_runtime_and_every_worker() {
    let mut rig = with_echo(config());
    rig.post_bytes(E1, A, 0..1, PAGE);
    let buffer = rig.recv(E1, A).buffer.unwrap();
    drop(rig);
    let mut successor = launch(config(), [ECHO]);
    successor.post_bytes(HOST, A, 1..2, PAGE);
    assert_eq!(buffer.to_vec(), payload(0, PAGE));
}

#[test]
fn a_worker_outlives_the_runtime() {
    let mut rig = launch(config(), []);
    let mut survivor = rig.runtime.host_worker().unwrap();
    rig.post_bytes(HOST, A, 0..1, PAGE);
    drop(rig);
    assert_eq!(Seen::from(&survivor.recv(HOST, A).unwrap()).len, Some(PAGE));
    assert_eq!(survivor.send(HOST, A, 0), Err(Error::Stopped));
}

#[on_every_enclave]
fn a_worker_handle_outlives_the_runtime() {
    let rig = launch(config(), [ECHO]);
    let handle = rig.runtime.new_worker(E1).unwrap();
    drop(rig);
    stop_and_join(handle);
}

#[test]
fn a_buffer_returns_to_the_allocator_after_its_worker_is_gone() {
    let mut rig = launch(config().buffer_quota(PAGE), []);
    for value in 0..10 {
        rig.post_bytes(HOST, A, value..value + 1, PAGE);
        let message = rig.runtime.host_worker().unwrap().recv(HOST, A).unwrap();
        assert_eq!(message.buffer.unwrap().to_vec(), payload(value, PAGE));
    }
}
