//! Writing a value, on the stack if it is small.
//!
//! The format is the plainest there is. A number has its full width, little-endian; a `bool` or an
//! `Option`'s tag is a byte; a `char`, a variant or a length is a `u32`; and fields follow each
//! other. So a call of a few words compiles to a few stores, which numbers of varying length
//! would take ten times as long for.

use alloc::vec::Vec;

use serde::ser::{self, Serialize};

use crate::memory::{Short, SHORT};
use crate::{Error, Flaw};

/// Gives `send` the bytes of a value, or why there are none.
#[inline(always)]
pub(super) fn encode<T>(
    value: &impl Serialize,
    max_len: usize,
    blame: fn(Flaw) -> Error,
    send: impl FnOnce(Result<&[u8], Error>) -> T,
) -> T {
    let mut short = Short([0; SHORT]);
    match write(value, &mut short.0) {
        Ok(len) if len <= SHORT.min(max_len) => send(Ok(&short.0[..len])),
        len => encode_long(value, len, max_len, blame, send),
    }
}

#[inline(never)]
fn encode_long<T>(
    value: &impl Serialize,
    len: Result<usize, Flaw>,
    max_len: usize,
    blame: fn(Flaw) -> Error,
    send: impl FnOnce(Result<&[u8], Error>) -> T,
) -> T {
    let mut heap = Vec::new();
    let written = len.map_err(blame).and_then(|len| {
        if len > max_len.min(u32::MAX as usize) {
            return Err(blame(Flaw::Oversized));
        }
        heap.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
        heap.resize(len, 0);
        write(value, &mut heap).map_err(blame)
    });
    // A value behind a lock may have grown since it was measured.
    send(written.and_then(|len| heap.get(..len).ok_or(blame(Flaw::Unsupported))))
}

/// Writes what fits, and gives the length of all.
#[inline(always)]
fn write(value: &impl Serialize, room: &mut [u8]) -> Result<usize, Flaw> {
    let mut writer = Writer { room, len: 0 };
    value.serialize(&mut writer).map(|()| writer.len)
}

/// An argument that serde would otherwise write byte by byte.
#[derive(Clone, Copy, Debug)]
pub struct Bytes<'a>(pub &'a [u8]);

impl Serialize for Bytes<'_> {
    #[inline]
    fn serialize<S: ser::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

struct Writer<'a> {
    room: &'a mut [u8],
    len: usize,
}

type Written = Result<(), Flaw>;

impl Writer<'_> {
    #[inline(always)]
    fn put_at(&mut self, at: usize, bytes: &[u8]) {
        if let Some(place) = self.room.get_mut(at..at.wrapping_add(bytes.len())) {
            place.copy_from_slice(bytes);
        }
    }

    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.put_at(self.len, bytes);
        self.len = self.len.saturating_add(bytes.len());
        self
    }
}

impl ser::Error for Flaw {
    fn custom<T>(_: T) -> Self {
        Flaw::Unsupported
    }
}

macro_rules! numbers {
    ($($method:ident $number:ty)*) => {$(
        #[inline(always)]
        fn $method(self, number: $number) -> Written {
            self.put(&number.to_le_bytes());
            Ok(())
        }
    )*};
}

impl<'a, 'b> ser::Serializer for &'a mut Writer<'b> {
    type Ok = ();
    type Error = Flaw;
    type SerializeSeq = Counted<'a, 'b>;
    type SerializeMap = Counted<'a, 'b>;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers! {
        serialize_u8 u8 serialize_u16 u16 serialize_u32 u32 serialize_u64 u64 serialize_u128 u128
        serialize_i8 i8 serialize_i16 i16 serialize_i32 i32 serialize_i64 i64 serialize_i128 i128
        serialize_f32 f32 serialize_f64 f64
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Written {
        self.serialize_u8(value.into())
    }

    #[inline]
    fn serialize_char(self, value: char) -> Written {
        self.serialize_u32(value.into())
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Written {
        self.serialize_bytes(text.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Written {
        self.put(&(bytes.len() as u32).to_le_bytes()).put(bytes);
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Written {
        self.serialize_u8(0)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self.put(&[1]))
    }

    #[inline]
    fn serialize_unit(self) -> Written {
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, _: &str) -> Written {
        Ok(())
    }

    #[inline]
    fn serialize_unit_variant(self, _: &str, variant: u32, _: &str) -> Written {
        self.serialize_u32(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Written {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        variant: u32,
        _: &str,
        value: &T,
    ) -> Written {
        value.serialize(self.put(&variant.to_le_bytes()))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Counted<'a, 'b>, Flaw> {
        Ok(Counted { at: self.len, count: 0, writer: self.put(&[0; 4]) })
    }

    #[inline]
    fn serialize_map(self, len: Option<usize>) -> Result<Counted<'a, 'b>, Flaw> {
        self.serialize_seq(len)
    }

    #[inline(always)]
    fn serialize_tuple(self, _: usize) -> Result<Self, Flaw> {
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Flaw> {
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &str,
        variant: u32,
        _: &str,
        _: usize,
    ) -> Result<Self, Flaw> {
        Ok(self.put(&variant.to_le_bytes()))
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Flaw> {
        Ok(self)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &str,
        variant: u32,
        _: &str,
        _: usize,
    ) -> Result<Self, Flaw> {
        Ok(self.put(&variant.to_le_bytes()))
    }
}

macro_rules! fields {
    ($($kind:ident $method:ident $($name:ty)?;)*) => {$(
        impl ser::$kind for &mut Writer<'_> {
            type Ok = ();
            type Error = Flaw;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Written {
                value.serialize(&mut **self)
            }

            $(
                /// The reader could not tell that it is missing.
                fn skip_field(&mut self, _: $name) -> Written {
                    Err(Flaw::Unsupported)
                }
            )?

            #[inline(always)]
            fn end(self) -> Written {
                Ok(())
            }
        }
    )*};
}

fields! {
    SerializeTuple serialize_element;
    SerializeTupleStruct serialize_field;
    SerializeTupleVariant serialize_field;
    SerializeStruct serialize_field &str;
    SerializeStructVariant serialize_field &str;
}

/// A collection, whose length goes to `at` in the end.
struct Counted<'a, 'b> {
    writer: &'a mut Writer<'b>,
    at: usize,
    count: usize,
}

impl ser::SerializeSeq for Counted<'_, '_> {
    type Ok = ();
    type Error = Flaw;

    #[inline(always)]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, element: &T) -> Written {
        self.count += 1;
        element.serialize(&mut *self.writer)
    }

    #[inline]
    fn end(self) -> Written {
        let count = u32::try_from(self.count).map_err(|_| Flaw::Oversized)?;
        self.writer.put_at(self.at, &count.to_le_bytes());
        Ok(())
    }
}

impl ser::SerializeMap for Counted<'_, '_> {
    type Ok = ();
    type Error = Flaw;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Written {
        ser::SerializeSeq::serialize_element(self, key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        value.serialize(&mut *self.writer)
    }

    fn end(self) -> Written {
        ser::SerializeSeq::end(self)
    }
}
