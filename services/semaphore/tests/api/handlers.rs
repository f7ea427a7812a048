//! A client that halts just as it wakes the server holds up no other. A signal handler that does not return
//! halts it here, as `SIGSTOP` would. This server never wakes by itself.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::OnceLock;
use std::{mem, ptr};

use fastsgx_semaphore::Handle;

use crate::*;

const ROUNDS: u32 = 1000;

static POSTER: OnceLock<(Client, Handle)> = OnceLock::new();
static HANDLED: AtomicU32 = AtomicU32::new(0);
static TAKEN: AtomicU32 = AtomicU32::new(0);
static IS_LOST: AtomicBool = AtomicBool::new(false);

/// Returns only when the token was taken, so the interrupted thread cannot wake the server for it.
extern "C" fn post_and_stay(_: c_int) {
    let (client, semaphore) = POSTER.get().unwrap();
    client.post_eagerly(*semaphore).unwrap();
    let start = Instant::now();
    while TAKEN.load(SeqCst) == HANDLED.load(SeqCst) && !IS_LOST.load(SeqCst) {
        IS_LOST.store(start.elapsed() > Duration::from_secs(30), SeqCst);
        thread::sleep(Duration::from_micros(20));
    }
    HANDLED.fetch_add(1, SeqCst);
}

/// A timer that signals the thread which has made it.
struct Timer(libc::timer_t);

impl Timer {
    fn new(handler: extern "C" fn(c_int)) -> Self {
        // SAFETY: the handler takes no lock that its thread can hold.
        unsafe { libc::signal(libc::SIGALRM, handler as usize) };
        // SAFETY: all zeros is a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGALRM);
        // SAFETY: it has no arguments.
        event.sigev_notify_thread_id = unsafe { libc::gettid() };
        let mut timer = ptr::null_mut();
        // SAFETY: both pointers are to live values.
        assert_eq!(unsafe { libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) }, 0);
        Timer(timer)
    }

    fn set(&self, nanos: i64) {
        let [it_interval, it_value] =
            [0, nanos].map(|tv_nsec| libc::timespec { tv_sec: 0, tv_nsec });
        let once = libc::itimerspec { it_interval, it_value };
        // SAFETY: the timer exists, and the pointer is to a live value.
        assert_eq!(unsafe { libc::timer_settime(self.0, 0, &once, ptr::null_mut()) }, 0);
    }
}

#[test]
fn a_waiter_ends_the_wake_up_that_another_client_has_left_unfinished() {
    let rig = Rig::new();
    let [awaited, spare] = [(); 2].map(|()| rig.client.create_unnamed(0).unwrap());
    let (poster, _) = POSTER.get_or_init(|| (rig.another(), awaited));
    let waiter = rig.another();
    let waiter = thread::spawn(move || {
        while waiter.wait(awaited).is_ok() {
            TAKEN.fetch_add(1, SeqCst);
        }
    });
    let timer = Timer::new(post_and_stay);
    for round in 1..=ROUNDS {
        // The server falls asleep, and the signal comes at about the moment that wakes it.
        thread::sleep(Duration::from_micros(500));
        timer.set(fastrand::Rng::with_seed(round.into()).i64(500..30_000));
        poster.post(spare).unwrap();
        while HANDLED.load(SeqCst) < round {
            thread::yield_now();
        }
        assert!(!IS_LOST.load(SeqCst), "the server slept on in round {round}");
    }
    rig.client.destroy(awaited).unwrap();
    waiter.join().unwrap();
    assert_eq!(TAKEN.load(SeqCst), ROUNDS);
}
