//! The start-up bytes that select an enclave's role.

use fastsgx_trusted::Eid;

use crate::maps::Capacity;

/// How keys are looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    /// A [`ChainedMap`](crate::maps::ChainedMap).
    Hashmap,
    /// A [`TreeMap`](crate::maps::TreeMap).
    Treemap,
}

/// The part that an enclave plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Holds the keys and the values, with one worker.
    Whole(Structure),
    /// Holds the keys and the values in a hashmap that any number of workers share.
    SharedHashmap,
    /// Holds the keys, with one worker.
    Keys {
        /// How the keys are looked up.
        structure: Structure,
        /// The enclave that plays [`Role::Values`].
        values: Eid,
    },
    /// Holds the values of a [`Role::Keys`] enclave, with one worker.
    Values,
    /// Holds them with no thread of its own. The host visits it whenever it awaits an answer.
    VisitedValues {
        /// The enclave that plays [`Role::Keys`].
        keys: Eid,
    },
}

/// An enclave's start-up parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setup {
    /// What the enclave does.
    pub role: Role,
    /// How many keys or values it accepts.
    pub capacity: Capacity,
}

impl Setup {
    /// The start-up bytes: a tag for the role, then the capacity and the other enclave's eid as
    /// little-endian 32-bit numbers.
    pub fn encode(self) -> [u8; 9] {
        let (tag, other) = match self.role {
            Role::Whole(Structure::Hashmap) => (0, Eid::HOST),
            Role::Whole(Structure::Treemap) => (1, Eid::HOST),
            Role::SharedHashmap => (2, Eid::HOST),
            Role::Keys { structure, values } => match structure {
                Structure::Hashmap => (3, values),
                Structure::Treemap => (4, values),
            },
            Role::Values => (5, Eid::HOST),
            Role::VisitedValues { keys } => (6, keys),
        };
        let [c0, c1, c2, c3] = (self.capacity.get() as u32).to_le_bytes();
        let [v0, v1, v2, v3] = other.0.to_le_bytes();
        [tag, c0, c1, c2, c3, v0, v1, v2, v3]
    }

    /// The reverse of [`encode`](Self::encode), or `None` if the bytes are malformed.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let &[tag, c0, c1, c2, c3, v0, v1, v2, v3] = bytes else {
            return None;
        };
        let capacity = Capacity::new(u32::from_le_bytes([c0, c1, c2, c3]) as usize)?;
        let other = Eid(u32::from_le_bytes([v0, v1, v2, v3]));
        let keys = |structure| Role::Keys { structure, values: other };
        let role = match tag {
            0 => Role::Whole(Structure::Hashmap),
            1 => Role::Whole(Structure::Treemap),
            2 => Role::SharedHashmap,
            3 => keys(Structure::Hashmap),
            4 => keys(Structure::Treemap),
            5 => Role::Values,
            6 => Role::VisitedValues { keys: other },
            _ => return None,
        };
        Some(Self { role, capacity })
    }
}
