//! Standard output and standard error, which go to the host's.

use std::slice;

use fastsgx_trusted::internal::{bare, output, TextKind};
use libc::{c_int, iovec};

use crate::host::Host;
use crate::symbols::fail;

/// How `std` begins its message about a failed allocation, which does not go through the panic hook.
const OUT_OF_MEMORY: &[u8] = b"memory allocation of ";

pub(crate) extern "C" fn write(file: c_int, bytes: *const u8, len: usize) -> isize {
    let stream = match file {
        libc::STDOUT_FILENO => TextKind::Stdout,
        libc::STDERR_FILENO => TextKind::Stderr,
        _ => return fail(libc::ENOSYS),
    };
    // SAFETY: the caller passes that many bytes. Where there are none, C may pass null.
    let text = if len == 0 { &[] } else { unsafe { slice::from_raw_parts(bytes, len) } };
    if stream == TextKind::Stderr && text == OUT_OF_MEMORY {
        bare::panic::<Host>(&"the enclave's heap is used up");
    }
    if output::print::<Host>(stream, text) {
        len as isize
    } else {
        // `std` drops the text of a closed stream, where any other error would make `println!` panic.
        fail(libc::EBADF)
    }
}
export!(write: write);

/// Writes only the first part that has any bytes, as any write may be partial.
extern "C" fn writev(file: c_int, parts: *const iovec, count: c_int) -> isize {
    // SAFETY: the caller passes that many parts.
    let mut parts = (0..count as usize).map(|at| unsafe { *parts.wrapping_add(at) });
    parts.find(|part| part.iov_len != 0).map_or(0, |part| write(file, part.iov_base.cast(), part.iov_len))
}
export!(writev: writev);
