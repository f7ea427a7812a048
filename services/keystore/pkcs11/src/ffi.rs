//! The caller's pointers. Only a call from C makes one of these types, and PKCS#11 then promises that each is
//! null or valid during that call, for the length that comes with it.

#![allow(unsafe_code)]

use std::slice;

use cryptoki_sys::*;
use fastsgx_keystore_protocol::Attributes;

use crate::status::{require, Result};

/// Some values to read.
#[repr(transparent)]
pub(crate) struct In<T = u8>(*const T);

impl<T> In<T> {
    /// `len` is the argument that PKCS#11 pairs with it.
    pub(crate) fn slice(&self, len: CK_ULONG) -> Result<&[T]> {
        if len == 0 {
            return Ok(&[]);
        }
        require(!self.0.is_null() && len <= u32::MAX.into(), CKR_ARGUMENTS_BAD)?;
        // SAFETY: the caller has promised that many.
        Ok(unsafe { slice::from_raw_parts(self.0, len as usize) })
    }

    pub(crate) fn one(&self) -> Result<&T> {
        Ok(&self.slice(1)?[0])
    }
}

/// Room for values, which may not be initialized.
#[repr(transparent)]
pub(crate) struct Out<T = u8>(*mut T);

impl<T: Copy> Out<T> {
    pub(crate) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// The caller of the function has given room for that many.
    pub(crate) fn fill(&self, values: &[T]) -> Result {
        require(values.is_empty() || !self.is_null(), CKR_ARGUMENTS_BAD)?;
        if !values.is_empty() {
            // SAFETY: there is room, and `values` are this library's own.
            unsafe { self.0.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        }
        Ok(())
    }

    pub(crate) fn put(&self, value: T) -> Result {
        self.fill(&[value])
    }

    /// Returns whether there is room for `needed` values. If not, it stores that number in `len` and
    /// the call is over: it has succeeded if it only asked for the length.
    pub(crate) fn has_room(&self, len: &Out<CK_ULONG>, needed: usize) -> Result<bool> {
        let room = if self.is_null() { None } else { Some(*In(len.0).one()?) };
        if room.is_some_and(|room| room >= needed as CK_ULONG) {
            return Ok(true);
        }
        len.put(needed as CK_ULONG)?;
        room.map_or(Ok(false), |_| Err(CKR_BUFFER_TOO_SMALL))
    }

    /// Copies out `values` and their number, or only the number if the caller passed no room.
    pub(crate) fn give(&self, len: &Out<CK_ULONG>, values: &[T]) -> Result {
        if self.has_room(len, values.len())? {
            self.fill(values)?;
            len.put(values.len() as CK_ULONG)?;
        }
        Ok(())
    }
}

/// A `CK_ATTRIBUTE`, whose value is read.
#[repr(C)]
pub(crate) struct Given {
    kind: CK_ATTRIBUTE_TYPE,
    value: In,
    len: CK_ULONG,
}

impl In<Given> {
    /// An attribute may be given twice, with the same value.
    pub(crate) fn attributes(&self, count: CK_ULONG) -> Result<Attributes> {
        let mut all = Attributes::default();
        for Given { kind, value, len } in self.slice(count)? {
            let value = value.slice(*len)?;
            // Such a value holds pointers.
            let is_nested = kind & CKF_ARRAY_ATTRIBUTE != 0 && *kind != CKA_ALLOWED_MECHANISMS;
            require(!is_nested || value.is_empty(), CKR_ATTRIBUTE_VALUE_INVALID)?;
            require(all.get(*kind).is_none_or(|first| first == value), CKR_TEMPLATE_INCONSISTENT)?;
            all.set(*kind, value);
        }
        Ok(all)
    }
}

/// A `CK_ATTRIBUTE`, whose value is written.
#[repr(C)]
pub(crate) struct Wanted {
    pub(crate) kind: CK_ATTRIBUTE_TYPE,
    value: Out,
    len: CK_ULONG,
}

impl Wanted {
    pub(crate) fn answer(&mut self, value: Result<&[u8]>) -> Result {
        let written = value.and_then(|bytes| {
            if !self.value.is_null() {
                require(self.len >= bytes.len() as CK_ULONG, CKR_BUFFER_TOO_SMALL)?;
                self.value.fill(bytes)?;
            }
            Ok(bytes.len() as CK_ULONG)
        });
        self.len = written.unwrap_or(CK_UNAVAILABLE_INFORMATION);
        written.map(drop)
    }
}

impl Out<Wanted> {
    pub(crate) fn template(&mut self, count: CK_ULONG) -> Result<&mut [Wanted]> {
        let count = In(self.0).slice(count)?.len();
        // SAFETY: the caller has promised that many, with their types and rooms set.
        Ok(if count == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(self.0, count) } })
    }
}

/// A `CK_MECHANISM`.
#[repr(C)]
pub(crate) struct Mechanism {
    pub(crate) kind: CK_MECHANISM_TYPE,
    parameter: In,
    len: CK_ULONG,
}

/// A `CK_RSA_PKCS_OAEP_PARAMS`.
#[repr(C)]
pub(crate) struct OaepParameters {
    pub(crate) hash: CK_MECHANISM_TYPE,
    pub(crate) mask: CK_RSA_PKCS_MGF_TYPE,
    _source: CK_RSA_PKCS_OAEP_SOURCE_TYPE,
    pub(crate) label: In,
    pub(crate) label_len: CK_ULONG,
}

/// A `CK_ECDH1_DERIVE_PARAMS`.
#[repr(C)]
pub(crate) struct EcdhParameters {
    pub(crate) kdf: CK_EC_KDF_TYPE,
    pub(crate) shared_len: CK_ULONG,
    _shared: In,
    pub(crate) point_len: CK_ULONG,
    pub(crate) point: In,
}

/// A `CK_EDDSA_PARAMS`, from PKCS#11 3.0.
#[repr(C)]
pub(crate) struct EdDsaParameters {
    pub(crate) is_prehashed: CK_BBOOL,
    pub(crate) context_len: CK_ULONG,
    _context: In,
}

impl Mechanism {
    pub(crate) fn has_parameters(&self) -> bool {
        self.len != 0
    }

    /// `T` is the structure that PKCS#11 gives this mechanism.
    pub(crate) fn parameters<T>(&self) -> Result<T> {
        require(
            !self.parameter.0.is_null() && self.len == size_of::<T>() as CK_ULONG,
            CKR_MECHANISM_PARAM_INVALID,
        )?;
        // SAFETY: the caller has promised those bytes, and any will do for numbers and pointers.
        Ok(unsafe { self.parameter.0.cast::<T>().read_unaligned() })
    }
}
