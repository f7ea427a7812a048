//! An async worker's futures, polled by hand: what wakes each, and what dropping it does.

use std::fmt::Debug;
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Arc;
use std::task::{Context, Poll, Wake};

use crate::fixtures::*;

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// A future that is pending.
struct Task<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + Send + 'a>>,
    woken: Arc<Flag>,
}

impl<'a, T: Debug> Task<'a, T> {
    #[track_caller]
    fn pending(future: impl Future<Output = T> + Send + 'a) -> Self {
        let mut task = Task { future: Box::pin(future), woken: Arc::default() };
        let first = task.poll();
        assert!(first.is_pending(), "{first:?}");
        task
    }

    /// Each poll has a new waker, so only the last may be used.
    fn poll(&mut self) -> Poll<T> {
        self.woken = Arc::default();
        self.future.as_mut().poll(&mut Context::from_waker(&Arc::clone(&self.woken).into()))
    }

    /// Polls it only when it has been woken.
    #[track_caller]
    fn finish(mut self) -> T {
        loop {
            eventually("the task is woken", || self.woken.0.load(SeqCst));
            if let Poll::Ready(output) = self.poll() {
                return output;
            }
        }
    }
}

#[on_every_enclave]
fn a_reply_or_a_message_wakes_the_latest_waker() {
    for idle in [Idle::Sleep, Idle::Spin] {
        let (mut rig, [peer]) = serving_enclaves(config().idle(idle));
        let worker = rig.runtime.async_worker().unwrap();
        let [mut answered, dropped] = [(); 2].map(|()| Task::pending(worker.call(E1, A, &[])));
        let mut receive = Task::pending(worker.recv(E1, B));
        assert!(answered.poll().is_pending() && receive.poll().is_pending());
        for op in [Op::Reply(PAGE), Op::DropRequest] {
            assert_eq!(rig.ask(&peer, &TAKE), Asked(HOST, A, 0));
            rig.order(&peer, op);
        }
        assert_eq!(bytes(answered.finish()), Ok(body(PAGE)));
        assert_eq!(bytes(dropped.finish()), Err(Error::Unanswered));
        rig.tell(&peer, &Op::Send(HOST, B, 5, Never));
        assert_eq!(receive.finish().unwrap().value, 5);
    }
}

#[test]
fn a_dropped_receive_takes_nothing_and_keeps_no_wake_up_from_others() {
    let mut rig = Rig::new(config(), []).unwrap();
    let [worker, other] = [(); 2].map(|()| rig.runtime.async_worker().unwrap());
    for value in 0..20 {
        let dropped = Task::pending(worker.recv(None, A));
        let kept = Task::pending([&worker, &other][value as usize % 2].recv(None, A));
        rig.post(HOST, A, value..value + 1);
        drop(dropped);
        assert_eq!(kept.finish().unwrap().value, value);

        let dropped = Task::pending(worker.recv(None, A));
        let blocking = rig.host_asleep(|worker| worker.recv(None, A).unwrap().value);
        rig.post(HOST, A, value..value + 1);
        drop(dropped);
        assert_eq!(blocking(), value);
    }
}

#[on_every_enclave]
fn a_dropped_call_is_given_up_and_frees_its_buffer() {
    let (mut rig, [callee]) = serving_enclaves(config().buffer_quota(PAGE));
    let worker = rig.runtime.async_worker().unwrap();
    for is_answered in [false, true, true] {
        let call = Task::pending(worker.call(E1, A, &[]));
        assert_eq!(rig.ask(&callee, &TAKE), Asked(HOST, A, 0));
        let call = is_answered.then_some(call);
        assert_eq!(rig.ask(&callee, &Op::Reply(PAGE)), if is_answered { Done } else { Discarded });
        drop(call);
    }
    rig.post_bytes(HOST, A, 0..1, PAGE);
}

#[on_every_enclave]
fn sends_wait_for_room_or_for_a_buffer_and_dropped_ones_send_nothing() {
    // Four small requests fill the queue, and one large one its size class.
    for (len, filling) in [(8, 4), (PAGE, 1)] {
        let programs = [script([Op::Answer]), ECHO];
        let mut rig = launch(config().queue_capacity(4).buffer_quota(PAGE), programs);
        let (worker, request) = (rig.runtime.async_worker().unwrap(), body(len));
        (0..filling).for_each(|_| rig.host.notify(E1, route(&[]), &request).unwrap());
        rig.post_bytes(E2, A, 0..filling, len);
        let tasks = || {
            let call = Task::pending(worker.call(E1, route(&[]), &request));
            let notify = Task::pending(worker.notify(E1, route(&[]), &request));
            (call, notify, Task::pending(worker.send_bytes(E2, B, 0, &request)))
        };
        drop(tasks());
        let (call, notify, send) = tasks();
        rig.start(E1);
        assert_eq!(notify.finish(), Ok(()));
        assert_eq!(bytes(call.finish()), Ok(reversed(&request)));
        assert_eq!(rig.counters(E1).received, filling + 2);
        rig.runtime.new_worker(E2).unwrap();
        assert_eq!(send.finish(), Ok(()));
        (0..filling).for_each(|_| drop(rig.recv(E2, A)));
        rig.recv(E2, B);
        assert_eq!(rig.runtime.shutdown().unwrap().unreceived, 0);
    }
}

/// The queue may have room again just as the task chooses what to wait for. Short bytes free no buffer,
/// so a task that then waited for one would sleep for ever.
#[test]
fn a_short_send_that_races_for_the_only_slot_is_woken() {
    let mut rig = launch(config().queue_capacity(1), []);
    let worker = rig.runtime.async_worker().unwrap();
    let sender = std::thread::spawn(move || {
        for _ in 0..20_000 {
            futures::executor::block_on(worker.send_bytes(HOST, A, 0, b"x")).unwrap();
        }
    });
    let start = std::time::Instant::now();
    for round in (0..).take_while(|_| !sender.is_finished()) {
        assert!(start.elapsed() < TIMEOUT, "the sender sleeps on");
        let _ = rig.host.try_send(HOST, B, 0);
        (0..round % 13).for_each(|_| std::hint::spin_loop());
        rig.host.try_recv(None, None).unwrap();
        (0..round % 11).for_each(|_| std::hint::spin_loop());
    }
    sender.join().unwrap();
}

/// Leaves a task in each kind of wait on enclave 1, and checks what they give after `end`.
fn assert_all_woken(error: Error, end: impl FnOnce(Rig) -> Option<Rig>) {
    let programs = [script([Op::BusyUntil(E2, 1), Op::Panic]), ECHO];
    let mut rig = launch(config().queue_capacity(4).buffer_quota(PAGE), programs);
    let (worker, large) = (rig.runtime.async_worker().unwrap(), body(PAGE));
    let mut tasks = vec![
        Task::pending(async { worker.call(E1, A, &large).await.map(drop) }),
        Task::pending(worker.invoke(ValuesClient(E1).nothing())),
        Task::pending(async { worker.recv(E1, A).await.map(drop) }),
        Task::pending(worker.send_bytes(E1, A, 0, &large)),
    ];
    rig.post(E1, A, 0..2);
    tasks.push(Task::pending(worker.send(E1, A, 0)));
    tasks.push(Task::pending(worker.invoke_notify(ValuesClient(E1).nothing())));
    let _rig = end(rig);
    for (index, task) in tasks.into_iter().enumerate() {
        assert_eq!(task.finish(), Err(error), "task {index}");
    }
}

#[on_every_enclave]
fn a_peers_failure_wakes_every_task_that_waits_for_it() {
    assert_all_woken(Error::PeerGone(E1), |mut rig| {
        rig.runtime.new_worker(E1).unwrap();
        rig.post(E2, A, 0..1);
        Some(rig)
    });
}

#[on_every_enclave]
fn shutdown_wakes_every_task() {
    assert_all_woken(Error::Stopped, |_| None);
}

#[on_every_enclave]
fn the_error_of_the_last_holder_wakes_a_call_that_was_handed_on() {
    let (mut rig, [forwarder, holder]) = serving_enclaves(config());
    let worker = rig.runtime.async_worker().unwrap();
    let call = Task::pending(worker.call(E1, A, &[]));
    assert_eq!(rig.ask(&forwarder, &TAKE), Asked(HOST, A, 0));
    rig.order(&forwarder, Op::Forward(E2, A, 0));
    rig.tell(&holder, &Op::Fail(1));
    assert_eq!(bytes(call.finish()), Err(Error::PeerGone(E2)));
}

#[on_every_enclave]
fn errors_are_those_of_the_blocking_forms() {
    use futures::executor::block_on;

    let (rig, _) = running::<1>(config().max_buffer_len(PAGE), Op::Dispatch);
    let (worker, guarded) = (rig.runtime.async_worker().unwrap(), GuardedClient(E1));
    assert_eq!(bytes(block_on(worker.call(E2, A, &[]))), Err(Error::NoSuchEnclave(E2)));
    assert_eq!(block_on(worker.send(E2, A, 0)), Err(Error::NoSuchEnclave(E2)));
    assert_eq!(block_on(worker.recv(E2, A)).unwrap_err(), Error::NoSuchEnclave(E2));
    assert!(matches!(block_on(worker.notify(E1, A, &body(PAGE + 1))), Err(Error::TooLarge { .. })));
    assert_eq!(
        request_flaw(block_on(worker.invoke(guarded.take_bytes(&body(PAGE))))),
        Flaw::Oversized
    );
    assert_eq!(reply_flaw(block_on(worker.invoke(guarded.make_nest(65)))), Flaw::TooDeep);
}

/// The old call's reply comes just before the recent one's, so that one wake-up may stand for both.
#[test]
fn among_many_open_calls_an_old_one_is_woken_beside_a_recent_one() {
    let enclave = Enclave::native(|worker| {
        let mut kept = std::collections::VecDeque::new();
        loop {
            let request = worker.recv_request(None, None)?;
            if request.mid == B {
                worker.recv(None, None)?;
                worker.reply(kept.pop_front().unwrap(), &[])?;
                worker.reply(request, &[])?;
            } else {
                kept.push_back(request);
            }
        }
    });
    let (runtime, mut host) = config().initialize([enclave]).unwrap();
    runtime.new_worker(E1).unwrap();
    let worker = runtime.async_worker().unwrap();
    let open = Vec::from_iter((0..200).map(|_| Task::pending(worker.call(E1, A, &[]))));
    for old in open {
        let recent = Task::pending(worker.call(E1, B, &[]));
        host.send(E1, A, 0).unwrap();
        assert!(recent.finish().is_ok() && old.finish().is_ok());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}
