//! A compact encoding for scripts, commands and reports.

use alloc::vec::Vec;

use fastsgx_trusted::{Eid, Mid};

/// A value that can travel in start-up bytes or in a buffer.
pub trait Wire: Sized {
    /// Appends the value to `out`.
    fn put(&self, out: &mut Vec<u8>);

    /// Takes a value from the front of `input`.
    fn take(input: &mut &[u8]) -> Option<Self>;

    /// The value's bytes.
    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.put(&mut out);
        out
    }

    /// The value that `bytes` start with.
    fn decode(mut bytes: &[u8]) -> Option<Self> {
        Self::take(&mut bytes)
    }
}

impl Wire for u8 {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let (first, rest) = input.split_first()?;
        *input = rest;
        Some(*first)
    }
}

/// Seven bits a byte, low bits first, so that a command or a report fits the smallest size class.
impl Wire for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = u8::take(input)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

/// Implements [`Wire`] for types that travel as one number.
macro_rules! wire_numbers {
    ($($type:ty: $into:expr, $from:expr;)*) => {$(
        impl Wire for $type {
            fn put(&self, out: &mut Vec<u8>) {
                let into: fn(Self) -> u64 = $into;
                into(*self).put(out);
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                u64::take(input).map($from)
            }
        }
    )*};
}

wire_numbers! {
    u32: u64::from, |number| number as u32;
    usize: |size| size as u64, |number| number as usize;
    Eid: |eid| eid.0.into(), |number| Eid(number as u32);
    Mid: |mid| mid.0.into(), |number| Mid(number as u32);
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(self.is_some().into());
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        match u8::take(input)? {
            0 => Some(None),
            _ => T::take(input).map(Some),
        }
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..usize::take(input)?).map(|_| T::take(input)).collect()
    }
}

/// Declares an enum of unit and tuple variants that implements [`Wire`].
macro_rules! wire_enum {
    (
        $(#[$meta:meta])*
        pub enum $name:ident {
            $($(#[$doc:meta])* $variant:ident $(($($field:ident: $type:ty),*))?,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $name {
            $($(#[$doc])* $variant $(($($type),*))?,)*
        }

        const _: () = {
            enum Tag {
                $($variant,)*
            }

            impl Wire for $name {
                fn put(&self, out: &mut Vec<u8>) {
                    match self {
                        $(Self::$variant $(($($field),*))? => {
                            out.push(Tag::$variant as u8);
                            $($($field.put(out);)*)?
                        })*
                    }
                }

                fn take(input: &mut &[u8]) -> Option<Self> {
                    let tag = u8::take(input)?;
                    $(if tag == Tag::$variant as u8 {
                        return Some(Self::$variant $(($(<$type as Wire>::take(input)?),*))?);
                    })*
                    None
                }
            }
        };
    };
}
pub(crate) use wire_enum;
