//! A reply goes to the call that asked for it, or nowhere.

use std::time::{Duration, Instant};

use test_enclave::requests::CONFIRMED;

use crate::fixtures::*;

#[on_every_enclave]
fn every_domain_can_call_every_domain() {
    let (mut rig, _) = serving_enclaves::<2>(config());
    let mut start = |eid| if eid == HOST { rig.start_on_host([Op::Serve]) } else { rig.start(eid) };
    let [callers, callees] = [(); 2].map(|()| [HOST, E1, E2].map(|eid| (eid, start(eid))));
    for ((from, caller), (to, callee)) in
        callers.iter().flat_map(|a| callees.iter().map(move |b| (a, b)))
    {
        for (len, wait) in LENS.into_iter().flat_map(|len| WAITING.map(|wait| (len, wait))) {
            rig.tell(caller, &Op::Call(*to, B, len, wait));
            assert_eq!(rig.ask(callee, &Op::RecvRequest(None, None, wait)), Asked(*from, B, len));
            rig.order(callee, Op::Reply(len + 1));
            assert_eq!(rig.outcome(caller), Answered(len + 1));
        }
    }
}

#[on_every_enclave]
fn many_callers_each_get_their_own_replies() {
    let calls = |caller| vec![Op::CallMany(E1, caller, 300)];
    let programs = [script([Op::Answer]), scripts((0..4).map(calls))];
    let mut rig = launch(config().queue_capacity(4).segment_slots(4), programs);
    let mut callers = Vec::from([E2; 4].map(|eid| rig.start(eid)));
    callers.extend((4..8).map(|caller| rig.start_on_host(calls(caller))));
    // Every caller waits by now, since a request waits for the callee's first worker.
    for _ in 0..3 {
        rig.start(E1);
    }
    for caller in &callers {
        assert_eq!(rig.outcome(caller), Done);
    }
}

#[on_every_enclave]
fn calls_in_flight_are_collected_in_any_order_and_by_any_worker() {
    let (mut rig, [first, callee]) = serving_enclaves(config());
    let second = rig.start(E1);
    let mut lens = vec![1, PAGE, 64, 65, 0];
    for &len in &lens {
        rig.order(&first, Op::StartCall(E2, A, len, Forever));
    }
    for &len in &lens {
        assert_eq!(rig.ask(&callee, &TAKE), Asked(E1, A, len));
        rig.order(&callee, Op::Reply(len + 1));
    }
    for (index, collector) in [(4, &first), (1, &second), (2, &second), (0, &first), (0, &second)] {
        assert_eq!(
            rig.ask(collector, &Op::Collect(index, Forever)),
            Answered(lens.remove(index) + 1)
        );
    }
    // Reply slots that moved between workers serve both workers again.
    for caller in [&first, &second] {
        rig.tell(caller, &Op::Call(E2, A, 1, Forever));
        assert_eq!(rig.ask(&callee, &TAKE), Asked(E1, A, 1));
        rig.order(&callee, Op::Reply(2));
        assert_eq!(rig.outcome(caller), Answered(2));
    }
}

#[on_every_enclave]
fn a_call_outlives_the_worker_that_started_it() {
    let (mut rig, [callee]) = serving_enclaves(config());
    let call = rig.runtime.host_worker().unwrap().start_call(E1, A, &body(8)).unwrap();
    let reply = rig.collect_asleep(call);
    assert_eq!(rig.ask(&callee, &TAKE), Asked(HOST, A, 8));
    rig.order(&callee, Op::Reply(9));
    assert_eq!(reply(), Ok(body(9)));
}

#[on_every_enclave]
fn another_worker_of_the_callee_can_answer_later() {
    let (mut rig, [taker]) = serving_enclaves(config());
    let (answerer, call) = (rig.start(E1), rig.call_held_by(&taker, PAGE));
    stop_and_join(taker.handle);
    assert!(!call.is_ready());
    rig.order(&answerer, Op::Reply(3));
    assert!(call.is_ready());
    assert_eq!(bytes(rig.host.collect(call)), Ok(body(3)));
}

#[on_every_enclave]
fn a_notification_arrives_and_its_reply_is_discarded() {
    let (mut rig, [notifier, callee]) = serving_enclaves(config());
    for (len, wait) in LENS.into_iter().flat_map(|len| [(len, Never), (len, Forever)]) {
        rig.order(&notifier, Op::Notify(E2, A, len, wait));
        assert_eq!(rig.ask(&callee, &TAKE), Asked(E1, A, len));
        assert_eq!(rig.ask(&callee, &Op::Reply(len)), Discarded);
    }
    assert_eq!(rig.counters(E1).queue_depth, 0);
}

#[test]
fn a_request_knows_whether_it_is_awaited() {
    let (_runtime, mut host) = config().initialize([]).unwrap();
    host.notify(HOST, A, &[]).unwrap();
    let call = host.start_call(HOST, A, &[]).unwrap();
    let [notified, called] = [(); 2].map(|()| host.recv_request(None, None).unwrap());
    assert!(!notified.is_awaited() && called.is_awaited());
    drop(call);
    assert!(!called.is_awaited());
}

#[on_every_enclave]
fn a_timeout_never_ends_early_and_gives_the_call_up() {
    let (mut rig, [caller, callee]) = serving_enclaves(config());
    rig.order(&caller, Op::StartCall(E2, A, 8, Never));
    for op in [Op::Collect(0, Millis(10)), Op::Call(E2, A, 8, Millis(10))] {
        let start = Instant::now();
        assert_eq!(rig.ask(&caller, &op), Failed(Fault::TimedOut));
        assert!(start.elapsed() >= Duration::from_millis(10));
        assert_eq!(rig.ask(&callee, &Op::RecvRequest(None, None, Never)), Got(vec![]));
    }
    assert_eq!(rig.counters(E2).discarded, 2);
}

#[on_every_enclave]
fn a_late_reply_never_reaches_the_next_call() {
    let (mut rig, [callee]) = serving_enclaves(config());
    drop(rig.call_held_by(&callee, 1));
    drop(rig.call_held_by(&callee, 2));
    let next = rig.call_held_by(&callee, 3);
    assert_eq!(rig.ask(&callee, &Op::Reply(1)), Discarded);
    rig.order(&callee, Op::DropRequest);
    assert!(!next.is_ready());
    rig.order(&callee, Op::Reply(3));
    assert_eq!(bytes(rig.host.collect_timeout(next, Duration::ZERO)), Ok(body(3)));
}

/// The delay before the timeout seeks the moment at which the reply comes.
#[on_every_enclave]
fn reply_says_what_the_caller_got_when_a_timeout_races_with_it() {
    let (mut rig, _) = running::<1>(config().buffer_quota(PAGE), Op::Answer);
    for request in LENS.map(body) {
        let mut delay = Duration::from_micros(5);
        for round in 0..500 {
            let discarded = rig.counters(E1).discarded;
            let call = rig.host.start_call(E1, CONFIRMED, &request).unwrap();
            let start = Instant::now();
            while start.elapsed() < delay {}
            let reply = bytes(rig.host.collect_timeout(call, Duration::ZERO));
            let mut confirmed = None;
            eventually("the request is served or discarded", || {
                confirmed = rig.host.try_recv(E1, CONFIRMED).unwrap();
                confirmed.is_some() || rig.counters(E1).discarded > discarded
            });
            let (expected, factor) = match confirmed.map_or(0, |message| message.value) {
                0 => (Err(Error::TimedOut), 1.1),
                _ => (Ok(reversed(&request)), 0.9),
            };
            assert_eq!(reply, expected, "round {round}");
            delay =
                delay.mul_f64(factor).clamp(Duration::from_nanos(50), Duration::from_micros(500));
        }
    }
    // A reply that was taken back has left the one buffer free.
    rig.host.try_send_bytes(HOST, A, 0, &body(PAGE)).unwrap();
}

#[test]
fn a_payload_copies_out_and_its_debug_text_keeps_the_bytes_to_itself() {
    let (_runtime, mut host) = config().initialize([]).unwrap();
    for len in [0, 3, 64, 65] {
        host.notify(HOST, A, &vec![171; len]).unwrap();
        let request = host.recv_request(None, None).unwrap();
        let (payload, mut out) = (&request.payload, vec![0; len + 1]);
        assert_eq!((payload.len(), payload.is_empty()), (len, len == 0));
        assert_eq!(payload.copy_to(&mut out), Ok(len));
        assert_eq!(out, [vec![171; len], vec![0]].concat());
        if let Some(short) = len.checked_sub(1) {
            assert_eq!(
                payload.copy_to(&mut out[..short]).map_err(Fault::from),
                Err(Fault::TooLarge)
            );
        }
        assert!(!format!("{request:?}").contains("171"));
    }
}
