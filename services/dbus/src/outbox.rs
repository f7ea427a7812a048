//! Messages on their way to the socket.
//!
//! A sealed frame must be sent, and in order, even if the future that sealed it is dropped. So
//! sending is no part of that future: whoever queues a message writes what the socket takes at
//! once, and the dispatcher writes the rest.

use std::collections::VecDeque;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use zruntime::sync::Event;

use crate::Error;

type Write = Pin<Box<dyn Future<Output = zbus::Result<()>> + Send>>;

pub(crate) struct Outbox {
    bus: zbus::Connection,
    /// The unfinished writes, with their lengths. Only the first has begun.
    writes: VecDeque<(Write, usize)>,
    /// The bytes that were ever queued, and those of them that were written.
    pub(crate) queued: u64,
    pub(crate) written: u64,
    pub(crate) progress: Event,
    pub(crate) dispatcher: Waker,
}

impl Outbox {
    pub(crate) fn new(bus: zbus::Connection) -> Self {
        let (progress, dispatcher) = (Event::new(), Waker::noop().clone());
        Outbox { bus, writes: VecDeque::new(), queued: 0, written: 0, progress, dispatcher }
    }

    pub(crate) fn unwritten(&self) -> u64 {
        self.queued - self.written
    }

    pub(crate) fn push(&mut self, message: zbus::Message) -> Result<(), Error> {
        let (bus, len) = (self.bus.clone(), message.data().len());
        self.queued += len as u64;
        self.writes.push_back((Box::pin(async move { bus.send(&message).await }), len));
        self.write()
    }

    /// Writes until the socket is full. The dispatcher is woken once it has room again.
    pub(crate) fn write(&mut self) -> Result<(), Error> {
        while let Some((write, len)) = self.writes.front_mut() {
            match write.as_mut().poll(&mut Context::from_waker(&self.dispatcher)) {
                Poll::Pending => break,
                Poll::Ready(Ok(())) => self.written += *len as u64,
                Poll::Ready(Err(_)) => {
                    self.writes.clear();
                    return Err(Error::Disconnected);
                }
            }
            self.writes.pop_front();
            self.progress.notify(usize::MAX);
        }
        Ok(())
    }
}
