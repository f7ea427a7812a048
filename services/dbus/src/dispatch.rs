//! The task that reads the bus. Anyone on the bus can send anything, so a message touches a channel
//! only if the bus names that channel's peer as its sender.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{ready, Poll};

use fastsgx_dbus_enclave::wire::{Routing, NO_REPLY_EXPECTED};
use fastsgx_dbus_enclave::Kind;
use fastsgx_untrusted::{Buffer, Fault};
use futures_core::Stream;
use zbus::MessageStream;

use crate::codec::Opened;
use crate::delivery::Delivery;
use crate::envelope::{
    self, ABORT, BUS, INTERFACE, NOT_SEALED, NO_CHANNEL, OPEN, SEALED_ERROR, UNANSWERED,
};
use crate::link::{Link, Phase};
use crate::shared::Shared;
use crate::state::{Outcome, State};
use crate::{standard, Body, Error};

/// The bus's errors for a call whose destination has gone.
const GONE: [&str; 2] =
    ["org.freedesktop.DBus.Error.ServiceUnknown", "org.freedesktop.DBus.Error.NameHasNoOwner"];

/// Runs until the connection fails or is dropped, and then leaves the bus.
pub(crate) async fn run(shared: Weak<Shared>, mut stream: MessageStream) {
    poll_fn(|context| {
        let Some(shared) = shared.upgrade() else { return Poll::Ready(()) };
        let mut state = shared.lock();
        state.outbox.dispatcher.clone_from(context.waker());
        if let Err(error) = state.outbox.write() {
            state.fail(error);
        }
        while state.failure.is_none() {
            if state.must_pause() {
                return Poll::Pending;
            }
            // Other threads get their turn between two messages.
            drop(state);
            let next = ready!(Pin::new(&mut stream).poll_next(context));
            state = shared.lock();
            match next {
                Some(Ok(message)) => state.dispatch(&message),
                Some(Err(_)) | None => state.fail(Error::Disconnected),
            }
        }
        Poll::Ready(())
    })
    .await;
    let _ = zbus::Connection::from(stream).close().await;
}

impl State {
    pub(crate) fn is_inbox_full(&self) -> bool {
        self.inbox_len >= self.limits.max_unreceived
    }

    /// Returns whether to stop reading the bus for now. The user's own sends never cause that.
    fn must_pause(&self) -> bool {
        let backlog = self.outbox.unwritten().saturating_sub(2 * self.limits.max_body_len as u64);
        (self.is_inbox_full() && !self.must_read()) || backlog > 1 << 20
    }

    /// Whether a future of the user's waits for an answer or a handshake, and not only for the socket.
    fn must_read(&self) -> bool {
        let shakes_hands =
            |link: &Arc<Link>| !link.is_half_open() && matches!(link.phase(), Phase::Handshake);
        !self.deadlines.is_empty()
            && (!self.calls.is_empty()
                || self.links.values().flat_map(BTreeMap::values).any(shakes_hands))
    }

    fn link(&self, peer: &str, its_tag: u64) -> Option<Arc<Link>> {
        self.links.get(peer)?.get(&(its_tag ^ 1)).cloned()
    }

    fn dispatch(&mut self, message: &zbus::Message) {
        let (header, body) = (message.header(), message.body());
        let (routing, error_name) =
            (envelope::routing(&header), header.error_name().map(|name| name.as_str()));
        let may_be_sealed =
            routing.sender != BUS && error_name.is_none_or(|name| name == SEALED_ERROR);
        let Some((tag, frame)) = envelope::contents(&body).filter(|_| may_be_sealed) else {
            return match wants_answer(&routing).then(|| standard::reply(&header, &routing)) {
                Some(Some(reply)) => self.post(reply),
                _ => self.take_plain(&routing, error_name, &body),
            };
        };
        let link = match self.link(routing.sender, tag) {
            None if is_open(&routing) && tag % 2 == 0 => {
                self.begin(routing.sender, Some(tag), None).map_err(|error| error.to_string())
            }
            link => link.ok_or_else(|| "the peer has no such channel".to_owned()),
        };
        match link {
            Ok(link) => self.take_frame(&link, &routing, frame),
            Err(reason) => {
                self.tell_aborted(routing.sender, tag ^ 1, &reason);
                self.reject(&routing, NO_CHANNEL, &reason);
                self.take_plain_answer(&routing, None, &body);
            }
        }
    }

    /// Sends an error in the clear, if the message is a call that wants an answer.
    fn reject(&mut self, routing: &Routing<'_>, name: &str, text: &str) {
        if wants_answer(routing) {
            self.refuse(routing.sender, routing.call_serial, name, text);
        }
    }

    fn take_frame(&mut self, link: &Arc<Link>, routing: &Routing<'_>, frame: &[u8]) {
        let answer =
            Routing::answer(Kind::Reply, routing.call_serial, routing.destination, routing.sender);
        let carrier = wants_answer(routing).then_some(&answer);
        let outcome = self.open(link, routing, frame, carrier).unwrap_or_else(|error| {
            self.abort(link, error);
            Outcome::Nothing
        });
        let result = match outcome {
            Outcome::Carried => return,
            Outcome::Delivered(plaintext) => match self.deliver(link, routing, plaintext) {
                Ok(None) => return,
                Ok(Some(result)) => Some(result),
                Err(error) => {
                    self.abort(link, error);
                    None
                }
            },
            Outcome::Stopped => Some(Err(Error::Withheld)),
            Outcome::Nothing | Outcome::NotAwaited | Outcome::Full(_) => None,
        };
        self.reject(routing, NO_CHANNEL, "the channel has ended, or was being reset");
        let call = self
            .calls
            .get_mut(&routing.call_serial)
            .filter(|call| is_answer(routing) && call.is_on(link));
        if let (Some(call), Some(result)) = (call, result) {
            call.finish(result);
        }
    }

    /// Puts a call or a signal in the inbox. For a reply or an error, it returns the result.
    fn deliver(
        &mut self,
        link: &Arc<Link>,
        routing: &Routing<'_>,
        plaintext: Buffer,
    ) -> Result<Option<Result<Body, Error>>, Error> {
        let Opened { call, error_name, body } =
            Opened::decode(plaintext.to_vec()).ok_or(Fault::Unwanted)?;
        match routing.kind {
            _ if body.len() > self.limits.max_body_len => Err(self.too_large(body.len())),
            Kind::Reply => Ok(Some(Ok(body))),
            Kind::Error => Ok(Some(Err(Error::Method { name: error_name, body }))),
            _ if self.is_inbox_full() => Err(Error::Overrun),
            Kind::Call | Kind::Signal => {
                let delivery = Delivery::new(link, routing, call, body);
                self.inbox_len += delivery.weight();
                self.inbox.push_back(delivery);
                self.arrived.notify_additional(1);
                Ok(None)
            }
        }
    }

    fn take_plain(
        &mut self,
        routing: &Routing<'_>,
        error_name: Option<&str>,
        body: &zbus::message::Body,
    ) {
        match (routing.kind, routing.interface, routing.member) {
            (Kind::Call, ..) => {
                let text = "this name takes only encrypted calls; open a FastSGX channel to it";
                self.reject(routing, NOT_SEALED, text);
            }
            (Kind::Signal, BUS, "NameOwnerChanged") if routing.sender == BUS => {
                if let Ok((name, _, "")) = body.deserialize::<(&str, &str, &str)>() {
                    for link in
                        self.links.remove(name).into_iter().flat_map(|links| links.into_values())
                    {
                        self.forget(&link, Error::PeerLeft(name.into()));
                    }
                }
            }
            (Kind::Signal, INTERFACE, ABORT) => {
                let Ok((tag, reason)) = body.deserialize::<(u64, &str)>() else { return };
                if let Some(link) = self.link(routing.sender, tag) {
                    self.forget(&link, Error::Aborted(shorten(reason)));
                }
            }
            (Kind::Signal, ..) => {}
            (Kind::Reply | Kind::Error, ..) => self.take_plain_answer(routing, error_name, body),
        }
    }

    /// Takes an answer that no enclave has sealed. The call may never have arrived, and no later frame
    /// could follow it then, so this ends its channel.
    fn take_plain_answer(
        &mut self,
        routing: &Routing<'_>,
        error_name: Option<&str>,
        body: &zbus::message::Body,
    ) {
        let Some(call) = self.calls.get_mut(&routing.call_serial) else { return };
        let is_callee = call.link.as_ref().is_some_and(|link| link.peer_name == routing.sender);
        if !is_answer(routing) || call.result.is_some() || !(is_callee || routing.sender == BUS) {
            return;
        }
        let text = shorten(body.deserialize().unwrap_or(""));
        let (link, answer) = match (call.link.clone(), error_name) {
            (None, None) => return call.finish(Ok(Body::in_the_clear(body))),
            (None, Some(name)) => {
                return call.finish(Err(Error::Denied { name: name.into(), text }))
            }
            (Some(link), None) => (link, "a reply with no frame of this channel".into()),
            (Some(link), Some(name)) => (link, format!("{name}: {text}")),
        };
        match error_name.unwrap_or("") {
            name if routing.sender == BUS && GONE.contains(&name) => {
                self.forget(&link, Error::PeerLeft(link.peer_name.clone()))
            }
            _ if link.peer.get().is_none() && routing.sender != BUS => {
                self.abort(
                    &link,
                    Error::NotAPeer { name: link.peer_name.clone(), answer: Some(answer) },
                );
            }
            UNANSWERED => call.finish(Err(Error::Unanswered)),
            _ => self.abort(&link, Error::Aborted(answer)),
        }
    }
}

fn wants_answer(routing: &Routing<'_>) -> bool {
    routing.kind == Kind::Call && routing.flags & NO_REPLY_EXPECTED == 0
}

fn is_answer(routing: &Routing<'_>) -> bool {
    matches!(routing.kind, Kind::Reply | Kind::Error)
}

fn is_open(routing: &Routing<'_>) -> bool {
    wants_answer(routing) && (routing.interface, routing.member) == (INTERFACE, OPEN)
}

/// Shortens untrusted text, so that an error can show it.
fn shorten(text: &str) -> String {
    text.chars().take(400).collect()
}
