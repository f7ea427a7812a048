//! A client is a domain like any other.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use fastsgx_untrusted::attach_enclave;

use crate::*;

#[in_own_process]
fn a_process_sends_receives_calls_and_serves() {
    let mut server = Server::new(config().max_clients(2), []);
    let mut peer = server.client();
    let (peer_eid, socket) = (peer.eid(), server.socket.clone());
    let child = Fork::run(move || {
        let (attachment, mut worker) = attach(socket).unwrap();
        worker.send_batch(HOST, &batch(A, 0..3000)).unwrap();
        assert_eq!(worker.recv(HOST, B).unwrap().buffer.unwrap().to_vec(), [7; PAGE]);
        assert_eq!(worker.recv(HOST, A).unwrap().value, 1);
        let request = worker.recv_request(HOST, A).unwrap();
        worker.forward(request, peer_eid, B, &[1; 100]).unwrap();
        let tasks = attachment.async_worker().unwrap();
        let reply = futures::executor::block_on(tasks.call(peer_eid, C, b"?")).unwrap();
        assert_eq!(reply.to_vec(), [3; PAGE]);
    });
    let (client, main) = (server.arrival(), &mut server.main);
    assert!((0..3000).all(|value| main.recv(client, A).unwrap().value == value));
    main.send(client, A, 1).unwrap();
    main.send_bytes(client, B, 0, &[7; PAGE]).unwrap();

    let call = main.start_call(client, A, &[]).unwrap();
    let request = peer.recv_request(HOST, B).unwrap();
    assert_eq!(request.payload.to_vec(), [1; 100]);
    assert_eq!(peer.reply(request, &[2; 200]), Ok(true));
    assert_eq!(main.collect(call).unwrap().to_vec(), [2; 200]);
    let request = peer.recv_request(client, C).unwrap();
    assert_eq!(peer.reply(request, &[3; PAGE]), Ok(true));
    child.succeed();
    assert_eq!(server.event(), Event::Left(client));
}

#[on_every_enclave]
fn an_enclave_of_another_process_is_a_domain() {
    let mut server = Server::new(config().max_clients(1), []);
    let program = script([recv_mid(A), Op::Send(HOST, B, 42, Forever), recv_mid(A)]);
    let enclave = attach_enclave(&server.socket, program.on(Kind::current().enclave())).unwrap();
    let (eid, worker) = (server.arrival(), enclave.new_worker().unwrap());
    server.main.send(eid, A, 0).unwrap();
    assert_eq!(server.main.recv(eid, B).unwrap().value, 42);
    drop(enclave);
    worker.join().unwrap();
    assert_eq!(server.event(), Event::Left(eid));
}

#[test]
fn a_client_whose_enclave_fails_is_gone_and_its_index_serves_the_next() {
    let mut server = Server::new(config().max_clients(1), []);
    let panics = Enclave::native(|worker| panic!("at {:?}", worker.recv(None, B)));
    let enclave = attach_enclave(&server.socket, panics).unwrap();
    let (eid, worker) = (server.arrival(), enclave.new_worker().unwrap());
    // Enough messages for the sender to take a lease.
    (0..100).for_each(|value| server.main.send(eid, A, value).unwrap());
    server.main.send(eid, B, 0).unwrap();
    assert!(panic_text(worker).is_some());
    assert_eq!(server.main.send(eid, A, 0), Err(Error::PeerGone(eid)));
    drop(enclave);
    assert_eq!(server.event(), Event::Left(eid));

    let mut next = server.client();
    server.main.send(next.eid(), A, 7).unwrap();
    assert_eq!(drain(&mut next, None, None), [7]);
}

#[test]
fn a_client_lasts_as_long_as_its_last_handle() {
    let mut server = Server::new(config().max_clients(1), []);
    let mut client = server.client();
    let eid = client.eid();
    server.main.send_bytes(eid, A, 0, &[7; 65]).unwrap();
    let buffer = client.recv(None, None).unwrap().buffer.unwrap();
    drop(client);
    assert_mentions(attach(&server.socket).unwrap_err(), &["all the 1 clients"]);
    assert!(matches!(server.event(), Event::Refused(_)));
    assert_eq!(buffer.to_vec(), [7; 65]);
    drop(buffer);
    assert_eq!(server.event(), Event::Left(eid));
    assert_eq!(server.runtime.counters(eid), Err(Error::PeerGone(eid)));
}

#[test]
fn clients_share_the_limit_of_workers_and_give_their_worker_indices_back() {
    // The host's worker and the listener take two worker indices.
    let server = Server::new(config().max_clients(2).max_workers(4), []);
    let (attachment, first) = attach(&server.socket).unwrap();
    let second = attachment.worker().unwrap();
    assert!(matches!(attachment.worker(), Err(HostError::TooManyWorkers { limit: 4, .. })));
    assert!(matches!(server.runtime.host_worker(), Err(HostError::TooManyWorkers { .. })));
    drop((first, second));
    [server.runtime.host_worker(), attachment.worker()]
        .into_iter()
        .for_each(|worker| drop(worker.unwrap()));
}

#[in_own_process]
fn a_forked_child_attaches_afresh_and_does_not_keep_its_parent_alive() {
    let mut server = Server::new(config().max_clients(2), []);
    let socket = server.socket.clone();
    let parent = Fork::run(move || {
        let (attachment, mut inherited) = attach(&socket).unwrap();
        std::mem::forget(Fork::run(|| {
            assert_eq!(inherited.send(HOST, A, 0), Err(Error::Forked));
            assert!(matches!(attachment.worker(), Err(HostError::Runtime(Error::Forked))));
            let mut own = attach(&socket).unwrap().1;
            own.send(HOST, A, 1).unwrap();
            own.recv(HOST, A).unwrap();
        }));
        sleep_for_ever();
    });
    let [first, second] = [server.arrival(), server.arrival()];
    assert_eq!(server.main.recv(second, A).unwrap().value, 1);
    drop(parent);
    assert_eq!(server.event(), Event::Left(first));
    server.main.send(second, A, 0).unwrap();
    assert_eq!(server.event(), Event::Left(second));
}

#[test]
fn a_forked_child_attaches_through_its_parent_with_no_path_and_after_its_parent_has_left() {
    let mut server = Server::new(config().max_clients(1), []);
    let socket = server.socket.clone();
    let (mut go, mut wait) = UnixStream::pair().unwrap();
    let parent = Fork::run(move || {
        let inheritance = attach(&socket).unwrap().0.inheritance().clone();
        std::fs::remove_file(&socket).unwrap();
        let child = Fork::run(move || {
            wait.read_exact(&mut [0]).unwrap();
            inheritance.attach(TIMEOUT).unwrap().1.send(HOST, A, 1).unwrap();
        });
        child.succeed();
    });
    let first = server.arrival();
    assert_eq!(server.event(), Event::Left(first));
    go.write_all(&[0]).unwrap();
    let second = server.arrival();
    assert_eq!(server.main.recv(second, A).unwrap().value, 1);
    parent.succeed();
}

#[test]
fn each_client_gets_the_shared_file_and_an_error_refuses_it() {
    let ((runtime, _main), socket) =
        (config().max_clients(2).initialize([]).unwrap(), new_socket());
    let mut paths = ["/nonexistent", "Cargo.toml"].into_iter();
    runtime
        .listen(Listener::new(&socket).share(move |_| File::open(paths.next().unwrap())))
        .unwrap();
    let refusal = attach(&socket).unwrap_err().to_string();
    assert!(refusal.contains("No such file"), "{refusal}");
    let (mut attachment, _worker) = attach(&socket).unwrap();
    let text = io::read_to_string(attachment.take_shared_file().unwrap()).unwrap();
    assert_eq!(text, std::fs::read_to_string("Cargo.toml").unwrap());
    assert!(attachment.take_shared_file().is_none());
}

#[test]
fn shutdown_stops_clients() {
    let server = Server::new(config().max_clients(1), []);
    let mut client = server.client();
    let waiter =
        std::thread::spawn(move || (client.recv(None, None).map(drop), client.send(HOST, A, 0)));
    server.runtime.shutdown().unwrap();
    assert_eq!(waiter.join().unwrap(), (Err(Error::Stopped), Err(Error::Stopped)));
    assert!(!server.socket.exists());
}
