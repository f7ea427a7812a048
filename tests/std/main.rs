//! Black-box tests of `std` in an enclave. Most run natively too, which shows that they expect only
//! what `std` does anywhere.

mod endings;
mod text;
mod threads;

use std::time::UNIX_EPOCH;

use test_support::*;

/// The enclave of the running test's kind, whose workers run `case`.
fn enclave(case: &str) -> Enclave {
    let signed = |build: Build| Enclave::signed(build.image()).mode(Mode::Simulation).debug(true);
    let enclave = match Kind::current() {
        Kind::Native => Enclave::native(std_enclave::start_routine),
        Kind::Bound => signed(Build::StdBound),
        Kind::Unbound => signed(Build::StdUnbound),
    };
    enclave.startup_bytes(case)
}

/// Runs a case to its end on some workers at once, and returns what they have sent.
fn run(case: &str, workers: usize) -> Vec<u64> {
    let (runtime, mut host) = config().initialize([enclave(case)]).unwrap();
    let workers = Vec::from_iter((0..workers).map(|_| runtime.new_worker(E1).unwrap()));
    workers.into_iter().for_each(|worker| worker.join().unwrap());
    Vec::from_iter(std::iter::from_fn(|| Some(host.try_recv(E1, None).unwrap()?.value)))
}

#[on_every_enclave]
fn collections_floats_and_instants_work() {
    run("values", 2);
}

#[on_every_enclave]
fn the_time_and_the_cores_are_the_hosts_and_hash_keys_are_random() {
    let now = || UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
    let hashes = [(); 2].map(|()| {
        let before = now();
        let [time, cores, hash] = run("facts", 1).try_into().unwrap();
        assert!((before..=now()).contains(&time));
        assert_eq!(cores, std::thread::available_parallelism().unwrap().get() as u64);
        hash
    });
    assert_ne!(hashes[0], hashes[1]);
}

#[on_signed_enclaves]
fn what_needs_an_operating_system_is_unsupported() {
    run("unsupported", 1);
}
