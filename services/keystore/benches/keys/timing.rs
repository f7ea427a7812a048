//! Timing one thread that repeats an operation, with the same keys in the store and in SoftHSM.

use std::time::{Duration, Instant};
use std::{fs, thread};

use bench_support::cpus::{Cpus, Pinned};
use bench_support::rounds::{alternate, Contender, Plan, Turn};
use test_support::keystore::installed::SOFTHSM;
use test_support::keystore::{Backend, Key, Token};

use crate::compare;
use crate::module::Module;

/// After this, the server has stopped spinning and sleeps, so the next contender has its core.
pub const REST: Duration = Duration::from_millis(12);

pub const STORE: &str = "the store";

pub type Digest = [u8; 32];

/// It gets another digest each time.
pub type Operation<'a> = Box<dyn FnMut(&Digest) -> Vec<u8> + 'a>;

/// Returns whether a result is right for its digest.
pub type Judge<'a> = &'a dyn Fn(&Digest, &[u8]) -> bool;

pub struct Bench {
    /// The store's first, and then SoftHSM's if that is installed.
    pub modules: Vec<(&'static str, Module)>,
    pub token: Token,
    _peer: Option<Token>,
    cpus: Cpus,
    plan: Plan,
}

impl Bench {
    pub fn new(backend: &Backend, keys: &[Key], is_quick: bool) -> Self {
        let plan = if is_quick { Plan::QUICK } else { Plan { rounds: 200, ..Plan::FULL } };
        // All results are computed on one CPU, because two may differ by more than the contenders do.
        let cpus = Cpus::choose();
        let on_follower = Pinned::to(&[cpus.follower]);
        let token = Token::with(backend, &[]);
        drop(on_follower);
        let peer = SOFTHSM.find().map(|_| Token::with(&Backend::SoftHsm, &[]));
        for key in keys {
            key.make_files(&token);
            if let Some(other) = &peer {
                for file in [format!("{key}.key"), format!("{key}.pub")] {
                    fs::copy(token.path(&file), other.path(&file)).unwrap();
                }
            }
            [&token].into_iter().chain(&peer).for_each(|token| key.write_to(token));
        }
        let mut modules = vec![(STORE, Module::open(&token))];
        match &peer {
            Some(peer) => modules.push(("SoftHSM", Module::open(peer))),
            None => println!("\nSoftHSM is left out, because it is not installed"),
        }
        Bench { modules, token, _peer: peer, cpus, plan }
    }

    /// Alternates the operations, `each_turn` times each, and prints their table.
    pub fn compare(
        &self,
        title: &str,
        each_turn: u64,
        operations: Vec<(&'static str, Operation<'_>)>,
        judge: Judge<'_>,
    ) {
        let names = Vec::from_iter(operations.iter().map(|(name, _)| *name));
        let mut all = Vec::from_iter(operations.into_iter().map(|(name, operation)| {
            let cpu = if name == STORE { self.cpus.leader } else { self.cpus.follower };
            Repeating { name, operation, cpu, each_turn, done: 0, judge }
        }));
        let mut contenders = Vec::from_iter(all.iter_mut().map(|one| one as &mut dyn Contender));
        compare(title, &names, &alternate(&self.plan, &mut contenders));
    }
}

struct Repeating<'a, 'b> {
    name: &'static str,
    operation: Operation<'a>,
    cpu: usize,
    each_turn: u64,
    done: u64,
    judge: Judge<'b>,
}

impl Contender for Repeating<'_, '_> {
    /// The fewest that a plan asks for would make an RSA turn too long to share its conditions.
    fn turn(&mut self, _: u64) -> Turn {
        let _pinned = Pinned::to(&[self.cpu]);
        let digests = Vec::from_iter((0..=self.each_turn).map(|_| {
            self.done += 1;
            let mut digest = [0xa5; 32];
            digest[..8].copy_from_slice(&self.done.to_le_bytes());
            digest
        }));
        let mut results = Vec::with_capacity(digests.len());
        // This one warms the caches, and wakes the server.
        results.push((self.operation)(&digests[0]));
        let start = Instant::now();
        results.extend(digests[1..].iter().map(&mut self.operation));
        let elapsed = start.elapsed();

        for (digest, result) in digests.iter().zip(&results) {
            assert!((self.judge)(digest, result), "{} has given a wrong result", self.name);
        }
        if self.name == STORE {
            thread::sleep(REST);
        }
        Turn::new(self.each_turn, elapsed)
    }
}
