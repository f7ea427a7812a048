//! How channels and connections end, and what peers are told in the clear.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use fastsgx_dbus_enclave::wire::command;

use crate::envelope::{ABORT, INTERFACE, PATH};
use crate::link::{Link, Phase};
use crate::state::State;
use crate::Error;

impl State {
    pub(crate) fn fail_calls(&mut self, link: &Link, error: &Error) {
        let calls = self.calls.values_mut().filter(|call| call.is_on(link));
        calls.for_each(|call| call.finish(Err(error.clone())));
    }

    /// Ends a channel on the host. Only the first cause counts.
    pub(crate) fn end(&mut self, link: &Link, error: Error) {
        if link.has_ended() {
            return;
        }
        if let Some(links) = self.links.get_mut(&link.peer_name) {
            links.remove(&link.tag);
            if links.is_empty() {
                self.links.remove(&link.peer_name);
            }
        }
        self.fail_calls(link, &error);
        link.enter(Phase::Ended(error));
    }

    /// Ends a channel here and in the enclave.
    pub(crate) fn forget(&mut self, link: &Link, error: Error) {
        self.end(link, error);
        self.run(link, command::FORGET, &[], None);
    }

    /// Ends a channel on both sides, in the clear.
    pub(crate) fn abort(&mut self, link: &Link, error: Error) {
        self.tell_aborted(&link.peer_name, link.tag, &error.to_string());
        self.forget(link, error);
    }

    pub(crate) fn close(&mut self, link: &Link) {
        if !link.has_ended() {
            self.run(link, command::CLOSE, &[], None);
        }
    }

    pub(crate) fn tell_aborted(&mut self, peer: &str, tag: u64, reason: &str) {
        self.post(
            zbus::Message::signal(PATH, INTERFACE, ABORT).destination(peer).build(&(tag, reason)),
        );
    }

    /// Answers a call with an error in the clear.
    pub(crate) fn refuse(&mut self, caller: &str, serial: u32, name: &str, text: &str) {
        if let Some(serial) = NonZeroU32::new(serial) {
            self.post(zbus::Message::error_for_serial(caller, serial, name).build(&text));
        }
    }

    pub(crate) fn post(&mut self, message: zbus::Result<zbus::Message>) {
        // It cannot be built only for a sender whose name is invalid, and whom nothing would reach.
        if let Some(Err(error)) = message.ok().map(|message| self.outbox.push(message)) {
            self.fail(error);
        }
    }

    /// Ends the connection. Only the first cause counts.
    pub(crate) fn fail(&mut self, error: Error) {
        let error = self.failure.get_or_insert(error).clone();
        for link in std::mem::take(&mut self.links).into_values().flat_map(BTreeMap::into_values) {
            self.end(&link, error.clone());
        }
        self.calls.values_mut().for_each(|call| call.finish(Err(error.clone())));
        self.arrived.notify(usize::MAX);
        self.outbox.progress.notify(usize::MAX);
        self.outbox.dispatcher.wake_by_ref();
    }
}
