//! What the module says of itself, its slot and its token.

use cryptoki_sys::*;
use fastsgx_keystore_protocol::{Answer, Request, TokenInfo, PIN_LEN};

use crate::ffi::Out;
use crate::library::{at_slot, library, Library};
use crate::mechanisms;
use crate::status::{rename, require, Result};
use crate::sync::lock;

pub(crate) const CRYPTOKI: CK_VERSION = CK_VERSION { major: 2, minor: 40 };
const MAKER: &str = "FastSGX";

fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|at| *text.as_bytes().get(at).unwrap_or(&b' '))
}

fn version() -> CK_VERSION {
    let [major, minor] = [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR")]
        .map(|part| part.parse().unwrap_or(u8::MAX));
    CK_VERSION { major, minor }
}

impl Library {
    /// `None` if it has not been initialized. With no server, the slot is empty.
    pub(crate) fn token(&self) -> Result<Option<TokenInfo>> {
        let as_absent = rename(CKR_DEVICE_REMOVED, CKR_TOKEN_NOT_PRESENT);
        let Answer::Token(token) = self.link.ask(Request::Token).map_err(as_absent)? else {
            return Err(CKR_DEVICE_ERROR);
        };
        Ok(token)
    }
}

pub(crate) fn info(info: Out<CK_INFO>) -> Result {
    library()?;
    info.put(CK_INFO {
        cryptokiVersion: CRYPTOKI,
        manufacturerID: padded(MAKER),
        flags: 0,
        libraryDescription: padded("Keys in an SGX enclave"),
        libraryVersion: version(),
    })
}

pub(crate) fn slots(only_with_token: bool, slots: Out<CK_SLOT_ID>, count: Out<CK_ULONG>) -> Result {
    let library = library()?;
    slots.give(&count, if only_with_token && library.token().is_err() { &[] } else { &[0] })
}

pub(crate) fn slot_info(slot: CK_SLOT_ID, info: Out<CK_SLOT_INFO>) -> Result {
    let has_token = at_slot(slot)?.token().is_ok();
    info.put(CK_SLOT_INFO {
        slotDescription: padded("fastsgx-keyd"),
        manufacturerID: padded(MAKER),
        flags: CKF_REMOVABLE_DEVICE | if has_token { CKF_TOKEN_PRESENT } else { 0 },
        hardwareVersion: version(),
        firmwareVersion: version(),
    })
}

pub(crate) fn token_info(slot: CK_SLOT_ID, info: Out<CK_TOKEN_INFO>) -> Result {
    let library = at_slot(slot)?;
    let (label, serial, state) = match library.token()? {
        None => (padded(""), String::new(), 0),
        Some(TokenInfo { label, serial, has_user_pin, were_wrong: [user, officer] }) => {
            let flag = |is_set, flag| if is_set { flag } else { 0 };
            let state = CKF_TOKEN_INITIALIZED
                | flag(has_user_pin, CKF_USER_PIN_INITIALIZED)
                | flag(user, CKF_USER_PIN_COUNT_LOW)
                | flag(officer, CKF_SO_PIN_COUNT_LOW);
            (label, format!("{:016x}", u64::from_be_bytes(serial)), state)
        }
    };
    let (sessions, writers) = lock(&library.sessions).counts();
    info.put(CK_TOKEN_INFO {
        label,
        manufacturerID: padded(MAKER),
        model: padded("key store"),
        serialNumber: padded(&serial),
        flags: CKF_RNG | CKF_LOGIN_REQUIRED | state,
        ulMaxSessionCount: CK_EFFECTIVELY_INFINITE,
        ulSessionCount: sessions as CK_ULONG,
        ulMaxRwSessionCount: CK_EFFECTIVELY_INFINITE,
        ulRwSessionCount: writers as CK_ULONG,
        ulMaxPinLen: *PIN_LEN.end() as CK_ULONG,
        ulMinPinLen: *PIN_LEN.start() as CK_ULONG,
        ulTotalPublicMemory: CK_UNAVAILABLE_INFORMATION,
        ulFreePublicMemory: CK_UNAVAILABLE_INFORMATION,
        ulTotalPrivateMemory: CK_UNAVAILABLE_INFORMATION,
        ulFreePrivateMemory: CK_UNAVAILABLE_INFORMATION,
        hardwareVersion: version(),
        firmwareVersion: version(),
        utcTime: padded(""),
    })
}

pub(crate) fn mechanisms(
    slot: CK_SLOT_ID,
    kinds: Out<CK_MECHANISM_TYPE>,
    count: Out<CK_ULONG>,
) -> Result {
    at_slot(slot)?;
    kinds.give(&count, &Vec::from_iter(mechanisms::all().map(|(kind, _)| kind)))
}

pub(crate) fn mechanism_info(
    slot: CK_SLOT_ID,
    kind: CK_MECHANISM_TYPE,
    info: Out<CK_MECHANISM_INFO>,
) -> Result {
    at_slot(slot)?;
    info.put(mechanisms::find(kind)?.info())
}

/// No event is recorded, so only a call that does not wait is supported.
pub(crate) fn slot_event(flags: CK_FLAGS) -> Result {
    library()?;
    require(flags & CKF_DONT_BLOCK != 0, CKR_FUNCTION_NOT_SUPPORTED)?;
    Err(CKR_NO_EVENT)
}
