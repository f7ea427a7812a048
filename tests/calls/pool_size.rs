//! A pool follows its load within its bounds, and loses nothing on the way.

use std::ops::RangeInclusive;
use std::thread::sleep;
use std::time::Duration;

use fastsgx_untrusted::service::{Dispatcher, Pending};
use fastsgx_untrusted::WorkerPool;

use crate::fixtures::*;

const BROKER: BrokerClient = BrokerClient(E1);

fn eager() -> Config {
    config().pool_linger(Duration::from_millis(5))
}

fn pooled(config: Config, workers: RangeInclusive<usize>) -> (Rig, WorkerPool) {
    let rig = launch(config, [script([Op::Dispatch])]);
    let pool = rig.runtime.new_pool(E1, workers).unwrap();
    (rig, pool)
}

#[track_caller]
fn await_size(pool: &WorkerPool, size: usize) {
    eventually(&format!("the pool has {size} workers"), || pool.size() == size);
}

/// Calls that each hold a worker of enclave 1 in a call to the host.
struct Load {
    calls: Vec<Pending<Result<u64, String>>>,
    held: Vec<Request>,
}

impl Load {
    /// Starts `calls`, and waits until `workers` of them run at once.
    #[track_caller]
    fn hold(rig: &mut Rig, calls: u64, workers: usize) -> Self {
        let host = &mut rig.host;
        let calls = Vec::from_iter((0..calls).map(|n| BROKER.ask(HOST.0, n).start(host).unwrap()));
        let take = |_| host.recv_request_timeout(E1, None, TIMEOUT).expect("the pool grows");
        Load { calls, held: (0..workers).map(take).collect() }
    }

    /// Answers the workers, and checks every result.
    #[track_caller]
    fn release(mut self, rig: &mut Rig) {
        for _ in &self.calls {
            let request =
                self.held.pop().unwrap_or_else(|| rig.host.recv_request(E1, None).unwrap());
            ValuesDispatcher(Server::NEW).dispatch(&mut rig.host, request).unwrap();
        }
        for (sum, call) in (1..).zip(self.calls) {
            assert_eq!(call.collect(&mut rig.host), Ok(Ok(sum)));
        }
    }
}

/// Checks that a pool under ample load grows to `size`, and no further.
#[track_caller]
fn assert_grows_to(rig: &mut Rig, pool: &WorkerPool, size: usize) {
    let load = Load::hold(rig, 12, size);
    assert_eq!(rig.host.recv_request_timeout(E1, None, A_WHILE).unwrap_err(), Error::TimedOut);
    assert_eq!(pool.size(), size);
    load.release(rig);
}

#[on_every_enclave]
fn it_grows_to_its_maximum_and_shrinks_to_its_minimum() {
    for idle in [Idle::Sleep, Idle::Spin] {
        for (min, max) in [(1, 3), (2, 4), (2, 2)] {
            let (mut rig, pool) = pooled(eager().idle(idle), min..=max);
            assert_eq!(pool.size(), min);
            assert_grows_to(&mut rig, &pool, max);
            await_size(&pool, min);
            sleep(A_WHILE);
            assert_eq!(pool.size(), min);
        }
    }
}

#[on_every_enclave]
fn it_grows_while_its_workers_wait_for_particular_messages() {
    let (mut rig, pool) = pooled(eager(), 1..=3);
    let calls = [(); 3].map(|()| BROKER.fetch().start(&mut rig.host).unwrap());
    await_size(&pool, 3);
    rig.post(E1, POST, 0..3);
    let mut values = calls.map(|call| call.collect(&mut rig.host).unwrap());
    values.sort_unstable();
    assert_eq!(values, [0, 1, 2].map(Some));
}

#[on_every_enclave]
fn it_keeps_its_workers_while_they_linger_and_starts_none_without_load() {
    let (mut rig, pool) = pooled(config().pool_linger(Duration::MAX), 1..=3);
    sleep(A_WHILE);
    assert_eq!(pool.size(), 1);
    assert_grows_to(&mut rig, &pool, 3);
    sleep(A_WHILE);
    assert_eq!(pool.size(), 3);
}

#[on_signed_enclaves]
fn it_makes_do_with_the_tcss_that_are_free() {
    let (mut rig, pool) = pooled(eager(), 1..=64);
    for _ in 0..3 {
        assert_grows_to(&mut rig, &pool, TCS_NUM);
        await_size(&pool, 1);
    }
    pool.stop();
    pool.join().unwrap();
    assert_matches!(rig.runtime.new_pool(E1, TCS_NUM + 1..=64), Err(HostError::Sgx { .. }));
    assert_eq!(rig.runtime.new_pool(E1, TCS_NUM..=64).unwrap().size(), TCS_NUM);
}

#[on_every_enclave]
fn it_makes_do_with_the_worker_indices_that_are_free() {
    let (mut rig, pool) = pooled(eager().max_workers(4), 1..=64);
    let other = rig.runtime.host_worker().unwrap();
    assert_grows_to(&mut rig, &pool, 2);
    drop(other);
    assert_grows_to(&mut rig, &pool, 3);
    pool.stop();
    pool.join().unwrap();
}

#[on_every_enclave]
fn nothing_is_lost_while_it_grows_and_shrinks() {
    let (mut rig, pool) = pooled(config().pool_linger(Duration::ZERO), 1..=4);
    for _ in 0..15 {
        Load::hold(&mut rig, 6, 4).release(&mut rig);
        // Work of each kind goes on while the workers leave.
        let mut word = 0;
        eventually("the pool has shrunk", || {
            word += 1;
            let deferred = BROKER.defer(word).start(&mut rig.host).unwrap();
            BROKER.post(word).notify(&mut rig.host).unwrap();
            assert_eq!(BROKER.relay(&[1, 1]).call(&mut rig.host), Ok((1, 0)));
            while !deferred.is_ready() {
                BROKER.release().call(&mut rig.host).unwrap();
            }
            assert_eq!(deferred.collect(&mut rig.host), Ok(word));
            assert_eq!(rig.recv(E1, POST).value, word);
            pool.size() == 1
        });
    }
    pool.stop();
    pool.join().unwrap();
}

#[on_every_enclave]
fn a_worker_does_not_leave_in_the_middle_of_its_work() {
    let (mut rig, pool) = pooled(eager(), 1..=3);
    let load = Load::hold(&mut rig, 3, 3);
    // Nothing waits, so the pool would shrink.
    sleep(A_WHILE);
    assert_eq!(pool.size(), 3);
    load.release(&mut rig);
    await_size(&pool, 1);
}

/// Has the second worker of a pool take a call, and defer it.
fn deferred_by_a_spare_worker() -> (Rig, WorkerPool, Pending<u64>) {
    let (mut rig, pool) = pooled(eager(), 1..=2);
    let load = Load::hold(&mut rig, 1, 1);
    let deferred = BROKER.defer(7).start(&mut rig.host).unwrap();
    ValuesClient(E1).nothing().call(&mut rig.host).unwrap();
    sleep(A_WHILE);
    assert_eq!(pool.size(), 2, "a worker left with a request open");
    load.release(&mut rig);
    (rig, pool, deferred)
}

#[on_every_enclave]
fn a_worker_stays_for_the_call_that_it_has_deferred() {
    let (mut rig, _pool, deferred) = deferred_by_a_spare_worker();
    assert_eq!(BROKER.release().call(&mut rig.host), Ok(vec![(true, true)]));
    assert_eq!(deferred.collect(&mut rig.host), Ok(7));
}

#[on_every_enclave]
fn a_worker_leaves_once_another_has_answered_the_call_that_it_deferred() {
    // Which worker answers is not the test's choice.
    for _ in 0..3 {
        let (mut rig, pool, deferred) = deferred_by_a_spare_worker();
        BROKER.release().call(&mut rig.host).unwrap();
        assert_eq!(deferred.collect(&mut rig.host), Ok(7));
        await_size(&pool, 1);
    }
}

#[on_every_enclave]
fn a_pool_that_receives_messages_loses_none() {
    let mut rig = launch(eager().queue_capacity(4), [ECHO]);
    let pool = rig.runtime.new_pool(E1, 1..=3).unwrap();
    for _ in 0..5 {
        // Four echoes fill the host's queue, and the next three each hold a worker.
        (0..11).for_each(|value| rig.host.send(E1, A, value).unwrap());
        assert_eq!(pool.size(), 3);
        let mut values = [(); 11].map(|()| rig.recv(E1, A).value);
        values.sort_unstable();
        assert!(values.into_iter().eq(1..=11));
        await_size(&pool, 1);
    }
}

#[on_every_enclave]
fn a_host_pool_grows_and_shrinks_too() {
    let (mut rig, [callee]) = serving_enclaves(eager());
    let pool = rig.runtime.spawn_host_pool(1..=3, |worker| loop {
        let request = worker.recv_request(None, None)?;
        let reply = worker.call(E1, A, &[])?;
        worker.reply(request, &reply.to_vec())?;
    });
    let (pool, calls) =
        (pool.unwrap(), [(); 3].map(|()| rig.host.start_call(HOST, A, &[]).unwrap()));
    (0..3).for_each(|_| assert_eq!(rig.ask(&callee, &TAKE), Asked(HOST, A, 0)));
    assert_eq!(pool.size(), 3);
    (0..3).for_each(|_| rig.order(&callee, Op::Reply(5)));
    assert_eq!(calls.map(|call| bytes(rig.host.collect(call))), [(); 3].map(|()| Ok(body(5))));
    await_size(&pool, 1);
    pool.stop();
    pool.join().unwrap();
}

#[on_every_enclave(alone)]
fn pools_leave_no_thread_and_no_worker_index_behind() {
    // The SDK keeps what it has loaded for the first enclave.
    drop(services());
    eventually("the first runtime's thread has ended", || Resources::now().threads <= 2);
    let before = Resources::now();
    let mut rig = launch(eager().max_workers(5), [script([Op::Dispatch])]);
    for round in 0..6 {
        let pool = rig.runtime.new_pool(E1, 1..=4).unwrap();
        Load::hold(&mut rig, 4, 4).release(&mut rig);
        if round % 2 == 0 {
            await_size(&pool, 1);
        }
        pool.stop();
        pool.join().unwrap();
        eventually("its threads have ended", || Resources::now().threads == before.threads);
    }
    drop(rig.runtime.new_pool(E1, 4..=4).unwrap());
    drop(rig);
    before.assert_restored();
}
