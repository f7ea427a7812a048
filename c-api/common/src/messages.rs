//! Sending and receiving with C's arguments. A call with an invalid one takes and sends nothing.

#![allow(unsafe_code)]

use core::mem::MaybeUninit;
use core::slice;

use fastsgx_common::{Eid, Mid, Worker};

use crate::Failure::{self, Argument};

/// `FASTSGX_ANY`.
const ANY: usize = usize::MAX;

/// A `fastsgx_message`.
#[derive(Debug)]
#[repr(C)]
pub struct Message {
    from: usize,
    mid: usize,
    value: u64,
    len: usize,
}

fn to_eid(eid: usize) -> Result<Eid, Failure> {
    eid.try_into().map(Eid).map_err(|_| Argument("eid is above UINT32_MAX"))
}

fn to_mid(mid: usize) -> Result<Mid, Failure> {
    mid.try_into().map(Mid).map_err(|_| Argument("mid is above UINT32_MAX"))
}

fn take(worker: &mut Worker, eid: usize, mid: usize) -> Result<fastsgx_common::Message, Failure> {
    let from = (eid != ANY).then(|| to_eid(eid)).transpose()?;
    let mid = (mid != ANY).then(|| to_mid(mid)).transpose()?;
    Ok(worker.recv(from, mid)?)
}

fn check_bytes(bytes: *const u8, len: usize) -> Result<(), Failure> {
    match len {
        1.. if bytes.is_null() => Err(Argument("bytes is null, but its length is not 0")),
        _ if len > isize::MAX as usize => Err(Argument("the length of bytes is negative")),
        _ => Ok(()),
    }
}

/// The body of `fastsgx_send`.
pub fn send(worker: &mut Worker, eid: usize, mid: usize, value: u64) -> Result<(), Failure> {
    Ok(worker.send(to_eid(eid)?, to_mid(mid)?, value)?)
}

/// The body of `fastsgx_recv`.
pub fn recv(
    worker: &mut Worker,
    eid: usize,
    mid: usize,
    value: Option<&mut MaybeUninit<u64>>,
) -> Result<(), Failure> {
    value.ok_or(Argument("value is null"))?.write(take(worker, eid, mid)?.value);
    Ok(())
}

/// The body of `fastsgx_send_bytes`.
///
/// # Safety
///
/// `bytes` is null, or points to `len` readable bytes.
pub unsafe fn send_bytes(
    worker: &mut Worker,
    (eid, mid, value): (usize, usize, u64),
    bytes: *const u8,
    len: usize,
) -> Result<(), Failure> {
    check_bytes(bytes, len)?;
    // SAFETY: the pointer is not null, and the caller vouches for the rest.
    let bytes = if len == 0 { &[] } else { unsafe { slice::from_raw_parts(bytes, len) } };
    Ok(worker.send_bytes(to_eid(eid)?, to_mid(mid)?, value, bytes)?)
}

/// The body of `fastsgx_recv_message`.
///
/// # Safety
///
/// `bytes` is null, or points to `capacity` writable bytes apart from `message`.
pub unsafe fn recv_message(
    worker: &mut Worker,
    (eid, mid): (usize, usize),
    message: Option<&mut MaybeUninit<Message>>,
    bytes: *mut u8,
    capacity: usize,
) -> Result<(), Failure> {
    let message = message.ok_or(Argument("message is null"))?;
    check_bytes(bytes, capacity)?;
    let fastsgx_common::Message { from, mid, value, buffer, .. } = take(worker, eid, mid)?;
    let len = buffer.as_ref().map_or(0, |buffer| buffer.len());
    message.write(Message { from: from.0 as usize, mid: mid.0 as usize, value, len });
    let room = match capacity {
        0 => &mut [],
        // SAFETY: the pointer is not null, and the caller vouches for the rest.
        _ => unsafe { slice::from_raw_parts_mut(bytes, capacity) },
    };
    buffer.map(|buffer| buffer.copy_to(room)).transpose()?;
    Ok(())
}

/// Defines the five functions that both libraries export.
///
/// `$with_worker` runs a closure with the calling thread's worker, and returns C's result.
#[macro_export]
macro_rules! export_messages {
    ($with_worker:path) => {
        const _: () = {
            use core::ffi::{c_char, c_int};
            use core::mem::MaybeUninit;

            #[no_mangle]
            extern "C" fn fastsgx_send(eid: usize, mid: usize, value: u64) -> c_int {
                $with_worker(|worker| $crate::send(worker, eid, mid, value))
            }

            #[no_mangle]
            extern "C" fn fastsgx_recv(
                eid: usize,
                mid: usize,
                value: Option<&mut MaybeUninit<u64>>,
            ) -> c_int {
                $with_worker(|worker| $crate::recv(worker, eid, mid, value))
            }

            #[no_mangle]
            unsafe extern "C" fn fastsgx_send_bytes(
                eid: usize,
                mid: usize,
                value: u64,
                bytes: *const u8,
                len: usize,
            ) -> c_int {
                // SAFETY: the header asks this of the caller.
                $with_worker(|it| unsafe { $crate::send_bytes(it, (eid, mid, value), bytes, len) })
            }

            #[no_mangle]
            unsafe extern "C" fn fastsgx_recv_message(
                eid: usize,
                mid: usize,
                message: Option<&mut MaybeUninit<$crate::Message>>,
                bytes: *mut u8,
                capacity: usize,
            ) -> c_int {
                // SAFETY: the header asks this of the caller.
                $with_worker(|worker| unsafe {
                    $crate::recv_message(worker, (eid, mid), message, bytes, capacity)
                })
            }

            #[no_mangle]
            extern "C" fn fastsgx_strerror(result: c_int) -> *const c_char {
                $crate::Code::text(result).as_ptr()
            }
        };
    };
}
