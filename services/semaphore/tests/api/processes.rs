//! The client for processes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;

use fastsgx_semaphore::{Handle, MAX_SEMAPHORES, MAX_VALUE};
use fastsgx_untrusted::Error;

use crate::*;

#[test]
fn a_named_semaphore_lasts_while_it_has_a_name_or_an_opener() {
    let rig = Rig::new();
    let (one, other) = (&rig.client, rig.another());
    assert_eq!(one.open(b"/lock"), refused(Refusal::NotFound));
    let lock = one.create(b"/lock", 1, 0o600).unwrap();
    assert_eq!(one.create(b"lock", 1, 0o600), refused(Refusal::Exists));
    one.close(lock).unwrap();
    assert_eq!(other.open_or_create(b"//lock", 9, 0o600), Ok(lock));
    one.unlink(b"/lock").unwrap();
    assert_eq!(other.value(lock), Ok(1));
    drop(other);
    rig.until(|now| now.semaphores == 0);
    assert_ne!(one.create(b"/lock", 1, 0o600), Ok(lock));
    assert_eq!(one.post(lock), refused(Refusal::Gone));
}

#[test]
fn a_value_stays_within_its_limit() {
    let rig = Rig::new();
    let client = &rig.client;
    assert_eq!(client.create_unnamed(MAX_VALUE + 1), refused(Refusal::Overflow));
    let full = client.create_unnamed(MAX_VALUE).unwrap();
    assert_eq!(client.post(full), refused(Refusal::Overflow));
    assert_eq!(client.value(Handle::from_bytes(full.to_bytes())), Ok(MAX_VALUE));
}

#[test]
fn waiters_of_one_priority_wake_in_order() {
    let rig = Rig::new();
    let (client, (served, order)) = (&rig.client, mpsc::channel());
    let semaphore = client.create_unnamed(0).unwrap();
    thread::scope(|scope| {
        for waiter in 1..=20 {
            let served = served.clone();
            scope.spawn(move || served.send(client.wait(semaphore).map(|()| waiter)));
            rig.until(|now| now.waiters == waiter);
        }
        for waiter in 1..=20 {
            client.post(semaphore).unwrap();
            assert_eq!(order.recv().unwrap(), Ok(waiter));
        }
    });
}

#[test]
fn timeouts_that_race_posts_keep_the_count() {
    const POSTS: usize = 2000;
    let rig = Rig::new();
    let client = &rig.client;
    let semaphore = client.create_unnamed(0).unwrap();
    let taken: usize = thread::scope(|scope| {
        let wait = |attempt: u64| {
            client.wait_timeout(semaphore, Duration::from_micros(1 + attempt % 40)).unwrap()
        };
        let waiters = [(); 3]
            .map(|()| scope.spawn(move || (0..1000).filter(|&attempt| wait(attempt)).count()));
        (0..POSTS).for_each(|_| client.post(semaphore).unwrap());
        waiters.into_iter().map(|waiter| waiter.join().unwrap()).sum()
    });
    assert_eq!(taken + client.value(semaphore).unwrap() as usize, POSTS);
}

#[test]
fn destroying_or_stopping_ends_waits() {
    let rig = Rig::new();
    let (client, waiter) = (&rig.client, rig.another());
    let [first, second] = [(); 2].map(|()| client.create_unnamed(0).unwrap());
    let waits = thread::spawn(move || [waiter.wait(first), waiter.wait(second)]);
    rig.until(|now| now.waiters == 1);
    client.destroy(first).unwrap();
    rig.until(|now| now.blocked == 2);
    rig.serving.stop().unwrap();
    assert_eq!(waits.join().unwrap(), [refused(Refusal::Gone), Err(Error::Stopped.into())]);
}

#[test]
fn a_wait_is_not_refused_for_a_worker_index_that_is_only_briefly_taken() {
    let rig = Rig::with(|server| server.max_threads(1));
    let (client, semaphore) = (&rig.client, rig.client.create_unnamed(0).unwrap());
    let is_over = AtomicBool::new(false);
    let outcomes = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                client.value(semaphore).unwrap();
                thread::yield_now();
            }
        });
        let wait = |_| client.try_wait(semaphore);
        let outcomes: Vec<_> = (0..2000).map(wait).collect();
        is_over.store(true, Relaxed);
        outcomes
    });
    assert_eq!(outcomes.into_iter().find(|outcome| *outcome != Ok(false)), None);
}

#[test]
fn one_client_cannot_fill_the_table_and_a_full_one_gives_up_nothing() {
    let rig = Rig::new();
    let (leaver, second) = (rig.another(), rig.another());
    let orphan = leaver.create_unnamed(1).unwrap();
    for (client, room) in [(&leaver, MAX_SEMAPHORES / 2 - 1), (&second, MAX_SEMAPHORES / 8 * 3)] {
        (0..room).for_each(|_| _ = client.create_unnamed(0).unwrap());
        assert_eq!(client.create_unnamed(0), refused(Refusal::Full));
    }
    drop((leaver, second));
    rig.until(|now| now.clients == 1);
    assert_eq!(rig.client.create_unnamed(0), refused(Refusal::Full));
    let create = |number: usize| rig.client.create(number.to_string().as_bytes(), 0, 0o600);
    (0..MAX_SEMAPHORES / 8).for_each(|number| _ = create(number).unwrap());
    assert_eq!(create(MAX_SEMAPHORES), refused(Refusal::Full));
    assert_eq!(rig.client.value(orphan), Ok(1));
    rig.client.destroy(orphan).unwrap();
    create(MAX_SEMAPHORES).unwrap();
}
