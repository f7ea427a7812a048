//! What a client asks, and what it is answered.

use serde::{Deserialize, Serialize};

use crate::{Attributes, Padding, Secret, Signing, Source};

/// The lengths that a PIN may have.
pub const PIN_LEN: std::ops::RangeInclusive<usize> = 4..=255;
/// The most random bytes of one request.
pub const MAX_RANDOM: usize = 4096;

/// Names an object for as long as it exists, over restarts too. It is 62 random bits, and odd.
pub type Handle = u64;

/// The secret that identifies a login. It expires when its client leaves or the server stops.
pub type LoginId = [u8; 16];

/// A secret that only the server's own user and root can read. An empty store needs it to be filled.
pub type OwnerSecret = [u8; 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    User,
    /// PKCS#11's security officer, who uses no key, but sets the PIN that does.
    Officer,
}

/// The process that sends a request.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sender {
    /// Shows which session objects are its own, since another client could forge its eid.
    pub secret: [u8; 16],
    /// Its user now. This is believed only of a process that has attached as root.
    pub uid: u32,
}

/// The PKCS#11 session in which a request is made.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Context {
    pub login_id: Option<LoginId>,
    pub session: u64,
    pub is_read_only: bool,
    /// How often the process has logged out. Each time, its handles of private objects change.
    pub logouts: u32,
}

/// A client's request. It is sent after a [`Sender`] and a [`Context`].
#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    Token,
    Random(u16),
    InitToken {
        officer_pin: &'a [u8],
        label: [u8; 32],
        owner: Option<OwnerSecret>,
    },
    InitPin(&'a [u8]),
    SetPin {
        old: &'a [u8],
        new: &'a [u8],
    },
    Login(Role, &'a [u8]),
    Logout,
    CloseSession,
    Find(Attributes),
    Attributes(Handle),
    SetAttributes(Handle, Attributes),
    /// Data, a certificate or a public key.
    Create(Attributes),
    /// A private key, and its public one if that has a template.
    AddKey {
        source: Source<'a>,
        private: Attributes,
        public: Option<Attributes>,
    },
    Copy(Handle, Attributes),
    Destroy(Handle),
    Sign(Handle, Signing, &'a [u8]),
    Decrypt(Handle, Padding, &'a [u8]),
    /// ECDH with this point. The result is a session object.
    Derive(Handle, &'a [u8], Attributes),
    /// Begins to take over another machine's store. The answer is for that machine's `BeginSend`.
    BeginReceive(OwnerSecret),
    /// The answer is the first part for `Receive`.
    BeginSend(&'a [u8]),
    /// The answer is the next part for `Receive`, or `Done` after the last.
    Send,
    /// The answer to the last part is the token.
    Receive(OwnerSecret, &'a [u8]),
}

impl Request<'_> {
    /// Whether it does no harm to ask twice.
    pub fn is_repeatable(&self) -> bool {
        use Request::*;
        !matches!(
            self,
            InitToken { .. } | SetPin { .. } | Create(_) | AddKey { .. } | Copy(..) | Destroy(_)
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TokenInfo {
    /// Padded with spaces.
    pub label: [u8; 32],
    pub serial: [u8; 8],
    pub has_user_pin: bool,
    /// For each [`Role`], whether the latest PIN that the caller's Unix user has tried was wrong.
    pub were_wrong: [bool; 2],
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Done,
    /// `None` before it has been initialized.
    Token(Option<TokenInfo>),
    LoginId(LoginId),
    Handles(Vec<Handle>),
    Attributes(Attributes),
    Bytes(Secret),
}
