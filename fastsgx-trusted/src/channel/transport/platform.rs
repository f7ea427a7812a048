//! The protocol's entry points that take their platform from a worker.

use crate::channel::protocol::Session;
use crate::report::Policy;
use crate::{Error, Worker};

impl Session {
    /// Creates the end that sends the first frame. The handshake fails unless both ends pass the same
    /// `context`, which says what the channel is for.
    ///
    /// # Errors
    ///
    /// [`Fault::Unavailable`](crate::Fault::Unavailable).
    pub fn initiate(worker: &Worker, policy: &Policy, context: &[u8]) -> Result<Self, Error> {
        Self::initiate_on(worker.platform(), policy, context)
    }

    /// Creates the end that waits for the first frame.
    pub fn respond(worker: &Worker, policy: &Policy, context: &[u8]) -> Self {
        Self::respond_on(worker.platform(), policy, context)
    }
}
