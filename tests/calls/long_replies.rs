//! A long reply is never lost, and a caller that is slow to collect delays only itself.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::Arc;

use futures::executor::block_on;
use futures::future::join_all;

use crate::fixtures::*;

/// The default quota holds 16 buffers of this length.
const LONG: usize = 600_000;
const BUFFERS: usize = 16;

/// Answers each request with `LONG` copies of its first byte, and counts the requests.
fn inflating(served: &Arc<AtomicUsize>) -> Enclave {
    let served = Arc::clone(served);
    Enclave::native(move |worker| loop {
        let request = worker.recv_request(None, None)?;
        let reply = vec![request.payload.to_vec()[0]; LONG];
        served.fetch_add(1, SeqCst);
        worker.reply(request, &reply)?;
    })
}

/// An enclave that sends long replies, with no worker yet, and one whose workers each make 50 long calls to it.
fn inflater(config: Config) -> (Rig, Arc<AtomicUsize>) {
    let served = Arc::default();
    let other = Enclave::native(|worker| {
        (0..50).try_for_each(|_| {
            worker.call(E1, A, &[7; LONG]).map(|reply| assert_eq!(reply.len(), LONG))
        })
    });
    (Rig::new(config, [inflating(&served), other]).unwrap(), served)
}

/// Waits for the second enclave's calls without joining it, since a join makes room for replies.
fn run_the_other_caller(rig: &Rig) {
    let other = rig.runtime.new_worker(E2).unwrap();
    eventually("the other caller is done", || other.is_finished());
    other.join().unwrap();
}

fn start_many(worker: &mut Worker, count: u8, len: usize) -> Vec<Call> {
    (0..count).map(|number| worker.start_call(E1, A, &vec![number; len]).unwrap()).collect()
}

#[track_caller]
fn assert_inflated(replies: impl IntoIterator<Item = Payload>, count: usize) {
    let replies = Vec::from_iter(replies);
    assert_eq!(replies.len(), count);
    for (number, reply) in replies.iter().enumerate() {
        assert!(reply.to_vec() == vec![number as u8; LONG], "reply {number}");
    }
}

/// The caller keeps every reply, so no buffer ever comes back.
#[test]
fn a_hundred_replies_from_two_workers_or_a_pool_all_arrive() {
    for (is_pool, request_len) in [(false, 1), (true, 1), (false, LONG), (true, LONG)] {
        let (mut rig, _) = inflater(config());
        let _pool = is_pool.then(|| rig.runtime.new_pool(E1, 1..=4).unwrap());
        (0..if is_pool { 0 } else { 2 }).for_each(|_| drop(rig.runtime.new_worker(E1).unwrap()));
        let calls = start_many(&mut rig.host, 100, request_len);
        assert_inflated(calls.into_iter().map(|call| rig.host.collect(call).unwrap()), 100);
    }
}

#[on_every_enclave]
fn a_hundred_long_requests_and_replies_pass_through_a_small_heap() {
    let (mut rig, _) = running::<1>(config(), Op::Answer);
    rig.start(E1);
    let request = |number| payload(number, LONG);
    let mut start = |number| rig.host.start_call(E1, route(&[]), &request(number)).unwrap();
    for (number, call) in Vec::from_iter((0..100).map(|number| (number, start(number)))) {
        assert!(bytes(rig.host.collect(call)) == Ok(reversed(&request(number))), "{number}");
    }
}

#[test]
fn replies_arrive_in_whatever_order_they_are_asked_for() {
    let (mut rig, _) = inflater(config());
    rig.runtime.new_worker(E1).unwrap();
    let calls = start_many(&mut rig.host, 40, 1);
    let last_first = Vec::from_iter(calls.into_iter().rev().map(|call| rig.host.collect(call)));
    assert_inflated(last_first.into_iter().rev().map(Result::unwrap), 40);

    let calls = start_many(&mut rig.host, 40, 1);
    eventually("all are ready", || calls.iter().all(Call::is_ready));
    assert_inflated(calls.into_iter().map(|call| rig.host.collect(call).unwrap()), 40);

    let worker = rig.runtime.async_worker().unwrap();
    let requests = Vec::from_iter((0..40).map(|number| [number]));
    let replies = block_on(join_all(requests.iter().map(|request| worker.call(E1, A, request))));
    assert_inflated(replies.into_iter().map(Result::unwrap), 40);
}

#[test]
fn uncollected_replies_do_not_keep_another_workers_reply_out() {
    for count in [BUFFERS, BUFFERS + 1, 3 * BUFFERS] {
        let (mut rig, served) = inflater(config());
        rig.runtime.new_worker(E1).unwrap();
        let calls = start_many(&mut rig.host, count as u8, 1);
        eventually("the buffers are used up", || served.load(SeqCst) >= BUFFERS);
        let reply = rig.runtime.host_worker().unwrap().call(E1, A, &[99]).unwrap();
        assert!(reply.to_vec() == [99; LONG]);
        assert_inflated(calls.into_iter().map(|call| rig.host.collect(call).unwrap()), count);
    }
}

/// The host starts its calls and then does nothing, as a stopped process would. Sleeps never end by
/// themselves here, so a callee that waited for it would hang.
#[test]
fn a_stopped_caller_delays_nobody_else_and_costs_its_callee_one_reply() {
    let (mut rig, served) = inflater(config());
    let calls = start_many(&mut rig.host, 100, 1);
    rig.runtime.new_worker(E1).unwrap();
    run_the_other_caller(&rig);
    // One reply is in the reserve, and one on the callee's heap.
    assert_eq!(served.load(SeqCst), BUFFERS + 2 + 50);
    assert_inflated(calls.into_iter().map(|call| rig.host.collect(call).unwrap()), 100);
}

#[test]
fn the_held_requests_of_a_stopped_caller_do_not_keep_other_requests_out() {
    let (mut rig, served) = inflater(config());
    rig.runtime.new_worker(E1).unwrap();
    let mut calls = start_many(&mut rig.host, BUFFERS as u8 + 2, 1);
    eventually("a reply is deferred", || served.load(SeqCst) == BUFFERS + 2);
    let numbers = (BUFFERS + 2..2 * BUFFERS + 2).map(|number| number as u8);
    calls.extend(numbers.map(|number| rig.host.try_start_call(E1, A, &[number; LONG]).unwrap()));
    run_the_other_caller(&rig);
    assert_inflated(calls.into_iter().map(|call| rig.host.collect(call).unwrap()), 2 * BUFFERS + 2);
}

/// Each side keeps 16 MiB of replies, and then the caller's requests fill the callee's buffers again.
#[test]
fn a_stopped_caller_that_fills_its_callees_heap_too_has_its_further_calls_refused() {
    [config(), config().idle(Idle::Spin)].into_iter().for_each(refuses_a_stopped_caller);
}

fn refuses_a_stopped_caller(config: Config) {
    const KEPT: usize = BUFFERS + 1 + 2 * (16usize << 20).div_ceil(LONG);
    let (mut rig, served) = inflater(config);
    let mut calls = start_many(&mut rig.host, BUFFERS as u8 + 2, 1);
    rig.runtime.new_worker(E1).unwrap();
    while calls.len() < KEPT + BUFFERS {
        let request = vec![calls.len() as u8; LONG];
        calls.extend(rig.host.try_start_call(E1, A, &request).ok());
    }
    assert_eq!(served.load(SeqCst), KEPT);
    run_the_other_caller(&rig);

    let replies = Vec::from_iter(calls.into_iter().map(|call| rig.host.collect(call)));
    let refused = replies.iter().filter(|it| matches!(it, Err(Error::Full))).count();
    assert!(refused > 0);
    assert_eq!(served.load(SeqCst), KEPT + BUFFERS - refused + 50);
    for (number, reply) in replies.iter().enumerate() {
        match reply {
            Ok(reply) => assert!(reply.to_vec() == vec![number as u8; LONG]),
            Err(error) => assert!(*error == Error::Full && number >= KEPT),
        }
    }
}

#[test]
fn a_notification_does_not_stay_behind_its_domains_uncollected_replies() {
    let (mut rig, served) = inflater(config());
    rig.runtime.new_worker(E1).unwrap();
    let _calls = start_many(&mut rig.host, BUFFERS as u8 + 2, 1);
    eventually("a reply is deferred", || served.load(SeqCst) == BUFFERS + 2);
    eventually("its callee sleeps", || rig.counters(E1).sleeps > 0);
    rig.host.notify(E1, A, &[0]).unwrap();
    eventually("it is served", || served.load(SeqCst) == BUFFERS + 3);
}

#[test]
fn replies_can_be_collected_after_their_callee_was_joined() {
    let (mut rig, served) = inflater(config());
    let callee = rig.runtime.new_worker(E1).unwrap();
    let calls = start_many(&mut rig.host, BUFFERS as u8 + 2, 1);
    eventually("a reply is deferred", || served.load(SeqCst) == BUFFERS + 2);
    stop_and_join(callee);
    assert_inflated(calls.into_iter().map(|call| rig.host.collect(call).unwrap()), BUFFERS + 2);
}

#[test]
fn held_requests_keep_their_order_and_are_served_before_a_shutdown_ends() {
    let (runtime, mut host) = config().buffer_quota(PAGE).initialize([]).unwrap();
    let mut server = runtime.host_worker().unwrap();
    let _calls = [(); 3].map(|()| host.start_call(HOST, A, &[]).unwrap());
    (0..5).for_each(|number| host.notify(HOST, [A, B][number % 2], &[number as u8]).unwrap());
    for _ in 0..3 {
        let request = server.recv_request(None, None).unwrap();
        assert_eq!(server.reply(request, &[0; PAGE]), Ok(true));
    }
    runtime.shutdown().unwrap();
    let rest = std::iter::from_fn(|| server.recv_request(None, None).ok());
    assert_eq!(Vec::from_iter(rest.map(|request| request.payload.to_vec()[0])), [0, 1, 2, 3, 4]);
}

#[on_every_enclave]
fn a_worker_that_ends_delivers_its_deferred_replies_first() {
    let replying = [vec![TAKE; 4], vec![Op::Reply(PAGE); 4]].concat();
    let mut rig = launch(config().buffer_quota(PAGE), [script(replying)]);
    let calls = [(); 4].map(|()| rig.host.start_call(E1, A, &[]).unwrap());
    let callee = rig.runtime.new_worker(E1).unwrap();
    for reply in calls.map(|call| rig.host.collect(call)) {
        assert_eq!(bytes(reply), Ok(body(PAGE)));
    }
    callee.join().unwrap();
}

/// The first worker's wait for its replies times out while the next one serves.
#[test]
fn a_worker_that_ends_leaves_its_deferred_replies_to_the_next() {
    let three_replies = Enclave::native(|worker| {
        (0..3).try_for_each(|_| {
            let request = worker.recv_request(None, None)?;
            worker.reply(request, &body(PAGE)).map(drop)
        })
    });
    let mut rig = Rig::new(config().buffer_quota(PAGE), [three_replies]).unwrap();
    let calls = [(); 3].map(|()| rig.host.start_call(E1, A, &[]).unwrap());
    let first = rig.runtime.new_worker(E1).unwrap();
    eventually("the first worker waits", || rig.counters(E1).sleeps > 0);
    rig.runtime.new_worker(E1).unwrap();
    eventually("the first worker has ended", || first.is_finished());
    for reply in calls.map(|call| rig.host.collect(call)) {
        assert_eq!(bytes(reply), Ok(body(PAGE)));
    }
}

#[test]
fn calls_that_are_dropped_leave_no_buffer_and_no_held_request_behind() {
    let (mut rig, served) = inflater(config());
    rig.runtime.new_worker(E1).unwrap();
    for round in 1..=3 {
        let calls = start_many(&mut rig.host, 40, 1);
        eventually("a reply is deferred", || served.load(SeqCst) >= round * (BUFFERS + 2));
        drop(calls);
        assert_eq!(rig.host.call(E1, A, &[0]).unwrap().len(), LONG);
    }
    rig.post_bytes(HOST, A, 0..BUFFERS as u64, LONG);
}
