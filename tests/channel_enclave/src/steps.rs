//! What each step does.

use alloc::{string::String, vec::Vec};
use core::hint::black_box;
use core::time::Duration;

use fastsgx_trusted::channel::{own_identity, Channel, Group, Member, Policy, Port, Server};
use fastsgx_trusted::service::Context;
use fastsgx_trusted::{service, Eid};

use crate::interface::{Failure, Outcome, Puppet, Rule};

const PORT: Port = Port(1);

#[service]
trait Mirror {
    fn caller(&self, context: &mut Context) -> Option<Vec<u8>> {
        context.caller_identity().map(|identity| identity.to_bytes().into())
    }
}

impl Mirror for () {}

fn policy_of(rules: Vec<Rule>) -> Policy {
    rules.into_iter().fold(Policy::new(), |policy, rule| match rule {
        Rule::Enclave(mr_enclave) => policy.enclave(mr_enclave),
        Rule::Signer(mr_signer, product, version) => policy.signer(mr_signer, product, version),
        Rule::OwnSigner(product, version) => policy.own_signer(product, version),
        Rule::AllowDebug => policy.allow_debug(),
        Rule::AllowInsecureNative => policy.allow_insecure_native(),
    })
}

/// A worker's channels, oldest first.
#[derive(Default)]
pub(crate) struct Ends(Vec<Channel>);

impl Ends {
    fn keep(&mut self, channel: Channel) -> Vec<u8> {
        self.0.push(channel);
        self.newest().peer().to_bytes().into()
    }

    fn newest(&mut self) -> &mut Channel {
        self.0.last_mut().expect("it has a channel")
    }

    fn take(&mut self) -> Channel {
        self.0.pop().expect("it has a channel")
    }
}

impl Puppet for Ends {
    fn own_identity(&self, context: &mut Context) -> Outcome<Vec<u8>> {
        Ok(own_identity(context.worker())?.to_bytes().into())
    }

    fn accept(&mut self, context: &mut Context, policy: Vec<Rule>) -> Outcome<Vec<u8>> {
        Ok(self.keep(Channel::accept(context.worker(), PORT, &policy_of(policy))?))
    }

    fn connect(&mut self, context: &mut Context, to: u32, policy: Vec<Rule>) -> Outcome<Vec<u8>> {
        Ok(self.keep(Channel::connect(context.worker(), Eid(to), PORT, &policy_of(policy))?))
    }

    fn reset(&mut self, context: &mut Context) -> Outcome {
        Ok(self.newest().reset(context.worker(), Duration::MAX)?)
    }

    fn close(&mut self, context: &mut Context) -> Outcome {
        Ok(self.take().close(context.worker(), Duration::MAX)?)
    }

    fn ping(&mut self, context: &mut Context, message: &[u8], rounds: u32) -> Outcome<Vec<u8>> {
        let (channel, worker, mut last) = (self.newest(), context.worker(), Vec::new());
        for _ in 0..rounds {
            channel.send(worker, message)?;
            last = channel.recv(worker)?.into();
        }
        Ok(last)
    }

    fn reverse(&mut self, context: &mut Context) -> Outcome {
        let (channel, worker) = (self.newest(), context.worker());
        loop {
            let reversed = Vec::from_iter(channel.recv(worker)?.iter().rev().copied());
            channel.send(worker, &reversed)?;
        }
    }

    fn send_stream(&mut self, context: &mut Context, block: &[u8], times: u32) -> Outcome {
        let (mut writer, worker) = (self.newest().send_stream(), context.worker());
        (0..times).try_for_each(|_| writer.write(worker, block))?;
        Ok(writer.finish(worker)?)
    }

    fn recv_stream(&mut self, context: &mut Context, block: &[u8]) -> Outcome<(u64, bool)> {
        let (mut reader, mut expected) = (self.newest().recv_stream(), block.iter().cycle());
        let (mut len, mut is_same) = (0, true);
        while let Some(part) = reader.read(context.worker())? {
            len += part.len() as u64;
            is_same &= part.iter().eq(expected.by_ref().take(part.len()));
        }
        Ok((len, is_same))
    }

    fn has_room(&self, len: u64) -> bool {
        black_box(&mut Vec::<u8>::new()).try_reserve_exact(len as usize).is_ok()
    }

    fn serve(&self, context: &mut Context, policy: Vec<Rule>) -> Outcome {
        let mut server = Server::new(context.worker(), PORT, &policy_of(policy))?;
        Ok(server.serve(context.worker(), &mut MirrorDispatcher(()))?)
    }

    fn ask(&mut self, context: &mut Context) -> Outcome<Option<Vec<u8>>> {
        Ok(self.newest().call(context.worker(), MirrorClient(Eid::HOST).caller())?)
    }

    fn publish(&mut self, context: &mut Context, messages: Vec<String>) -> Outcome {
        let worker = context.worker();
        let mut group = Group::new(worker);
        let members = Vec::from_iter(self.0.drain(..).map(|channel| group.add(channel)));
        for (message, oldest) in messages.iter().zip(members) {
            assert_eq!(group.send(worker, message.as_bytes())?, []);
            assert!(group.remove(worker, oldest));
        }
        Ok(())
    }

    fn subscribe(&mut self, context: &mut Context) -> (Vec<String>, Failure) {
        let (mut member, mut messages) = (Member::new(self.take()), Vec::new());
        loop {
            match member.recv(context.worker()) {
                Ok(message) => messages.push(String::from_utf8_lossy(message).into()),
                Err(error) => return (messages, error.into()),
            }
        }
    }
}
