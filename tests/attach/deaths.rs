//! Clients and servers that are killed.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::thread;
use std::time::Duration;

use crate::*;

const QUOTA: usize = 24;
const BUFFERS: usize = 4;

fn tiny() -> Config {
    config()
        .queue_capacity(QUOTA)
        .segment_slots(4)
        .max_buffer_len(PAGE)
        .buffer_quota(BUFFERS * PAGE)
        .max_workers(8)
}

/// Checks that an idle domain takes exactly its quotas, and that all arrives.
fn assert_has_its_quotas(from: &mut Worker, to: &mut Worker) {
    let mut fill = |send: fn(&mut Worker, Eid) -> Result<(), Error>| {
        let sent = (0..).take_while(|_| send(from, to.eid()).is_ok()).count();
        assert_eq!(drain(to, None, None).len(), sent);
        sent
    };
    assert_eq!(fill(|from, to| from.try_send(to, A, 0)), QUOTA);
    assert_eq!(fill(|from, to| from.try_send_bytes(to, A, 0, &[0; PAGE])), BUFFERS);
}

/// Does all that a worker can with `peer`, and checks that what comes was meant for it.
fn churn(worker: &mut Worker, peer: Eid, random: &mut fastrand::Rng) -> Result<(), Error> {
    let bytes = [peer.0.to_le_bytes(); PAGE / 4].concat();
    let own = worker.eid().0;
    let check = |bytes: Vec<u8>| assert!(bytes.chunks(4).all(|word| word == own.to_le_bytes()));
    let outcome = match random.u8(..7) {
        0 => worker.try_send(peer, Mid(random.u32(..2)), peer.0.into()),
        1 => worker.try_send_bytes(peer, A, peer.0.into(), &bytes),
        2 => worker.try_start_call(peer, A, &bytes[..random.choice([4, PAGE]).unwrap()]).map(
            |call| {
                worker
                    .collect_timeout(call, Duration::ZERO)
                    .into_iter()
                    .for_each(|reply| check(reply.to_vec()));
            },
        ),
        3 | 4 => worker.try_recv(None, random.bool().then_some(A)).map(|message| {
            if let Some(Message { value, buffer, .. }) = message {
                assert_eq!(value, own.into());
                buffer.into_iter().for_each(|buffer| check(buffer.to_vec()));
            }
        }),
        _ => worker.try_recv_request(None, None).and_then(|request| {
            let Some(request) = request else { return Ok(()) };
            check(request.payload.to_vec());
            let reply = [request.from.0.to_le_bytes(); 32].concat();
            worker.reply(request, &reply).map(drop)
        }),
    };
    outcome.or_else(|error| {
        matches!(error, Error::Full | Error::Backlog { .. }).then_some(()).ok_or(error)
    })
}

#[in_own_process]
fn clients_that_are_killed_under_traffic_leave_nothing_behind() {
    let mut server = Server::new(tiny().max_clients(1), []);
    let (mut random, mut eids) = (fastrand::Rng::with_seed(1), BTreeSet::new());
    let before = Resources::now();
    for round in 0..200 {
        let socket = server.socket.clone();
        let child = Fork::run(move || {
            let (mut worker, mut random) =
                (attach(socket).unwrap().1, fastrand::Rng::with_seed(round));
            loop {
                churn(&mut worker, HOST, &mut random).unwrap();
            }
        });
        let client = server.arrival();
        assert!(eids.insert(client), "{client} came again");
        let life = Duration::from_micros(random.u64(..8000));
        let killer = thread::spawn(move || {
            thread::sleep(life);
            drop(child);
        });
        let error = (0..).find_map(|_| churn(&mut server.main, client, &mut random).err());
        assert_eq!(error, Some(Error::PeerGone(client)));
        killer.join().unwrap();
        assert_eq!(server.event(), Event::Left(client));
    }

    // The second pass takes what the first has passed over.
    for _ in 0..2 {
        while matches!(server.main.try_recv_request(None, None), Ok(Some(_))) {}
        while matches!(server.main.try_recv(None, None), Ok(Some(_))) {}
    }
    let mut last = server.client();
    assert_has_its_quotas(&mut last, &mut server.main);
    assert_has_its_quotas(&mut server.main, &mut last);
    drop(last);
    assert!(matches!(server.event(), Event::Left(_)));
    eventually("no descriptor is left", || Resources::now().descriptors == before.descriptors);
}

type Wait = Box<dyn FnOnce(&mut Worker) -> Result<(), Error> + Send>;

/// Every way to wait for `peer`, which neither receives nor sends.
fn waits_for(peer: Eid) -> [Wait; 4] {
    [
        Box::new(move |worker| worker.recv(peer, C).map(drop)),
        Box::new(move |worker| worker.call(peer, A, &[]).map(drop)),
        Box::new(move |worker| (0..).try_for_each(|value| worker.send(peer, A, value))),
        Box::new(move |worker| {
            (0..).try_for_each(|value| worker.send_bytes(peer, A, value, &[0; PAGE]))
        }),
    ]
}

/// Has each wait sleep on a worker of its own, runs `end`, and checks that all then find `peer` gone.
fn assert_waits_end(peer: Eid, new_worker: impl Fn() -> Worker, end: impl FnOnce()) {
    let observer = new_worker();
    let waiters = waits_for(peer).map(|wait| {
        let (mut worker, sleeps) =
            (new_worker(), || observer.counters(observer.eid()).unwrap().sleeps);
        let before = sleeps();
        let waiter = thread::spawn(move || wait(&mut worker));
        eventually("it sleeps", || sleeps() > before);
        waiter
    });
    end();
    assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [Err(Error::PeerGone(peer)); 4]);
}

#[in_own_process]
fn whoever_waits_for_a_killed_client_learns_that_it_is_gone() {
    let mut server = Server::new(tiny().max_clients(1), []);
    let socket = server.socket.clone();
    let child = Fork::run(move || {
        let mut worker = attach(socket).unwrap().1;
        worker.send(HOST, A, 1).unwrap();
        worker.send(HOST, B, 2).unwrap();
        sleep_for_ever();
    });
    let client = server.arrival();
    server.main.recv(client, B).unwrap();
    let uncollected = server.main.start_call(client, A, &[]).unwrap();
    assert_waits_end(client, || server.runtime.host_worker().unwrap(), || drop(child));
    assert_eq!(server.event(), Event::Left(client));

    // The next client has the same client index, and none of this changes.
    let mut next = server.client();
    let main = &mut server.main;
    assert_eq!(main.collect(uncollected).unwrap_err(), Error::PeerGone(client));
    assert_eq!(main.send(client, A, 0), Err(Error::PeerGone(client)));
    assert_eq!(main.recv(client, None).unwrap().value, 1);
    assert_eq!(main.recv(client, None).unwrap_err(), Error::PeerGone(client));
    assert!(next.try_recv_request(None, None).unwrap().is_none());
    assert_has_its_quotas(main, &mut next);
}

#[in_own_process]
fn clients_of_a_killed_server_get_an_error_and_a_new_server_takes_its_socket() {
    let socket = new_socket();
    let listen = || {
        let (runtime, main) = tiny().max_clients(1).initialize([]).unwrap();
        runtime.listen(Listener::new(&socket)).unwrap();
        (runtime, main)
    };
    let server = Fork::run(|| {
        let _runtime = listen();
        sleep_for_ever();
    });
    eventually("it listens", || socket.exists());
    let (attachment, mut worker) = attach(&socket).unwrap();
    assert_waits_end(HOST, || attachment.worker().unwrap(), || drop(server));
    assert_eq!(worker.try_recv(None, None).unwrap_err(), Error::PeerGone(HOST));
    assert_eq!(worker.try_send(HOST, A, 0), Err(Error::PeerGone(HOST)));

    assert_mentions(attach(&socket).unwrap_err(), &["stale", socket.to_str().unwrap()]);
    let (_runtime, mut main) = listen();
    attach(&socket).unwrap().1.send(HOST, A, 5).unwrap();
    assert_eq!(drain(&mut main, None, None), [5]);
}

#[in_own_process]
fn a_client_outlives_its_descriptors_but_not_an_exec() {
    let mut server = Server::new(tiny().max_clients(1), []);
    let socket = server.socket.clone();
    let _child = Fork::run(move || {
        let mut worker = attach(socket).unwrap().1;
        // SAFETY: this process uses none of them again.
        (3..256).for_each(|file| _ = unsafe { libc::close(file) });
        worker.send(HOST, A, 0).unwrap();
        worker.recv(HOST, A).unwrap();
        panic!("{}", std::process::Command::new("sleep").arg("60").exec());
    });
    let client = server.arrival();
    server.main.recv(client, A).unwrap();
    // This has the server look for clients that have gone.
    assert_mentions(attach(&server.socket).unwrap_err(), &["all the 1 clients"]);
    assert!(matches!(server.event(), Event::Refused(_)));
    server.main.send(client, A, 0).unwrap();
    assert_eq!(server.event(), Event::Left(client));
}
