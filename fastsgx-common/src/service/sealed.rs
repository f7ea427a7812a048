//! What a channel gives a dispatcher in place of a [`Request`](crate::Request).

use alloc::boxed::Box;
use core::fmt;

use crate::{Eid, Error, Identity, Mid, Worker};

/// A request that a channel or a TLS connection has verified.
pub struct SealedRequest<'a> {
    /// The domain that its frame named, which the host can forge.
    pub from: Eid,
    /// The peer, if it has attested itself.
    pub identity: Option<&'a Identity>,
    /// Its service.
    pub mid: Mid,
    /// Its bytes, in this domain's own memory.
    pub bytes: &'a [u8],
    /// Where its reply goes.
    pub call: &'a mut dyn SealedCall,
}

/// Sends the reply to a call while its method runs.
pub trait SealedCall {
    /// Sends the reply.
    fn answer(&mut self, worker: &mut Worker, reply: &[u8]);
    /// Leaves the reply for later.
    fn defer(&mut self) -> Box<dyn DeferredCall>;
}

/// Sends the reply to a call from any worker at any time. If it is dropped, the caller gets
/// [`Error::Unanswered`].
pub trait DeferredCall: Send + Sync {
    /// Returns whether the reply is on its way.
    fn answer(self: Box<Self>, worker: &mut Worker, reply: Result<&[u8], Error>) -> bool;
    /// Whether the caller wanted a reply, and its channel still works.
    fn is_awaited(&self) -> bool;
}

/// Omits the bytes.
impl fmt::Debug for SealedRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SealedRequest").field("mid", &self.mid).finish_non_exhaustive()
    }
}
