//! Under a resource limit a call fails with an error that names the cause, keeps nothing, and
//! works again once the limit is lifted.

use rustix::process::Resource;
use test_support::*;

use crate::fixtures::{echoing, round_trips, try_echoing};
use crate::process::{status_bytes, with_limit};

/// More often than the runtimes here have worker indices.
const ATTEMPTS: usize = 10;

/// A limit on addresses that leaves less than a thread's stack.
fn few_addresses() -> usize {
    status_bytes("VmSize") + (1 << 20)
}

#[track_caller]
fn assert_os_error(error: HostError, errno: i32, cause: &str) {
    let has_errno =
        matches!(&error, HostError::Os { source, .. } if source.raw_os_error() == Some(errno));
    assert!(has_errno && error.to_string().contains(cause), "{error}");
}

fn initialize_fails(
    config: Config,
    resource: Resource,
    limit: fn() -> usize,
    errno: i32,
    cause: &str,
) {
    let (runtime, mut host) = echoing(config.clone());
    let holdings = Resources::now();
    for _ in 0..ATTEMPTS {
        let error = with_limit(resource, limit(), || {
            let error = try_echoing(config.clone()).unwrap_err();
            round_trips(&mut host, A, 0..10);
            error
        });
        assert_os_error(error, errno, cause);
    }
    holdings.assert_restored();
    echoing(config).0.shutdown().unwrap();
    runtime.shutdown().unwrap();
}

#[in_own_process]
fn no_addresses_for_the_region() {
    initialize_fails(config(), Resource::As, few_addresses, libc::ENOMEM, "ulimit -v");
}

#[in_own_process]
fn no_file_as_large_as_a_region_for_clients() {
    let config = config().max_clients(1);
    initialize_fails(config, Resource::Fsize, || 1 << 20, libc::EFBIG, "ulimit -f");
}

#[in_own_process]
fn a_runtime_without_clients_needs_no_file() {
    for limit in [16 << 20, 0] {
        let (runtime, mut host) = with_limit(Resource::Fsize, limit, || {
            let (runtime, mut host) = echoing(Config::default());
            round_trips(&mut host, A, 0..1000);
            (runtime, host)
        });
        let refusal = runtime.listen(fastsgx_untrusted::Listener::new("unused")).unwrap_err();
        assert!(matches!(refusal, HostError::Limit { name: "max_clients", .. }), "{refusal}");
        round_trips(&mut host, A, 0..10);
        runtime.shutdown().unwrap();
    }
}

#[in_own_process]
fn no_descriptor_for_the_region() {
    initialize_fails(config(), Resource::Nofile, || 0, libc::EMFILE, "open files");
}

fn threads_fail(resource: Resource, limit: fn() -> usize, cause: &str) {
    let (runtime, mut host) = echoing(config().max_workers(4));
    let holdings = Resources::now();
    for _ in 0..ATTEMPTS {
        let errors = with_limit(resource, limit(), || {
            // A routine that never runs is dropped, and this one's worker then frees its worker index.
            let owned = runtime.host_worker().unwrap();
            let owner = move |worker: &mut Worker| worker.send(owned.eid(), A, 0);
            let errors = [runtime.spawn_host_worker(owner), runtime.new_worker(E1)];
            round_trips(&mut runtime.host_worker().unwrap(), A, 0..10);
            errors.map(Result::unwrap_err)
        });
        errors.into_iter().for_each(|error| assert_os_error(error, libc::EAGAIN, cause));
    }
    holdings.assert_restored();
    runtime.new_worker(E1).unwrap();
    round_trips(&mut host, A, 0..10);
    // Shutdown needs no new thread.
    assert_eq!(with_limit(resource, limit(), || runtime.shutdown()).unwrap().unreceived, 0);
}

#[in_own_process]
fn no_addresses_for_a_stack() {
    threads_fail(Resource::As, few_addresses, "ulimit -v");
}

#[in_own_process]
fn no_more_threads() {
    // The limit does not bind root, so root becomes `nobody`. For others this call fails.
    // SAFETY: it takes only a number.
    unsafe { libc::setuid(65_534) };
    threads_fail(Resource::Nproc, || 0, "ulimit -u");
}

#[in_own_process]
fn no_heap_for_the_longest_buffer() {
    let (runtime, mut host) = try_echoing(config().max_buffer_len(256 << 20)).unwrap();
    let room_for_a_stack = status_bytes("VmSize") + (32 << 20);
    let error = with_limit(Resource::As, room_for_a_stack, || runtime.new_worker(E1)).unwrap_err();
    assert!(matches!(error, HostError::Refused { eid: E1, .. }), "{error:?}");
    assert!(error.to_string().contains("max_buffer_len"), "{error}");
    runtime.new_worker(E1).unwrap();
    round_trips(&mut host, A, 0..10);
}

#[in_own_process]
fn no_heap_for_passed_over_messages() {
    let (_runtime, mut host) = try_echoing(config()).unwrap();
    host.send_batch(HOST, &batch(A, 0..60_000)).unwrap();
    let error = with_limit(Resource::As, few_addresses(), || {
        let error = host.try_recv(None, B).unwrap_err();
        (0..60_000).for_each(|value| assert_eq!(host.recv(None, None).unwrap().value, value));
        error
    });
    assert_eq!(error, Error::OutOfMemory);
    assert!(drain(&mut host, None, None).is_empty());
}

#[in_own_process]
fn a_worker_that_cannot_start_does_not_make_calls_wait_for_it() {
    let answers_once = Enclave::native(|worker| worker.recv_request(None, None).map(drop));
    let (runtime, mut host) = config().initialize([answers_once]).unwrap();
    host.notify(E1, A, &[]).unwrap();
    runtime.new_worker(E1).unwrap().join().unwrap();
    with_limit(Resource::As, few_addresses(), || runtime.new_worker(E1)).unwrap_err();
    assert_eq!(host.call_timeout(E1, A, &[], TIMEOUT).unwrap_err(), Error::PeerGone(E1));
}
