//! How a value's name, which is any text, becomes the name of a file.
//!
//! A *plain* name has 1 to 128 of the characters `a-z`, `0-9`, `-` and `_`, and is its file's name. The
//! file of any other is named `+` and the name's SHA-256 in hex, and starts with the counted name.

use sha2::{Digest, Sha256};

pub(super) fn is_plain(name: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    (1..=128).contains(&name.len()) && name.bytes().all(is_allowed)
}

pub(super) fn is_hashed(file: &str) -> bool {
    file.len() == 65 && file.strip_prefix('+').is_some_and(is_plain)
}

/// Returns the name of the file of `name`, and the bytes that precede the value in it.
pub(super) fn file_of(name: &str) -> (String, Vec<u8>) {
    if is_plain(name) {
        return (name.into(), Vec::new());
    }
    (format!("+{:x}", Sha256::digest(name)), counted(name))
}

/// Returns `name` after its length in two bytes.
pub(super) fn counted(name: &str) -> Vec<u8> {
    [&(name.len() as u16).to_le_bytes(), name.as_bytes()].concat()
}

/// Returns the counted name that `bytes` start with.
pub(super) fn read_counted(bytes: &[u8]) -> Option<&str> {
    let [low, high, rest @ ..] = bytes else { return None };
    std::str::from_utf8(rest.get(..u16::from_le_bytes([*low, *high]).into())?).ok()
}
