//! The requests of sealed storage, and the host's answers.
//!
//! A request is an operation, the length of a name in two bytes, the name, and what the operation
//! takes. An answer is what the operation returns, followed by a status. Numbers are little-endian.

/// The most bytes in a name.
pub const MAX_NAME_LEN: usize = 1024;
/// The most bytes in a value, and in a list of names.
pub const MAX_VALUE_LEN: usize = 1 << 20;
/// The length of the header of sealed data. No two sealings have the same header.
pub const HEADER_LEN: usize = 64;
/// How much longer data is once it is sealed.
pub const OVERHEAD: usize = HEADER_LEN + 16;
/// The most bytes in a request or an answer.
pub const MAX_LEN: usize = 3 + MAX_NAME_LEN + HEADER_LEN + MAX_VALUE_LEN + OVERHEAD;

/// Returns the sealed value.
pub const GET: u8 = 1;
/// Takes a sealed value.
pub const PUT: u8 = 2;
/// Takes a header and a sealed value, which it puts only if the present value has that header.
pub const REPLACE: u8 = 3;
/// Takes and returns nothing.
pub const DELETE: u8 = 4;
/// Returns the names that start with the request's, in order, each after its length in two bytes.
pub const LIST: u8 = 5;

/// The operation has succeeded.
pub const DONE: u8 = 1;
/// The folder has no such value.
pub const ABSENT: u8 = 2;
/// The host has named no folder.
pub const NO_FOLDER: u8 = 3;
/// The answer would be too long.
pub const TOO_LARGE: u8 = 4;
/// The operation has failed, with the `errno` in the four bytes before this status.
pub const FAILED: u8 = 5;
