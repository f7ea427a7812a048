//! The region holds no plaintext.

use std::process;

use fastsgx_trusted::channel::{Group, Member};

use crate::services::{Serving, ACCOUNT};
use crate::world::*;

const SECRET: &str = "attack at dawn";

/// Runs `traffic` with a short and a long secret. It calls the last argument while frames wait.
fn assert_hidden(traffic: impl Fn(&World, &str, &dyn Fn())) {
    alone(&[], || {
        let (world, check) = (World::new(), || assert!(!is_in_a_region(process::id(), SECRET)));
        for text in [SECRET.into(), SECRET.repeat(5000)] {
            traffic(&world, &text, &check);
            check();
        }
        world.host().send_bytes(E3, A, 0, SECRET.as_bytes()).unwrap();
        assert!(is_in_a_region(process::id(), SECRET), "the search finds a plain message");
    });
}

#[test]
fn of_messages_and_streams() {
    assert_hidden(|world, text, check| {
        let (mut a, mut b) = world.pair();
        a.send(text.as_bytes()).unwrap();
        b.stream(text.as_bytes());
        check();
        assert!(b.recv() == Ok(text.into()) && a.read() == (text.into(), Ok(())));
    });
}

#[test]
fn of_typed_calls_and_their_replies() {
    assert_hidden(|world, text, check| {
        let (serving, mut client) = (Serving::start(world), End::open(world, E2).unwrap());
        assert!(client.call(ACCOUNT.echo(text.into())) == Ok(text.into()));
        check();
        let answer = || serving.responder().reply(&mut world.worker(E1), &text.into());
        assert!(both(|| client.call(ACCOUNT.defer()), answer) == (Ok(text.into()), true));
    });
}

#[test]
fn of_a_group() {
    assert_hidden(|world, text, check| {
        let (mut a, mut b) = world.pair();
        let (mut group, mut member) = (Group::new(&a.worker), Member::new(b.channel));
        group.add(a.channel);
        assert_eq!(group.send(&mut a.worker, text.as_bytes()), Ok(vec![]));
        check();
        assert!(member.recv(&mut b.worker) == Ok(text.as_bytes()));
    });
}
