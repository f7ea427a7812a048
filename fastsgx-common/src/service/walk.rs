//! A deserializer for postcard's format that keeps the structure to itself.
//!
//! postcard reads the numbers and strings. Whatever nests goes through here, because postcard
//! bounds neither the depth, which costs stack, nor the elements, which cost heap and time.

use postcard::de_flavors::Flavor;
use postcard::{Error, Result};
use serde::de::value::U32Deserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Visitor};

use crate::Flaw;

const MAX_DEPTH: u32 = 128;

/// The forks in a type, at which the bytes choose.
#[derive(Clone, Copy)]
pub(super) enum Fork {
    Option,
    /// The length of a sequence or a map.
    Length,
    /// One of this many variants.
    Variant(usize),
}

/// Watches a walk, and may take over its choices.
pub(super) trait Guide {
    /// The walk has come to a kind of value, or to the name of a field or a variant.
    #[inline(always)]
    fn meet(&mut self, _name: &str) {}

    /// `None` leaves the choice to the bytes.
    #[inline(always)]
    fn choose(&mut self, _fork: Fork) -> Option<usize> {
        None
    }
}

pub(super) struct Walk<'de, F: Flavor<'de>, G> {
    pub(super) bytes: postcard::Deserializer<'de, F>,
    pub(super) guide: G,
    depth: u32,
    /// The bytes that collections may still take.
    budget: usize,
    /// The limit that ended the walk.
    pub(super) limit: Option<Flaw>,
}

impl<'de, F: Flavor<'de> + 'de, G: Guide> Walk<'de, F, G> {
    #[inline(always)]
    pub(super) fn new(flavor: F, guide: G, budget: usize) -> Self {
        let bytes = postcard::Deserializer::from_flavor(flavor);
        Walk { bytes, guide, depth: 0, budget, limit: None }
    }

    #[cold]
    fn end(&mut self, limit: Flaw) -> Error {
        self.limit = Some(limit);
        Error::SerdeDeCustom
    }

    #[inline(always)]
    fn nest<T>(&mut self, kind: &str, walk: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.end(Flaw::TooDeep));
        }
        self.guide.meet(kind);
        self.depth += 1;
        let value = walk(self);
        self.depth -= 1;
        self.guide.meet("end");
        value
    }

    #[inline(always)]
    fn choose(&mut self, fork: Fork) -> Result<usize> {
        match (self.guide.choose(fork), fork) {
            (Some(choice), _) => Ok(choice),
            (None, Fork::Option) => bool::deserialize(&mut self.bytes).map(usize::from),
            (None, Fork::Length) => usize::deserialize(&mut self.bytes),
            (None, Fork::Variant(_)) => Ok(u32::deserialize(&mut self.bytes)? as usize),
        }
    }

    /// Makes room for `count` values of type `T`. One of no size still costs time.
    #[inline(always)]
    fn spend<T>(&mut self, count: usize) -> Result<()> {
        let cost = count.saturating_mul(core::mem::size_of::<T>().max(1));
        self.budget = self.budget.checked_sub(cost).ok_or_else(|| self.end(Flaw::Oversized))?;
        Ok(())
    }

    #[inline(always)]
    fn fields<V: Visitor<'de>>(&mut self, left: usize, visitor: V) -> Result<V::Value> {
        self.nest("fields", |walk| visitor.visit_seq(Elements { walk, left, unpaid: [0; 2] }))
    }

    #[inline(always)]
    fn elements(&mut self) -> Result<Elements<'_, 'de, F, G>> {
        let left = self.choose(Fork::Length)?;
        Ok(Elements { walk: self, left, unpaid: [left; 2] })
    }
}

macro_rules! leaves {
    ($($method:ident $kind:literal)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.guide.meet($kind);
            self.bytes.$method(visitor)
        }
    )*};
}

impl<'de, F: Flavor<'de> + 'de, G: Guide> de::Deserializer<'de> for &mut Walk<'de, F, G> {
    type Error = Error;

    leaves! {
        deserialize_bool "bool" deserialize_char "char" deserialize_unit "unit"
        deserialize_u8 "u8" deserialize_u16 "u16" deserialize_u32 "u32" deserialize_u64 "u64"
        deserialize_i8 "i8" deserialize_i16 "i16" deserialize_i32 "i32" deserialize_i64 "i64"
        deserialize_u128 "u128" deserialize_i128 "i128" deserialize_f32 "f32" deserialize_f64 "f64"
        deserialize_str "str" deserialize_string "str"
        deserialize_bytes "bytes" deserialize_byte_buf "bytes"
        deserialize_any "any" deserialize_identifier "any" deserialize_ignored_any "any"
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.nest("option", |walk| match walk.choose(Fork::Option)? {
            0 => visitor.visit_none(),
            _ => visitor.visit_some(walk),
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

    #[inline(always)]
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
        names.iter().for_each(|name| self.guide.meet(name));
        self.fields(names.len(), visitor)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        names.iter().for_each(|name| self.guide.meet(name));
        self.nest("enum", |walk| {
            let variant = walk.choose(Fork::Variant(names.len()))? as u32;
            visitor.visit_enum(Variant { walk, variant })
        })
    }
}

/// The fields of a tuple or a struct, or the elements of a collection.
struct Elements<'a, 'de, F: Flavor<'de>, G> {
    walk: &'a mut Walk<'de, F, G>,
    left: usize,
    /// The elements or keys, and the values, that were not charged yet. The first of each pays for
    /// all, before anything in it can nest.
    unpaid: [usize; 2],
}

impl<'de, F: Flavor<'de> + 'de, G: Guide> Elements<'_, 'de, F, G> {
    #[inline(always)]
    fn read<S: DeserializeSeed<'de>>(&mut self, half: usize, seed: S) -> Result<S::Value> {
        if self.unpaid[half] != 0 {
            self.walk.spend::<S::Value>(core::mem::take(&mut self.unpaid[half]))?;
        }
        seed.deserialize(&mut *self.walk)
    }
}

impl<'de, F: Flavor<'de> + 'de, G: Guide> de::SeqAccess<'de> for Elements<'_, 'de, F, G> {
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        self.read(0, seed).map(Some)
    }

    /// A collection reserves this much before its first element is charged.
    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left).filter(|&left| left <= self.walk.budget)
    }
}

impl<'de, F: Flavor<'de> + 'de, G: Guide> de::MapAccess<'de> for Elements<'_, 'de, F, G> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.read(1, seed)
    }
}

struct Variant<'a, 'de, F: Flavor<'de>, G> {
    walk: &'a mut Walk<'de, F, G>,
    variant: u32,
}

impl<'de, F: Flavor<'de> + 'de, G: Guide> de::EnumAccess<'de> for Variant<'_, 'de, F, G> {
    type Error = Error;
    type Variant = Self;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(U32Deserializer::<Error>::new(self.variant))?, self))
    }
}

impl<'de, F: Flavor<'de> + 'de, G: Guide> de::VariantAccess<'de> for Variant<'_, 'de, F, G> {
    type Error = Error;

    #[inline]
    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.walk)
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
