//! The functions that sign, verify, encrypt, decrypt and digest. A failure ends the operation; asking for a
//! result's length, or giving too little room for it, does not.

use cryptoki_sys::*;
use fastsgx_keystore_protocol::{Request, Secret, MAX_RANDOM};

use crate::ffi::{Mechanism, Out};
use crate::mechanisms::{self, Purpose};
use crate::operation::{Operation, Style};
use crate::sessions::find;
use crate::status::{require, Result};
use crate::sync::lock;

pub(crate) fn begin(
    session: CK_SESSION_HANDLE,
    purpose: Purpose,
    mechanism: &Mechanism,
    key: CK_OBJECT_HANDLE,
) -> Result {
    let (library, session) = find(session)?;
    let place = &mut lock(&session.operations)[purpose as usize];
    require(place.is_none(), CKR_OPERATION_ACTIVE)?;
    *place =
        Some(Operation::new(&library.link, purpose, mechanisms::read(mechanism, purpose)?, key)?);
    Ok(())
}

pub(crate) fn update(session: CK_SESSION_HANDLE, purpose: Purpose, data: Result<&[u8]>) -> Result {
    let (_, session) = find(session)?;
    let place = &mut lock(&session.operations)[purpose as usize];
    let mut operation = place.take().ok_or(CKR_OPERATION_NOT_INITIALIZED)?;
    operation.enter(Style::InParts)?;
    operation.update(data?)?;
    *place = Some(operation);
    Ok(())
}

fn last_part<'a>(operation: &mut Operation, data: Option<Result<&'a [u8]>>) -> Result<&'a [u8]> {
    operation.enter(if data.is_some() { Style::Whole } else { Style::InParts })?;
    data.unwrap_or(Ok(&[]))
}

/// `data` is `None` if it has come in parts.
pub(crate) fn finish(
    session: CK_SESSION_HANDLE,
    purpose: Purpose,
    data: Option<Result<&[u8]>>,
    out: Out,
    len: Out<CK_ULONG>,
) -> Result {
    let (library, session) = find(session)?;
    let place = &mut lock(&session.operations)[purpose as usize];
    let mut operation = place.take().ok_or(CKR_OPERATION_NOT_INITIALIZED)?;
    require(!len.is_null(), CKR_ARGUMENTS_BAD)?;
    let data = last_part(&mut operation, data)?;
    let compute = |operation: &mut Operation| {
        operation.update(data).and_then(|()| operation.finish(&library.link))
    };
    // Only a plaintext's length is not known beforehand.
    if purpose == Purpose::Decrypt && !out.is_null() && operation.result.is_none() {
        operation.result = Some(compute(&mut operation)?);
    }
    match out
        .has_room(&len, operation.result.as_ref().map_or(operation.size(), |result| result.len()))
    {
        Ok(true) => {
            out.give(&len, &operation.result.take().map_or_else(|| compute(&mut operation), Ok)?)
        }
        asked => {
            *place = Some(operation);
            asked.map(drop)
        }
    }
}

pub(crate) fn verify(
    session: CK_SESSION_HANDLE,
    data: Option<Result<&[u8]>>,
    signature: Result<&[u8]>,
) -> Result {
    let operation = lock(&find(session)?.1.operations)[Purpose::Verify as usize].take();
    let mut operation = operation.ok_or(CKR_OPERATION_NOT_INITIALIZED)?;
    let data = last_part(&mut operation, data)?;
    operation.update(data)?;
    operation.verify(signature?)
}

pub(crate) fn random(session: CK_SESSION_HANDLE, out: Out, len: CK_ULONG) -> Result {
    let ((library, _), mut bytes) = (find(session)?, Secret::default());
    bytes.try_reserve_exact(len as usize).map_err(|_| CKR_HOST_MEMORY)?;
    while bytes.len() < len as usize {
        let wanted = MAX_RANDOM.min(len as usize - bytes.len());
        let part = library.link.bytes(Request::Random(wanted as u16))?;
        require(part.len() == wanted, CKR_DEVICE_ERROR)?;
        bytes.extend(part.iter());
    }
    out.fill(&bytes)
}
