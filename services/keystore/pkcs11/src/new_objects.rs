//! The functions that make objects. The enclave checks their templates.

use std::sync::atomic::Ordering::Relaxed;

use cryptoki_sys::*;
use fastsgx_keystore::assemble;
use fastsgx_keystore_protocol::attribute::trimmed;
use fastsgx_keystore_protocol::{Attributes, KeyType, Request, Secret, Source};

use crate::ffi::{EcdhParameters, Mechanism, Out};
use crate::mechanisms::{self, Family};
use crate::objects::SECRETS;
use crate::sessions::find;
use crate::status::{refused, rename, require, Result};

type Made = Out<CK_OBJECT_HANDLE>;

/// Sends a request that makes one object for each of `handles`.
fn make(session: CK_SESSION_HANDLE, request: Result<Request<'_>>, handles: &[Made]) -> Result {
    let (library, session) = find(session)?;
    require(!handles.iter().any(Out::is_null), CKR_ARGUMENTS_BAD)?;
    session.has_made_objects.store(true, Relaxed);
    let made = library.link.handles(session.context(), request?)?;
    require(made.len() == handles.len(), CKR_DEVICE_ERROR)?;
    handles.iter().zip(made).try_for_each(|(out, handle)| out.put(handle))
}

pub(crate) fn create(session: CK_SESSION_HANDLE, given: Result<Attributes>, made: Made) -> Result {
    match given {
        Ok(mut private) if private.number(CKA_CLASS) == Some(CKO_PRIVATE_KEY) => {
            let key = take_key(&mut private);
            let source = key.as_ref().map(|key| Source::Pkcs8(key)).map_err(|&status| status);
            let request = source.map(|source| Request::AddKey { source, private, public: None });
            make(session, request, &[made])
        }
        given => make(session, given.map(Request::Create), &[made]),
    }
}

/// Takes the secret parts out of a template, and returns them as PKCS#8.
fn take_key(given: &mut Attributes) -> Result<Secret> {
    let key_type = given.key_type().map_err(refused)?;
    let parts = if key_type == KeyType::Rsa { &SECRETS[1..] } else { &SECRETS[..1] };
    let secrets = Attributes(parts.iter().filter_map(|kind| given.0.remove_entry(kind)).collect());
    let part = |kind| secrets.get(kind).or(given.get(kind)).ok_or(CKR_TEMPLATE_INCOMPLETE);
    let key = match key_type {
        KeyType::Rsa => assemble::rsa(
            [part(CKA_MODULUS)?, part(CKA_PUBLIC_EXPONENT)?, part(CKA_PRIVATE_EXPONENT)?],
            part(CKA_PRIME_1).ok().zip(part(CKA_PRIME_2).ok()),
        ),
        curve => assemble::on_curve(curve, part(CKA_VALUE)?, None),
    };
    key.map_err(refused)
}

pub(crate) fn copy(
    session: CK_SESSION_HANDLE,
    object: CK_OBJECT_HANDLE,
    given: Result<Attributes>,
    made: Made,
) -> Result {
    make(session, given.map(|given| Request::Copy(object, given)), &[made])
}

pub(crate) fn generate(
    session: CK_SESSION_HANDLE,
    mechanism: &Mechanism,
    [private, public]: [Attributes; 2],
    made: [Made; 2],
) -> Result {
    let source = source(mechanism, &public);
    let public = Some(public);
    make(session, source.map(|source| Request::AddKey { source, private, public }), &made)
}

fn source(mechanism: &Mechanism, public: &Attributes) -> Result<Source<'static>> {
    let on_curve = |number| KeyType::find(number, public.get(CKA_EC_PARAMS)).map_err(refused);
    let source = match mechanisms::find(mechanism.kind)? {
        Family::RsaPair => {
            let exponent = public.get(CKA_PUBLIC_EXPONENT).map(trimmed);
            require(exponent.is_none_or(|it| it == [1, 0, 1]), CKR_ATTRIBUTE_VALUE_INVALID)?;
            Source::NewRsa { bits: public.number(CKA_MODULUS_BITS).ok_or(CKR_TEMPLATE_INCOMPLETE)? }
        }
        Family::EcPair => Source::NewOnCurve(on_curve(CKK_EC)?),
        Family::EdwardsPair => Source::NewOnCurve(on_curve(CKK_EC_EDWARDS)?),
        _ => return Err(CKR_MECHANISM_INVALID),
    };
    require(!mechanism.has_parameters(), CKR_MECHANISM_PARAM_INVALID).map(|()| source)
}

pub(crate) fn derive(
    session: CK_SESSION_HANDLE,
    mechanism: &Mechanism,
    base: CK_OBJECT_HANDLE,
    given: Result<Attributes>,
    made: Made,
) -> Result {
    find(session)?;
    require(mechanism.kind == CKM_ECDH1_DERIVE, CKR_MECHANISM_INVALID)?;
    let EcdhParameters { kdf, shared_len, point, point_len, .. } = mechanism.parameters()?;
    let point = point.slice(point_len).ok().filter(|_| kdf == CKD_NULL && shared_len == 0);
    let request = Request::Derive(base, point.ok_or(CKR_MECHANISM_PARAM_INVALID)?, given?);
    make(session, Ok(request), &[made])
        .map_err(rename(CKR_OBJECT_HANDLE_INVALID, CKR_KEY_HANDLE_INVALID))
        .map_err(rename(CKR_ACTION_PROHIBITED, CKR_KEY_FUNCTION_NOT_PERMITTED))
        .map_err(rename(CKR_DATA_INVALID, CKR_MECHANISM_PARAM_INVALID))
}
