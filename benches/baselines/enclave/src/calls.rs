//! The enclave's state, and the calls on it.

use alloc::boxed::Box;
use core::arch::asm;
use core::mem::MaybeUninit;
use core::slice;

use maps_enclave::maps::{ChainedMap, Directory, Key, Map, Slots, TreeMap};
use maps_enclave::protocol::{Value, VALUE_LEN};
use maps_enclave::{Role, Setup, Structure};
use spin::mutex::SpinMutex;

use crate::{Aligned, DONE, MISSING, REFUSED};

extern "C" {
    fn sgx_is_outside_enclave(address: *const Value, len: usize) -> i32;
}

enum State {
    Empty,
    Values(Box<dyn Map<Value> + Send>),
    HashedKeys(Directory<ChainedMap<u64>>),
    SortedKeys(Directory<TreeMap<u64>>),
}

/// The host may call on several threads at once. All but one are refused.
fn with_state(call: impl FnOnce(&mut State) -> Option<u64>) -> u64 {
    static STATE: SpinMutex<State> = SpinMutex::new(State::Empty);
    STATE.try_lock().and_then(|mut state| call(&mut state)).unwrap_or(REFUSED)
}

/// The host's buffer, if it is aligned and lies outside the enclave.
fn outside(value: *mut Value) -> Option<*mut Value> {
    // SAFETY: it only compares numbers.
    let is_outside = unsafe { sgx_is_outside_enclave(value, VALUE_LEN) } == 1;
    let is_valid = is_outside && !value.is_null() && value.cast::<u64>().is_aligned();
    is_valid.then(|| {
        // SAFETY: it only keeps the copy from running ahead of the check.
        unsafe { asm!("lfence") };
        value
    })
}

/// Copies a value with the instruction that FastSGX uses. The SDK's `memcpy` may be slower.
///
/// # Safety
///
/// Each pointer is valid for a value, or comes from [`outside`].
unsafe fn copy(to: *mut Value, from: *const Value) {
    // SAFETY: it copies exactly one value. If the host has not mapped its buffer, the enclave faults.
    unsafe {
        asm!("rep movsq", inout("rdi") to => _, inout("rsi") from => _, inout("rcx") VALUE_LEN / 8 => _);
    }
}

/// # Safety
///
/// `setup` points to `len` bytes, which the generated stub has copied in, or is null.
#[cfg_attr(baseline_image, no_mangle)]
unsafe extern "C" fn start(setup: *const u8, len: usize) -> u64 {
    // SAFETY: the caller vouches for it.
    let bytes = (!setup.is_null()).then(|| unsafe { slice::from_raw_parts(setup, len) });
    with_state(|state| {
        let Setup { role, capacity } = Setup::decode(bytes?)?;
        *state = match role {
            Role::Whole(Structure::Hashmap) => State::Values(Box::new(ChainedMap::new(capacity))),
            Role::Whole(Structure::Treemap) => State::Values(Box::new(TreeMap::new(capacity))),
            Role::Values => State::Values(Box::new(Slots::new(capacity))),
            Role::Keys { structure: Structure::Hashmap, .. } => {
                State::HashedKeys(Directory::new(ChainedMap::new(capacity)))
            }
            Role::Keys { structure: Structure::Treemap, .. } => {
                State::SortedKeys(Directory::new(TreeMap::new(capacity)))
            }
            Role::SharedHashmap | Role::VisitedValues { .. } => return None,
        };
        Some(DONE)
    })
}

/// Defines each call under its ordinary name and under its switchless one.
macro_rules! twins {
    ($(fn $name:ident / $twin:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[cfg_attr(baseline_image, no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> u64 $body

        #[cfg_attr(baseline_image, no_mangle)]
        extern "C" fn $twin($($argument: $type),*) -> u64 {
            $name($($argument),*)
        }
    )*};
}

twins! {
    fn ping / switchless_ping(number: u64) {
        number.wrapping_add(1)
    }

    fn get / switchless_get(key: Key, value: *mut Value) {
        with_state(|state| copy_out(state.values()?, key, value))
    }

    fn put / switchless_put(key: Key, value: *mut Value) {
        with_state(|state| copy_in(state.values()?, key, value))
    }

    fn find_slot / switchless_find_slot(key: Key) {
        with_state(|state| state.find_slot(key))
    }

    fn assign_slot / switchless_assign_slot(key: Key) {
        with_state(|state| state.assign_slot(key))
    }
}

fn copy_out(map: &mut dyn Map<Value>, key: Key, value: *mut Value) -> Option<u64> {
    let value = outside(value)?;
    let Some(found) = map.get(key) else { return Some(MISSING) };
    // SAFETY: one is checked, and the other is a reference.
    unsafe { copy(value, found) };
    Some(DONE)
}

fn copy_in(map: &mut dyn Map<Value>, key: Key, value: *mut Value) -> Option<u64> {
    let mut own = MaybeUninit::<Aligned>::uninit();
    // SAFETY: one is checked, and the other has room for a value.
    unsafe { copy(own.as_mut_ptr().cast(), outside(value)?) };
    // SAFETY: the copy has filled it.
    map.put(key, unsafe { &own.assume_init_ref().0 }).ok().map(|()| DONE)
}

impl State {
    fn values(&mut self) -> Option<&mut (dyn Map<Value> + Send)> {
        let Self::Values(map) = self else { return None };
        Some(&mut **map)
    }

    fn find_slot(&mut self, key: Key) -> Option<u64> {
        match self {
            Self::HashedKeys(keys) => Some(keys.find(key)),
            Self::SortedKeys(keys) => Some(keys.find(key)),
            _ => None,
        }
    }

    fn assign_slot(&mut self, key: Key) -> Option<u64> {
        match self {
            Self::HashedKeys(keys) => keys.assign(key).ok(),
            Self::SortedKeys(keys) => keys.assign(key).ok(),
            _ => None,
        }
    }
}
