//! The messages, for both sides.

use crate::Mid;

/// To an enclave: count the words in the buffer. It answers with `DONE`.
pub const COUNT: Mid = Mid(0);
/// To an enclave: have the enclave whose eid is the value count each word that you know, and pass
/// on its `DONE`. The host can read those words, as it can every message.
pub const SHARE: Mid = Mid(1);
/// To an enclave: panic, to show what follows.
pub const CRASH: Mid = Mid(2);
/// From an enclave: the value is the number of different words that it knows.
pub const DONE: Mid = Mid(3);
