//! Why the enclave refuses a request.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("the request is malformed; build the client and fastsgx-keyd from one release")]
    Malformed,
    #[error("the token is not initialized; run pkcs11-tool --init-token")]
    NoToken,
    #[error("the token has no user PIN; run pkcs11-tool --init-pin")]
    NoUserPin,
    #[error("the store is empty, and only root or the server's own user can initialize it; if it should have keys, check that its folder is mounted")]
    NotOwner,
    #[error("the PIN is wrong")]
    WrongPin,
    #[error("a PIN must have 4 to 255 bytes")]
    PinLength,
    /// Ask again after these milliseconds.
    #[error("this user has just tried a wrong PIN; try again in a moment")]
    Wait(u16),
    #[error("that needs a login")]
    NotLoggedIn,
    /// The login id is of an earlier server, or was revoked.
    #[error("the login has ended")]
    StaleLogin,
    #[error("the session is read-only")]
    ReadOnlySession,
    #[error("there is no such object")]
    NoSuchObject,
    #[error("the key is of another type")]
    WrongKeyType,
    #[error("the object's attributes do not permit that")]
    NotPermitted,
    #[error("the attribute {0:#x} cannot be given that value, or not by this role")]
    ReadOnly(u64),
    #[error("such an object has no attribute {0:#x}")]
    UnknownAttribute(u64),
    #[error("an attribute has a value that is not supported, or the attributes exceed 16 KiB")]
    BadAttribute,
    #[error("the template lacks an attribute")]
    Incomplete,
    #[error("the attribute {0:#x} contradicts the key or another attribute")]
    Inconsistent(u64),
    #[error("a private key must be sensitive or not extractable, and in the token it must be private; a secret key must be a session object")]
    Unprotected,
    #[error("the key is damaged, or is not RSA, P-256, P-384 or Ed25519")]
    BadKey,
    #[error("the curve is not P-256, P-384 or Ed25519")]
    Curve,
    #[error("an RSA key must have 2048 to 4096 bits, and a multiple of 128 if it is generated")]
    KeySize,
    #[error("the data has the wrong length for the key or the hash")]
    DataLength,
    #[error("the data is not valid for the key")]
    BadData,
    #[error(
        "the server has all the 2,048 objects, the session objects or the logins that it can hold"
    )]
    Full,
    /// The host could not write to the store, with this `errno`.
    #[error("the server cannot write to its store")]
    Storage(i32),
    #[error("the enclave has no random bytes, no sealing key or no audit log")]
    Unavailable,
    /// A copy of the store has failed, for this reason.
    #[error("{0}")]
    Transfer(String),
}
