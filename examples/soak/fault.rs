//! What a soak can find.

use std::fmt;

use fastsgx_untrusted::{Error, HostError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A message arrived again, or was never sent.
    Surplus,
    /// A message came after a later one that should have had to wait for it.
    Order,
    /// A message has the wrong sender, destination or mid, or does not match the filter.
    Label,
    /// A buffer is missing, or has the wrong length or bytes.
    Contents,
    /// Nothing moves: a message or a wake-up was lost, or a call does not return.
    Hang,
    /// The counters or the shutdown's report disagree with the ledger.
    Count,
    /// The load stayed below a limit that it should have reached.
    Reach,
    /// A call failed.
    Call,
}

#[derive(Debug)]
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

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = match self.kind {
            Kind::Surplus => "a message arrived twice, or was never sent",
            Kind::Order => "a message is out of order",
            Kind::Label => "a message is mislabelled or misdelivered",
            Kind::Contents => "a buffer has changed",
            Kind::Hang => "a hang, or a lost message",
            Kind::Count => "the totals disagree",
            Kind::Reach => "a limit was not reached",
            Kind::Call => "a call failed",
        };
        write!(f, "{title}: {}", self.detail)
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
