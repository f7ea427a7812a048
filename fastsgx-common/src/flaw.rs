//! Why the bytes of a typed call were refused.

use core::fmt;

/// What was wrong with the request or the reply of a typed call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flaw {
    /// The worker that took the request serves no trait of that name.
    UnknownService,
    /// Two of its dispatchers serve traits of that name.
    AmbiguousService,
    /// The service has no method of that name.
    UnknownMethod,
    /// The two sides declare the method with different arguments or results.
    TypeMismatch,
    /// The bytes are no value of the declared types, or go on after one.
    Malformed,
    /// The bytes exceed the service's `max_len`, or their collections and boxes could take more
    /// than 16 times that in memory.
    Oversized,
    /// The value nests more than 64 levels deep, or through more than 32 KiB of elements and boxes.
    /// The list of arguments is one level.
    TooDeep,
    /// A type failed to serialize, or needs a format that describes itself.
    Unsupported,
    /// The call came over a channel and the method tried to hand it on, which would show it to the host.
    Confidential,
}

impl Flaw {
    pub(crate) fn from_word(word: u64) -> Option<Self> {
        use Flaw::*;
        let all = [
            UnknownService,
            AmbiguousService,
            UnknownMethod,
            TypeMismatch,
            Malformed,
            Oversized,
            TooDeep,
            Unsupported,
            Confidential,
        ];
        all.into_iter().find(|&flaw| flaw as u64 == word)
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Flaw::UnknownService => "the callee serves no trait of that name; check the eid, and give each serving worker all of its domain's dispatchers",
            Flaw::AmbiguousService => "the callee serves two traits of that name; give one #[service(name = \"...\")]",
            Flaw::UnknownMethod => "the callee's trait has no method of that name; build both sides from one declaration",
            Flaw::TypeMismatch => "the callee declares the method with other arguments or another result; build both sides from one declaration",
            Flaw::Malformed => "its bytes are no value of the declared types",
            Flaw::Oversized => "it is too large for the service; send less, or raise `max_len` in #[service(max_len = ...)]",
            Flaw::TooDeep => "it nests more than 64 levels deep, or through more than 32 KiB of elements and boxes",
            Flaw::Unsupported => "one of its types failed to serialize, or uses serde's untagged, tag, flatten or skip_serializing_if, which need a format that describes itself",
            Flaw::Confidential => "a call that came over a channel cannot be handed on; make the second call over a channel, and reply with its result",
        })
    }
}
