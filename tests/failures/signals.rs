//! Signals that interrupt a sleep. Their handler does not ask for system calls to be restarted.

use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use test_support::*;

use crate::fixtures::{try_echoing, Want};

const SIGNALS: u64 = 10;

static HANDLED: AtomicU64 = AtomicU64::new(0);

extern "C" fn count(_signal: libc::c_int) {
    HANDLED.fetch_add(1, SeqCst);
}

fn handle_signals() {
    // SAFETY: a `sigaction` of zeros has no flags and an empty mask.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    action.sa_sigaction = count as *const () as usize;
    // SAFETY: the handler only adds to an atomic.
    assert_eq!(unsafe { libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut()) }, 0);
}

/// Gives a thread time to fall asleep, signals it, and waits until it has run the handler or ended.
fn interrupt<T>(thread: &JoinHandle<T>) {
    thread::sleep(Duration::from_micros(300));
    let before = HANDLED.load(SeqCst);
    // SAFETY: the thread has not been joined, so its id is valid.
    unsafe { libc::pthread_kill(thread.as_pthread_t(), libc::SIGUSR1) };
    eventually("the handler runs", || HANDLED.load(SeqCst) > before || thread.is_finished());
}

#[in_own_process]
fn a_wait_goes_on_and_can_still_be_woken() {
    handle_signals();
    for (want, timeout) in Want::ALL.into_iter().zip([None, Some(10 * TIMEOUT)].into_iter().cycle())
    {
        let (runtime, mut host) = want.deny(config());
        let mut worker = runtime.host_worker().unwrap();
        let waiter = thread::spawn(move || want.wait(&mut worker, timeout));
        // No sleep ends by itself, so each new one follows an interruption.
        eventually("signals end its sleeps", || {
            interrupt(&waiter);
            assert!(!waiter.is_finished(), "a signal ended the wait for {want:?}");
            host.counters(HOST).unwrap().sleeps > SIGNALS
        });
        want.grant(&mut host);
        assert_eq!(waiter.join().unwrap(), Ok(()));
    }
}

#[in_own_process]
fn a_timeout_is_neither_cut_short_nor_put_off() {
    handle_signals();
    let timeout = Duration::from_millis(100);
    for want in [Want::Message, Want::Room, Want::Buffer] {
        let (_runtime, mut worker) = want.deny(config());
        let start = Instant::now();
        let waiter =
            thread::spawn(move || (want.wait(&mut worker, Some(timeout)), start.elapsed()));
        eventually("it times out among the signals", || {
            interrupt(&waiter);
            waiter.is_finished()
        });
        let (outcome, waited) = waiter.join().unwrap();
        assert_eq!(outcome, Err(Error::TimedOut));
        assert!(waited >= timeout, "{want:?} ended after {waited:?}");
    }
}

#[in_own_process]
fn join_and_shutdown_go_on_waiting() {
    handle_signals();
    type End = fn(Runtime, WorkerHandle) -> Result<(), HostError>;
    let ends: [End; 2] = [|_runtime, held| held.join(), |runtime, _| runtime.shutdown().map(drop)];
    for end in ends {
        let (runtime, _host) = try_echoing(config()).unwrap();
        let (release, released) = mpsc::channel();
        let held = runtime.spawn_host_worker(move |_| released.recv().unwrap()).unwrap();
        let waiter = thread::spawn(move || end(runtime, held));
        (0..SIGNALS).for_each(|_| interrupt(&waiter));
        assert!(!waiter.is_finished(), "a signal ended the wait");
        release.send(Ok(())).unwrap();
        waiter.join().unwrap().unwrap();
    }
}

#[in_own_process]
fn a_last_worker_goes_on_waiting_to_deliver_its_replies() {
    handle_signals();
    let answering = Enclave::native(|worker| {
        for _ in 0..3 {
            let request = worker.recv_request(None, None)?;
            assert_eq!(worker.reply(request, &[0; PAGE]), Ok(true));
        }
        Ok(())
    });
    let (runtime, mut host) = config().buffer_quota(PAGE).initialize([answering]).unwrap();
    let calls = [(); 3].map(|()| host.start_call(E1, A, &[]).unwrap());
    let (mut visitor, start) = (runtime.visitor(E1).unwrap(), Instant::now());
    let visit = thread::spawn(move || visitor.visit().map(|()| start.elapsed()));
    (0..SIGNALS).for_each(|_| interrupt(&visit));
    assert!(visit.join().unwrap().unwrap() >= Duration::from_secs(1));
    let lens = calls.map(|call| host.collect(call).map(|reply| reply.len()));
    assert_eq!(lens, [Ok(PAGE), Ok(PAGE), Err(Error::ReplyLost)]);
}
