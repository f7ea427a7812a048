//! Each setting at zero, at the end of its documented range, and one past that.

use test_support::*;

use crate::fixtures::{echo, echoing, round_trips, try_echoing};

type Setter = fn(Config, usize) -> Config;

const RANGES: [(&str, Setter, usize, usize); 5] = [
    ("max_enclaves", Config::max_enclaves, 0, 1024),
    ("max_workers", Config::max_workers, 1, 4096),
    ("queue_capacity", Config::queue_capacity, 1, 1 << 24),
    ("max_buffer_len", Config::max_buffer_len, 0, 1 << 30),
    ("buffer_quota", Config::buffer_quota, 0, 1 << 32),
];

#[test]
fn both_ends_of_each_range_work() {
    for (name, set, least, most) in RANGES {
        for value in [least, most] {
            let (runtime, mut host) = set(config(), value).initialize([]).unwrap();
            let len = if (name, value) == ("max_buffer_len", 0) { 0 } else { 65 };
            host.try_send_bytes(HOST, A, 7, &vec![0; len]).unwrap();
            let message = host.recv(None, None).unwrap();
            assert_eq!((message.value, message.buffer.unwrap().len()), (7, len), "{name} {value}");
            assert_eq!(runtime.shutdown().unwrap().unreceived, 0);
        }
    }
}

#[test]
fn one_past_either_end_is_refused() {
    for (setting, set, least, most) in RANGES {
        let below = least.checked_sub(1).map(|value| (value, least));
        for (past, end) in below.into_iter().chain([(most + 1, most)]) {
            match set(config(), past).initialize([]).unwrap_err() {
                HostError::Limit { name, value, limit, .. } => {
                    assert_eq!((name, value, limit), (setting, past, end))
                }
                other => panic!("{setting}: {other:?}"),
            }
        }
    }
}

#[test]
fn a_buffer_of_the_limit_fits_and_one_byte_more_does_not() {
    for limit in [0, 1, 7, 63, 64, 65, PAGE, PAGE + 1] {
        let (runtime, mut host) =
            try_echoing(config().max_buffer_len(limit).buffer_quota(0)).unwrap();
        runtime.new_worker(E1).unwrap();
        let bytes = payload(0, limit + 1);
        let error = host.send_bytes(E1, A, 0, &bytes).unwrap_err();
        assert!(matches!(error, Error::TooLarge { len, .. } if len == limit + 1), "{error:?}");
        for len in [0, limit] {
            host.send_bytes(E1, A, 0, &bytes[..len]).unwrap();
            assert_eq!(host.recv(E1, A).unwrap().buffer.unwrap().to_vec(), bytes[..len]);
        }
    }
}

#[test]
fn the_last_of_the_most_enclaves_answers() {
    let enclaves = vec![Enclave::native(echo); 1024];
    let (runtime, mut host) = config().max_enclaves(1024).initialize(enclaves).unwrap();
    runtime.new_worker(Eid(1024)).unwrap();
    host.send(Eid(1024), A, 7).unwrap();
    assert_eq!(host.recv(Eid(1024), A).unwrap().value, 7);
    assert_eq!(host.send(Eid(1025), A, 7), Err(Error::NoSuchEnclave(Eid(1025))));
}

#[test]
fn the_last_of_the_most_workers_is_woken() {
    let (runtime, _host) = echoing(config().max_workers(4096));
    let mut workers = Vec::from_iter((2..4096).map(|_| runtime.host_worker().unwrap()));
    assert!(matches!(runtime.host_worker(), Err(HostError::TooManyWorkers { limit: 4096, .. })));
    workers.pop();
    let sleeps = || runtime.counters(HOST).unwrap().sleeps;
    let before = sleeps();
    let last = runtime.spawn_host_worker(|worker| {
        worker.recv(HOST, B)?;
        round_trips(worker, A, 0..2);
        Ok(())
    });
    eventually("it sleeps", || sleeps() > before);
    workers[0].send(HOST, B, 0).unwrap();
    last.unwrap().join().unwrap();
}
