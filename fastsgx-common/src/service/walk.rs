//! A deserializer for the format of [`super::encode`]. It bounds the depth, which costs stack, and
//! the elements, which cost heap and time.

use core::mem::{self, size_of};

use serde::de::value::U32Deserializer;
use serde::de::{self, DeserializeSeed, Visitor};

use crate::Flaw;

type Result<T> = core::result::Result<T, Flaw>;

/// A collection is charged for twice its length, since it grows by doubling, and for this many
/// elements at least, which fill a node of a B-tree.
const FEWEST_ELEMENTS: usize = 12;

/// What a walk may still use.
pub(super) struct Budget {
    /// Levels of nesting.
    pub(super) levels: u32,
    /// Bytes of collections and boxes.
    pub(super) heap: usize,
    /// Bytes of elements and boxed values that are unfinished, and so lie on the stack.
    pub(super) stack: usize,
}

/// The forks in a type, at which the bytes choose.
#[derive(Clone, Copy)]
pub(super) enum Fork {
    /// A `bool`, or whether an `Option` has a value.
    Flag,
    /// The length of a sequence or a map.
    Length,
    /// One of this many variants.
    Variant(usize),
}

/// What a walk reads.
pub(super) trait Source<'de> {
    /// The bytes of a number.
    fn take<const N: usize>(&mut self) -> Result<[u8; N]>;
    /// The bytes of a string.
    fn take_string(&mut self) -> Result<&'de [u8]>;
    fn choose(&mut self, fork: Fork) -> Result<u32>;

    /// The walk has come to a kind of value, or to the name of a field or a variant.
    #[inline]
    fn meet(&mut self, _name: &str) {}
}

pub(super) struct Walk<S> {
    pub(super) source: S,
    budget: Budget,
    /// The size of the place where the next value goes. A larger one must be behind a pointer.
    place: usize,
}

impl de::Error for Flaw {
    fn custom<T>(_: T) -> Self {
        Flaw::Malformed
    }
}

impl de::StdError for Flaw {}

impl<'de, S: Source<'de>> Walk<S> {
    #[inline]
    pub(super) fn new(source: S, budget: Budget) -> Self {
        Walk { source, budget, place: usize::MAX }
    }

    #[inline]
    fn nest<T>(&mut self, kind: &str, walk: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.budget.levels = self.budget.levels.checked_sub(1).ok_or(Flaw::TooDeep)?;
        self.source.meet(kind);
        let is_boxed = mem::replace(&mut self.place, size_of::<T>()) < size_of::<T>();
        if is_boxed {
            self.spend::<T>(1)?;
        }
        let value = self.hold(is_boxed, walk);
        self.budget.levels += 1;
        self.source.meet("end");
        value
    }

    /// Reads a value. Only one that `is_apart` from its parent can make a type recursive.
    #[inline]
    fn hold<T>(&mut self, is_apart: bool, walk: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let size = if is_apart { size_of::<T>() } else { 0 };
        self.budget.stack = self.budget.stack.checked_sub(size).ok_or(Flaw::TooDeep)?;
        let value = walk(self);
        self.budget.stack += size;
        value
    }

    #[inline]
    fn seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value> {
        self.place = size_of::<T::Value>();
        seed.deserialize(self)
    }

    #[inline]
    fn flag(&mut self) -> Result<bool> {
        match self.source.choose(Fork::Flag)? {
            flag @ (0 | 1) => Ok(flag == 1),
            _ => Err(Flaw::Malformed),
        }
    }

    /// Makes room for `count` values of type `T`. One of no size still costs time.
    #[inline]
    fn spend<T>(&mut self, count: usize) -> Result<()> {
        let cost = count.saturating_mul(size_of::<T>().max(1));
        self.budget.heap = self.budget.heap.checked_sub(cost).ok_or(Flaw::Oversized)?;
        Ok(())
    }

    #[inline]
    fn fields<V: Visitor<'de>>(&mut self, left: usize, visitor: V) -> Result<V::Value> {
        self.nest("fields", |walk| visitor.visit_seq(Elements { walk, left, unpaid: None }))
    }

    #[inline]
    fn elements(&mut self) -> Result<Elements<'_, S>> {
        let left = self.source.choose(Fork::Length)? as usize;
        Ok(Elements { walk: self, left, unpaid: Some([FEWEST_ELEMENTS.max(2 * left); 2]) })
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $number:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.source.meet(stringify!($number));
            visitor.$visit($number::from_le_bytes(self.source.take()?))
        }
    )*};
}

macro_rules! aliases {
    ($($method:ident $same:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.$same(visitor)
        }
    )*};
}

impl<'de, S: Source<'de>> de::Deserializer<'de> for &mut Walk<S> {
    type Error = Flaw;

    numbers! {
        deserialize_u8 visit_u8 u8 deserialize_u16 visit_u16 u16 deserialize_u32 visit_u32 u32
        deserialize_i8 visit_i8 i8 deserialize_i16 visit_i16 i16 deserialize_i32 visit_i32 i32
        deserialize_u64 visit_u64 u64 deserialize_u128 visit_u128 u128
        deserialize_i64 visit_i64 i64 deserialize_i128 visit_i128 i128
        deserialize_f32 visit_f32 f32 deserialize_f64 visit_f64 f64
    }

    aliases! {
        deserialize_string deserialize_str deserialize_byte_buf deserialize_bytes
        deserialize_identifier deserialize_any deserialize_ignored_any deserialize_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        Err(Flaw::Unsupported)
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.source.meet("bool");
        visitor.visit_bool(self.flag()?)
    }

    #[inline]
    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.source.meet("char");
        let number = u32::from_le_bytes(self.source.take()?);
        visitor.visit_char(char::from_u32(number).ok_or(Flaw::Malformed)?)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.source.meet("str");
        let text = core::str::from_utf8(self.source.take_string()?);
        visitor.visit_borrowed_str(text.map_err(|_| Flaw::Malformed)?)
    }

    #[inline]
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.source.meet("bytes");
        visitor.visit_borrowed_bytes(self.source.take_string()?)
    }

    #[inline]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.source.meet("unit");
        visitor.visit_unit()
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.nest("option", |walk| match walk.flag()? {
            false => visitor.visit_none(),
            true => visitor.visit_some(walk),
        })
    }

    #[inline]
    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.deserialize_unit(visitor)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.nest("fields", |walk| visitor.visit_newtype_struct(walk))
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.nest("sequence", |walk| visitor.visit_seq(walk.elements()?))
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.nest("map", |walk| visitor.visit_map(walk.elements()?))
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        self.fields(len, visitor)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.fields(len, visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        names.iter().for_each(|name| self.source.meet(name));
        self.fields(names.len(), visitor)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        names.iter().for_each(|name| self.source.meet(name));
        self.nest("enum", |walk| {
            let variant = walk.source.choose(Fork::Variant(names.len()))?;
            visitor.visit_enum(Variant { walk, variant })
        })
    }
}

/// The fields of a tuple or a struct, or the elements of a collection.
struct Elements<'a, S> {
    walk: &'a mut Walk<S>,
    left: usize,
    /// For a collection, the elements or keys, and the values, that were not charged yet. The first
    /// of each pays for all, before anything in it can nest.
    unpaid: Option<[usize; 2]>,
}

impl<'de, S: Source<'de>> Elements<'_, S> {
    #[inline]
    fn read<T: DeserializeSeed<'de>>(&mut self, half: usize, seed: T) -> Result<T::Value> {
        if let Some(unpaid) = self.unpaid.as_mut().filter(|unpaid| unpaid[half] != 0) {
            self.walk.spend::<T::Value>(mem::take(&mut unpaid[half]))?;
        }
        self.walk.hold(self.unpaid.is_some(), |walk| walk.seed(seed))
    }
}

impl<'de, S: Source<'de>> de::SeqAccess<'de> for Elements<'_, S> {
    type Error = Flaw;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        self.read(0, seed).map(Some)
    }

    /// A collection reserves this much before its first element shows its size. serde keeps that
    /// below 1 MiB, and this keeps elements of up to 4 KiB within the budget.
    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left.min(self.walk.budget.heap / 4096))
    }
}

impl<'de, S: Source<'de>> de::MapAccess<'de> for Elements<'_, S> {
    type Error = Flaw;

    fn next_key_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value> {
        self.read(1, seed)
    }
}

struct Variant<'a, S> {
    walk: &'a mut Walk<S>,
    variant: u32,
}

impl<'de, S: Source<'de>> de::EnumAccess<'de> for Variant<'_, S> {
    type Error = Flaw;
    type Variant = Self;

    #[inline]
    fn variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<(T::Value, Self)> {
        Ok((seed.deserialize(U32Deserializer::<Flaw>::new(self.variant))?, self))
    }
}

impl<'de, S: Source<'de>> de::VariantAccess<'de> for Variant<'_, S> {
    type Error = Flaw;

    #[inline]
    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        self.walk.seed(seed)
    }

    #[inline]
    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        self.walk.fields(len, visitor)
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(
        self,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        de::Deserializer::deserialize_struct(self.walk, "", names, visitor)
    }
}
