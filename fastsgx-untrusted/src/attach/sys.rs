//! The system calls of attaching that `std` lacks.

#![allow(unsafe_code)]

use std::fs::File;
use std::mem::{size_of, size_of_val, zeroed};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{io, ptr};

use super::Credentials;

/// Repeats a call that a signal has interrupted.
fn retry(mut call: impl FnMut() -> isize) -> io::Result<usize> {
    loop {
        match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// A control message of up to two descriptors.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    files: [RawFd; 2],
}

impl Rights {
    fn new() -> Self {
        // SAFETY: it holds only numbers.
        unsafe { zeroed() }
    }

    /// The header of a message with these bytes and this control message.
    fn message(&mut self, bytes: &mut libc::iovec) -> libc::msghdr {
        // SAFETY: it holds only numbers and pointers.
        let mut message: libc::msghdr = unsafe { zeroed() };
        (message.msg_iov, message.msg_iovlen) = (bytes, 1);
        (message.msg_control, message.msg_controllen) =
            ((self as *mut Self).cast(), size_of::<Self>() as _);
        message
    }
}

/// Sends a short message with up to two descriptors. It never waits, and raises no `SIGPIPE`.
pub(super) fn send(socket: &UnixStream, bytes: &[u8], files: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut rights = Rights::new();
    (rights.header.cmsg_level, rights.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
    rights.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of_val(files)) as _;
    rights.files.iter_mut().zip(files).for_each(|(slot, file)| *slot = file.as_raw_fd());
    let mut bytes =
        libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let message = rights.message(&mut bytes);
    let flags = libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT;
    // SAFETY: it reads only the bytes and the control message, which outlive the call.
    retry(|| unsafe { libc::sendmsg(socket.as_raw_fd(), &message, flags) }).map(drop)
}

/// Receives some bytes, and gives their number with the descriptors that came along.
pub(super) fn receive(socket: &UnixStream, bytes: &mut [u8]) -> io::Result<(usize, Vec<File>)> {
    let mut rights = Rights::new();
    let mut bytes = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let mut message = rights.message(&mut bytes);
    // SAFETY: it writes only within the bytes and the control message.
    let len = retry(|| unsafe {
        libc::recvmsg(socket.as_raw_fd(), &mut message, libc::MSG_CMSG_CLOEXEC)
    })?;
    let has_files =
        (rights.header.cmsg_level, rights.header.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS);
    #[allow(clippy::unnecessary_cast)] // musl has another type.
    let payload = (rights.header.cmsg_len as usize).saturating_sub(size_of::<libc::cmsghdr>());
    let files =
        rights.files.into_iter().take(if has_files { payload / size_of::<RawFd>() } else { 0 });
    // SAFETY: the descriptors are new, and have no other owner.
    Ok((len, files.map(|file| unsafe { File::from_raw_fd(file) }).collect()))
}

/// Reads an option that is some 32-bit numbers.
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

pub(super) fn own_uid() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { libc::geteuid() }
}

/// Whether a file can never shrink, and so never makes a mapping of it fault.
pub(super) fn is_sealed(file: &File) -> bool {
    // SAFETY: this call takes only numbers.
    let seals = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GET_SEALS) };
    seals >= 0 && seals & libc::F_SEAL_SHRINK != 0
}

/// Takes an exclusive lock, which lasts until the file is closed, and says whether it could.
pub(super) fn try_lock(file: &File) -> bool {
    // SAFETY: this call takes only numbers.
    unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) == 0 }
}

/// Waits until one of `files` can be read or has ended, and says so of each. `None` never can.
pub(super) fn poll<'a>(
    files: impl Iterator<Item = Option<BorrowedFd<'a>>>,
    timeout: Option<Duration>,
) -> Vec<bool> {
    let number = |file: Option<BorrowedFd<'_>>| file.map_or(-1, |file| file.as_raw_fd());
    let mut files: Vec<_> = files
        .map(|file| libc::pollfd { fd: number(file), events: libc::POLLIN, revents: 0 })
        .collect();
    let timeout = timeout.map(crate::sys::timespec);
    let timeout = timeout.as_ref().map_or(ptr::null(), |timeout| timeout as *const libc::timespec);
    // SAFETY: it writes only within `files`. If it fails, none is ready.
    unsafe { libc::ppoll(files.as_mut_ptr(), files.len() as _, timeout, ptr::null()) };
    files.iter().map(|file| file.revents != 0).collect()
}

/// The kernel's `robust_list_head`, followed by its one entry.
#[repr(C)]
struct RobustList {
    first: usize,
    futex_offset: isize,
    pending: usize,
    entry: usize,
}

/// Has the kernel flag `word`, and wake one thread that sleeps on it, if this thread dies in `run`.
/// The word must hold this thread's id. The list lies on the stack, where no client can change it.
pub(super) fn with_robust_futex(word: *mut u64, run: impl FnOnce(io::Result<()>)) {
    struct Registration;
    impl Drop for Registration {
        fn drop(&mut self) {
            let _ = register(ptr::null());
        }
    }
    fn register(list: *const RobustList) -> io::Result<usize> {
        // SAFETY: the kernel only notes the address. This thread takes none of the C library's robust locks.
        retry(|| unsafe { libc::syscall(libc::SYS_set_robust_list, list, 3 * size_of::<usize>()) }
            as isize)
    }

    let mut list = RobustList { first: 0, futex_offset: 0, pending: 0, entry: 0 };
    list.first = ptr::addr_of!(list.entry) as usize;
    list.entry = ptr::addr_of!(list) as usize;
    list.futex_offset = (word as usize).wrapping_sub(list.first) as isize;
    let _registration = Registration;
    run(register(&list).map(drop));
}
