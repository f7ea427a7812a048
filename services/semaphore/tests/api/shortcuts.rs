//! Waits that do not ask the server, and posts that do not wait for it.

use fastsgx_semaphore::{Handle, MAX_VALUE};
use fastsgx_untrusted::Error;

use crate::*;

impl Rig {
    /// Has `waiter` block on the semaphore, until this rig's client posts.
    fn hand_over(&self, waiter: &Client, semaphore: Handle) {
        thread::scope(|scope| {
            scope.spawn(|| waiter.wait(semaphore).unwrap());
            self.until(|now| now.waiters == 1);
            self.client.post_eagerly(semaphore).unwrap();
        });
    }
}

#[test]
fn the_hints_of_a_destroyed_semaphore_do_not_pass_to_its_successor() {
    let rig = Rig::new();
    let client = &rig.client;
    let first = client.create(b"first", 0, 0o600).unwrap();
    client.post_eagerly(first).unwrap();
    client.wait(first).unwrap();
    // The server removes it with its last opener, which tells no hint.
    let (opener, last) = (rig.another(), rig.another());
    last.open(b"first").unwrap();
    client.close(first).and(client.unlink(b"first")).unwrap();
    last.post_eagerly(first).and(last.wait(first)).unwrap();
    drop(last);
    rig.until(|now| now.semaphores == 0);

    let second = opener.create_unnamed(MAX_VALUE).unwrap();
    assert_eq!(first.to_bytes()[..4], second.to_bytes()[..4], "it has the same slot");
    assert_eq!(client.post_eagerly(second), refused(Refusal::Overflow));
    assert_eq!(client.wait_timeout(second, Duration::ZERO), Ok(true));
}

#[test]
fn a_waiter_that_expects_to_block_gets_a_token_that_came_while_it_was_away() {
    let rig = Rig::new();
    let (waiter, semaphore) = (rig.another(), rig.client.create_unnamed(0).unwrap());
    for _ in 0..3 {
        (0..3).for_each(|_| rig.hand_over(&waiter, semaphore));
        rig.client.post(semaphore).unwrap();
        // The server falls asleep.
        thread::sleep(Duration::from_millis(30));
        waiter.wait(semaphore).unwrap();
        assert_eq!(waiter.value(semaphore), Ok(0));
    }
}

#[test]
fn no_wake_up_is_lost_as_posts_race_with_waits() {
    const ROUNDS: u64 = 3000;
    let rig = Rig::new();
    let semaphores = [1, 0].map(|value| rig.client.create_unnamed(value).unwrap());
    let play = |own: usize| {
        let (client, mut random) = (rig.another(), fastrand::Rng::with_seed(own as u64));
        for _ in 0..ROUNDS {
            client.wait(semaphores[own]).unwrap();
            client.post_eagerly(semaphores[1 - own]).unwrap();
            // Now and then the other's post comes first, and the server has time to fall asleep.
            if random.u8(..8) == 0 {
                thread::sleep(Duration::from_micros(random.u64(..400)));
            }
        }
    };
    thread::scope(|scope| [0, 1].map(|own| _ = scope.spawn(move || play(own))));
    assert_eq!(semaphores.map(|semaphore| rig.client.value(semaphore)), [Ok(1), Ok(0)]);
    assert_eq!(rig.client.statistics().unwrap().waits, 2 * ROUNDS);
}

#[test]
fn eager_posts_all_count_and_each_that_fails_says_so() {
    let rig = Rig::new();
    let (client, waiter) = (&rig.client, rig.another());
    let [busy, doomed, full] = [0, 0, MAX_VALUE - 2].map(|it| client.create_unnamed(it).unwrap());
    rig.hand_over(&waiter, busy);
    (0..20_000).for_each(|_| client.post_eagerly(busy).unwrap());
    assert_eq!(waiter.value(busy), Ok(20_000));

    let posts = [(); 3].map(|()| client.post_eagerly(full));
    assert_eq!(posts, [Ok(()), Ok(()), refused(Refusal::Overflow)]);
    rig.hand_over(&waiter, doomed);
    waiter.destroy(doomed).unwrap();
    assert_eq!(client.post_eagerly(doomed), refused(Refusal::Gone));
    rig.serving.stop().unwrap();
    assert_eq!(client.post_eagerly(busy), Err(Error::Stopped.into()));
}
