//! Finding, reading, changing and removing objects.

use cryptoki_sys::*;
use fastsgx_keystore_protocol::{Attributes, Request};

use crate::ffi::{Out, Wanted};
use crate::sessions::find;
use crate::status::{require, Result};
use crate::sync::lock;

/// The parts of a private key. They go to the enclave as the key, and never as attributes.
pub(crate) const SECRETS: [CK_ATTRIBUTE_TYPE; 7] = [
    CKA_VALUE,
    CKA_PRIVATE_EXPONENT,
    CKA_PRIME_1,
    CKA_PRIME_2,
    CKA_EXPONENT_1,
    CKA_EXPONENT_2,
    CKA_COEFFICIENT,
];

pub(crate) fn begin_search(session: CK_SESSION_HANDLE, wanted: Result<Attributes>) -> Result {
    let (library, session) = find(session)?;
    let mut found = lock(&session.found);
    require(found.is_none(), CKR_OPERATION_ACTIVE)?;
    *found = Some(match wanted {
        // No object has two values for one attribute.
        Err(CKR_TEMPLATE_INCONSISTENT) => Vec::new(),
        wanted => library.link.handles(session.context(), Request::Find(wanted?))?,
    });
    Ok(())
}

pub(crate) fn search(
    session: CK_SESSION_HANDLE,
    out: Out<CK_OBJECT_HANDLE>,
    most: CK_ULONG,
    count: Out<CK_ULONG>,
) -> Result {
    let (_, session) = find(session)?;
    require(!out.is_null() && !count.is_null(), CKR_ARGUMENTS_BAD)?;
    let mut found = lock(&session.found);
    let found = found.as_mut().ok_or(CKR_OPERATION_NOT_INITIALIZED)?;
    let given = found.len().min(most as usize);
    out.fill(&found[..given])?;
    count.put(given as CK_ULONG)?;
    found.drain(..given);
    Ok(())
}

pub(crate) fn end_search(session: CK_SESSION_HANDLE) -> Result {
    lock(&find(session)?.1.found).take().map(drop).ok_or(CKR_OPERATION_NOT_INITIALIZED)
}

/// It answers every attribute that it can, and tells of the first that it could not.
pub(crate) fn get(
    session: CK_SESSION_HANDLE,
    object: CK_OBJECT_HANDLE,
    template: &mut [Wanted],
) -> Result {
    let attributes = find(session)?.0.link.attributes(object)?;
    let secrets = match (attributes.number(CKA_CLASS), attributes.number(CKA_KEY_TYPE)) {
        (Some(CKO_PRIVATE_KEY), Some(CKK_RSA)) => &SECRETS[1..],
        (Some(CKO_PRIVATE_KEY | CKO_SECRET_KEY), _) => &SECRETS[..1],
        _ => &[],
    };
    let answer = |wanted: &mut Wanted| {
        let is_secret = secrets.contains(&wanted.kind);
        let missing = if is_secret { CKR_ATTRIBUTE_SENSITIVE } else { CKR_ATTRIBUTE_TYPE_INVALID };
        wanted.answer(attributes.get(wanted.kind).ok_or(missing))
    };
    template.iter_mut().map(answer).reduce(Result::and).unwrap_or(Ok(()))
}

/// The size is that of the attributes which can be read.
pub(crate) fn size(
    session: CK_SESSION_HANDLE,
    object: CK_OBJECT_HANDLE,
    size: Out<CK_ULONG>,
) -> Result {
    let attributes = find(session)?.0.link.attributes(object)?;
    size.put(attributes.0.values().map(|bytes| bytes.len() as CK_ULONG).sum())
}

pub(crate) fn set(session: CK_SESSION_HANDLE, object: CK_OBJECT_HANDLE, new: Attributes) -> Result {
    change(session, object, Request::SetAttributes(object, new))
}

pub(crate) fn destroy(session: CK_SESSION_HANDLE, object: CK_OBJECT_HANDLE) -> Result {
    change(session, object, Request::Destroy(object))
}

fn change(session: CK_SESSION_HANDLE, object: CK_OBJECT_HANDLE, request: Request<'_>) -> Result {
    let (library, session) = find(session)?;
    library.link.ask_in(session.context(), request)?;
    lock(&library.link.keys).remove(&object);
    Ok(())
}
