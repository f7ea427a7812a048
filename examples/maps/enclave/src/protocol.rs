//! The messages between the host and the map enclaves.
//!
//! | Request | Word | Buffer | Answer |
//! | --- | --- | --- | --- |
//! | [`GET`] | key | | [`FOUND`] with the value, or [`MISSING`] |
//! | [`PUT`] | key | value | none |
//! | [`PUT_AND_ACK`] | key | value | [`STORED`], once the put is applied |
//! | [`COUNT`] | | | [`APPLIED`] |
//!
//! Anything else, a value of the wrong length and a put that does not fit are answered with
//! [`REFUSED`]. Answers always go to the host. Except in [`APPLIED`], their word is the key.
//!
//! With two enclaves the host sends to the key enclave. That one replaces the key with the number
//! of a slot and passes the request to the value enclave, whose answer names the slot. Every
//! request takes that same path, so none overtakes another.

use fastsgx_trusted::Mid;

/// The length of every value, in bytes.
pub const VALUE_LEN: usize = 1024;

/// What a map stores under a key.
pub type Value = [u8; VALUE_LEN];

/// Asks for the value of a key.
pub const GET: Mid = Mid(1);
/// Stores a value, with no answer.
pub const PUT: Mid = Mid(2);
/// Stores a value and asks for [`STORED`].
pub const PUT_AND_ACK: Mid = Mid(3);
/// Asks the worker that receives it how many puts it has applied.
pub const COUNT: Mid = Mid(4);

/// The key's value is in the buffer.
pub const FOUND: Mid = Mid(101);
/// The key has no value.
pub const MISSING: Mid = Mid(102);
/// The put is applied, and every worker can see it.
pub const STORED: Mid = Mid(103);
/// The word is the number of puts that the worker has applied.
pub const APPLIED: Mid = Mid(104);
/// The request was malformed or the map is full. Nothing changed.
pub const REFUSED: Mid = Mid(105);
