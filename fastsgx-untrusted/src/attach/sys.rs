//! Socket and futex calls that `std` lacks.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::{size_of, size_of_val, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::ptr;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::retry_on_intr;
use rustix::net::{recvmsg, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{sendmsg, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use super::listener::Credentials;

/// The most descriptors in one message, and the bytes that they take.
const MAX_FILES: usize = 3;
const CONTROL_LEN: usize = rustix::cmsg_space!(ScmRights(MAX_FILES));

/// Sends a short message with up to three descriptors. It never blocks, and raises no `SIGPIPE`.
pub(super) fn send(socket: &impl AsFd, bytes: &[u8], files: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); CONTROL_LEN];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(control.push(SendAncillaryMessage::ScmRights(files)), "too many descriptors");
    let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
    retry_on_intr(|| sendmsg(socket, &[IoSlice::new(bytes)], &mut control, flags))?;
    Ok(())
}

/// Receives some bytes, and returns their number and the descriptors that came with them.
pub(super) fn receive(
    socket: &UnixStream,
    bytes: &mut [u8],
    flags: RecvFlags,
) -> io::Result<(usize, Vec<File>)> {
    let mut space = [MaybeUninit::uninit(); CONTROL_LEN];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let (mut bytes, flags) = ([IoSliceMut::new(bytes)], flags | RecvFlags::CMSG_CLOEXEC);
    let len = retry_on_intr(|| recvmsg(socket, &mut bytes, &mut control, flags))?.bytes;
    let files = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(fds)) => fds.take(MAX_FILES).map(File::from).collect(),
        _ => Vec::new(),
    };
    Ok((len, files))
}

/// Reads a socket option that consists of 32-bit numbers. rustix lacks `SO_PEERGROUPS`, and its
/// `SO_PEERCRED` cannot hold the process id 0, which a peer in another namespace has.
fn socket_option(socket: &UnixStream, option: i32) -> io::Result<Vec<u32>> {
    let mut numbers = vec![0_u32; 32];
    loop {
        let (to, mut len) =
            (numbers.as_mut_ptr().cast(), size_of_val(&numbers[..]) as libc::socklen_t);
        // SAFETY: it writes at most `len` bytes.
        let status =
            unsafe { libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, option, to, &mut len) };
        let error = io::Error::last_os_error();
        numbers.resize(len as usize / size_of::<u32>(), 0);
        match status {
            0 => return Ok(numbers),
            _ if error.raw_os_error() == Some(libc::ERANGE) => {}
            _ => return Err(error),
        }
    }
}

pub(super) fn credentials(socket: &UnixStream) -> io::Result<Credentials> {
    let ucred = socket_option(socket, libc::SO_PEERCRED)?;
    let [pid, uid, gid] = ucred.try_into().map_err(|_| io::ErrorKind::InvalidData)?;
    Ok(Credentials { pid, uid, gid, groups: socket_option(socket, libc::SO_PEERGROUPS)? })
}

/// Blocks until one of `files` is readable or closed, and returns which are. A `None` never is.
pub(super) fn poll(files: &[Option<BorrowedFd<'_>>], timeout: Option<Duration>) -> Vec<bool> {
    let mut polled =
        Vec::from_iter(files.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)));
    // If this fails, no file is ready.
    let _ = rustix::event::poll(&mut polled, timeout.map(crate::sys::timespec).as_ref());
    let mut ready = polled.iter().map(|file| !file.revents().is_empty());
    files.iter().map(|file| file.is_some() && ready.next() == Some(true)).collect()
}

/// The kernel's `robust_list_head`, followed by its one entry.
#[repr(C)]
struct RobustList {
    first: usize,
    futex_offset: isize,
    pending: usize,
    entry: usize,
}

/// Calls `run` with `word` registered as a robust futex: if this thread dies meanwhile, the kernel
/// flags the word and wakes one waiter. The word must hold this thread's id. The list is on the
/// stack, where no client can change it.
pub(super) fn with_robust_futex(word: *mut u64, run: impl FnOnce(io::Result<()>)) {
    struct Registration;
    impl Drop for Registration {
        fn drop(&mut self) {
            let _ = register(ptr::null());
        }
    }
    fn register(list: *const RobustList) -> io::Result<()> {
        // SAFETY: the kernel only stores the address. This thread takes no robust lock of libc's.
        match unsafe { libc::syscall(libc::SYS_set_robust_list, list, 3 * size_of::<usize>()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    let mut list = RobustList { first: 0, futex_offset: 0, pending: 0, entry: 0 };
    list.first = ptr::addr_of!(list.entry) as usize;
    list.entry = ptr::addr_of!(list) as usize;
    list.futex_offset = (word as usize).wrapping_sub(list.first) as isize;
    let _registration = Registration;
    run(register(&list));
}
