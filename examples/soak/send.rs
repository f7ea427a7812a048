//! Sending a run, with every kind and form of send.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use fastsgx_untrusted::{Eid, Error, Mid, Worker};

use crate::ledger::lock;
use crate::options::Injection;
use crate::random::generator;
use crate::run::{fill, Cargo, Name, Run, Shape, LONGEST_RUN, MIDS};
use crate::world::World;

/// The length of every timeout, and of every pause between two looks at something.
pub const MOMENT: Duration = Duration::from_millis(1);

/// The three forms of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Wait,
    Try,
    Timeout,
}

impl Form {
    pub fn random(rng: &mut Rng) -> Self {
        [Form::Wait, Form::Try, Form::Timeout][rng.usize(..3)]
    }
}

/// A worker, with its name and its random choices.
pub struct Actor<'a> {
    pub world: &'a World,
    pub worker: &'a mut Worker,
    pub name: Name,
    pub rng: Rng,
}

impl<'a> Actor<'a> {
    pub fn new(world: &'a World, worker: &'a mut Worker, name: Name) -> Self {
        Actor { world, worker, name, rng: generator(world.options.seed, name.0) }
    }

    /// Sends a circulating run to some other domain.
    pub fn pass_on(&mut self, page: usize) -> Result<(), Error> {
        let domains = self.world.options.scale.domains();
        let to = (self.worker.eid().0 as usize + 1 + self.rng.usize(..domains - 1)) % domains;
        let shape = Shape::random(&mut self.rng, Eid(to as u32), true);
        self.send_run(page, shape)
    }

    /// Enters a run on `page` and sends it, unless the soak has sent enough.
    pub fn send_run(&mut self, page: usize, shape: Shape) -> Result<(), Error> {
        let Some(run) = self.world.ledger.begin(page, self.worker.eid(), self.name, shape) else {
            return Ok(());
        };
        let mut messages: Vec<_> = run.values().map(|value| (run.mid(value), value)).collect();
        let mut injection = self.injection_for(&run);
        match injection {
            Some(Injection::Lose) => drop(messages.remove(1)),
            Some(Injection::Double) => messages.insert(1, messages[1]),
            Some(Injection::Reorder) => messages.reverse(),
            Some(Injection::Mislabel) => messages[1].0 = Mid((messages[1].0 .0 + 1) % MIDS as u32),
            Some(Injection::Corrupt) | None => {}
        }

        let form = Form::random(&mut self.rng);
        let batch =
            if self.rng.usize(..3) == 0 { 1 } else { 2 + self.rng.usize(..LONGEST_RUN / 2) };
        let (mut rest, mut bytes) = (&messages[..], Vec::new());
        while let Some(&(mid, value)) = rest.first() {
            let (sent, outcome) = if let Some(len) = run.buffer_len(value) {
                fill(&mut bytes, value, len);
                if len > 0 && injection.take_if(|kind| *kind == Injection::Corrupt).is_some() {
                    bytes[len - 1] ^= 1;
                }
                one(self.send_bytes(form, shape.to, mid, value, &bytes))
            } else if batch == 1 {
                one(self.send_word(form, shape.to, mid, value))
            } else {
                let is_word = |&&(_, value): &&(Mid, u64)| run.buffer_len(value).is_none();
                let words = rest.iter().take(batch).take_while(is_word).count();
                self.send_batch(form, shape.to, &rest[..words])
            };
            rest = &rest[sent..];
            match outcome {
                Err(Error::Full) if form == Form::Try => thread::sleep(MOMENT),
                Err(Error::TimedOut) if form == Form::Timeout => {}
                // A worker that was stopped cannot wait, but it still finishes its run.
                Err(Error::Stopped) if !self.world.is_over() => thread::sleep(MOMENT),
                other => other?,
            }
        }
        Ok(())
    }

    /// The mistake goes into one long run with buffers, in the second half of the soak.
    fn injection_for(&self, run: &Run) -> Option<Injection> {
        let World { options, ledger, injection, .. } = self.world;
        let is_due = options.inject.is_some() && ledger.unplanned() < options.messages / 2;
        let suits = run.shape.len > LONGEST_RUN / 2 && run.shape.cargo == Cargo::Short;
        (is_due && suits).then(|| lock(injection).take())?
    }

    fn send_word(&mut self, form: Form, to: Eid, mid: Mid, value: u64) -> Result<(), Error> {
        match form {
            Form::Wait => self.worker.send(to, mid, value),
            Form::Try => self.worker.try_send(to, mid, value),
            Form::Timeout => self.worker.send_timeout(to, mid, value, MOMENT),
        }
    }

    fn send_bytes(
        &mut self,
        form: Form,
        to: Eid,
        mid: Mid,
        value: u64,
        bytes: &[u8],
    ) -> Result<(), Error> {
        match form {
            Form::Wait => self.worker.send_bytes(to, mid, value, bytes),
            Form::Try => self.worker.try_send_bytes(to, mid, value, bytes),
            Form::Timeout => self.worker.send_bytes_timeout(to, mid, value, bytes, MOMENT),
        }
    }

    fn send_batch(&mut self, form: Form, to: Eid, words: &[(Mid, u64)]) -> Sent {
        let outcome = match form {
            Form::Wait => self.worker.send_batch(to, words),
            Form::Try => self.worker.try_send_batch(to, words),
            Form::Timeout => self.worker.send_batch_timeout(to, words, MOMENT),
        };
        outcome.map_or_else(|cut| (cut.sent, Err(cut.error)), |()| (words.len(), Ok(())))
    }
}

/// How many messages a call sent, and how it ended.
type Sent = (usize, Result<(), Error>);

fn one(outcome: Result<(), Error>) -> Sent {
    (outcome.is_ok().into(), outcome)
}
