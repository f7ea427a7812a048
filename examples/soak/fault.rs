//! What a soak can find.

use std::fmt;

use fastsgx_untrusted::{Error, HostError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Kind {
    /// A message arrived again, or was never sent.
    #[error("a message arrived twice, or was never sent")]
    Surplus,
    /// A message came after a later one that should have had to wait for it.
    #[error("a message is out of order")]
    Order,
    /// A message has the wrong sender, destination or mid, or does not match the filter.
    #[error("a message is mislabelled or misdelivered")]
    Label,
    /// A buffer is missing, or has the wrong length or bytes.
    #[error("a buffer has changed")]
    Contents,
    /// Nothing moves: a message or a wake-up was lost, or a call does not return.
    #[error("a hang, or a lost message")]
    Hang,
    /// The counters or the shutdown's report disagree with the ledger.
    #[error("the totals disagree")]
    Count,
    /// The load stayed below a limit that it should have reached.
    #[error("a limit was not reached")]
    Reach,
    /// A call failed.
    #[error("a call failed")]
    Call,
}

#[derive(Debug, thiserror::Error)]
#[error("{kind}: {detail}")]
pub struct Fault {
    pub kind: Kind,
    detail: String,
}

impl Kind {
    #[cold]
    pub fn fault(self, detail: impl fmt::Display) -> Fault {
        Fault { kind: self, detail: detail.to_string() }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Kind::Call.fault(error)
    }
}

impl From<HostError> for Fault {
    fn from(error: HostError) -> Self {
        Kind::Call.fault(error)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Kind::Call.fault(error)
    }
}
