//! The control block that the host shares with one enclave.

#![allow(unsafe_code)]

use std::process;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use switchless_common::{ControlBlock, Settings, PROTOCOL};

#[derive(Debug)]
pub(crate) struct Shared {
    control: NonNull<ControlBlock>,
    /// The process that has the workers.
    process: u32,
}

// SAFETY: it owns the control block, which is only atomic words.
unsafe impl Send for Shared {}
// SAFETY: as for `Send`.
unsafe impl Sync for Shared {}

impl Shared {
    pub(crate) fn new(settings: Settings) -> Self {
        // SAFETY: a control block is only atomic words, and zero is a value of each.
        let control = unsafe { Box::<ControlBlock>::new_zeroed().assume_init() };
        control.handshake.protocol.store(PROTOCOL, Relaxed);
        control.handshake.set_settings(settings);
        Shared { control: Box::leak(control).into(), process: process::id() }
    }

    /// # Safety
    ///
    /// The reference must not be used once `self` is dropped.
    pub(crate) unsafe fn control(&self) -> &'static ControlBlock {
        // SAFETY: the control block lives until `drop`.
        unsafe { self.control.as_ref() }
    }

    pub(crate) fn is_forked(&self) -> bool {
        process::id() != self.process
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: it came from a `Box`, and no reference to it is used from here on.
        drop(unsafe { Box::from_raw(self.control.as_ptr()) });
    }
}
