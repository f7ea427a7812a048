//! What an enclave does not have: files, sockets, processes, signals, new threads and an environment.
//!
//! Each function fails with `ENOSYS`, which `std` reports as `ErrorKind::Unsupported`. They differ only
//! in how their callers expect a failure.

use libc::{c_char, c_int};

use crate::symbols::fail;

extern "C" fn minus_one() -> isize {
    fail(libc::ENOSYS)
}
export!(minus_one:
    // Files.
    access chdir chmod chown chroot close closedir dirfd dup dup2 fchmod fchown fcntl fcntl64 fdatasync
    flock fstat fstat64 fstatat64 fsync ftruncate64 futimens ioctl lchown linkat lseek lseek64 lstat64
    mkdir mkfifo open open64 openat64 pipe2 poll pread64 preadv pwrite64 pwritev read readlink readv
    rename rmdir sendfile64 splice stat stat64 symlink unlink unlinkat utimensat utimes
    // Sockets.
    accept4 bind connect gethostname getpeername getsockname getsockopt listen recv recvfrom recvmsg
    send sendmsg sendto setsockopt shutdown socket socketpair __res_init
    // Processes, signals and the environment.
    dlclose execvp fork geteuid getppid getuid kill mprotect mremap sched_getaffinity setenv setgid
    setgroups setpgid setsid setuid sigaction sigaddset sigaltstack sigemptyset signal unsetenv waitid waitpid
);
export!(weak minus_one: copy_file_range pidfd_getpid statx);
// C's streams. They are weak, since a C enclave often has its own.
export!(weak minus_one:
    __fprintf_chk __isoc23_sscanf __isoc99_sscanf __printf_chk fclose fflush fprintf fputc fputs fseek
    ftell perror printf putchar puts sscanf vfprintf
);
export!(weak null: fgets fopen fopen64 fread fwrite);
export!(weak NULL: stderr stdin stdout);

extern "C" fn null() -> usize {
    fail(libc::ENOSYS);
    0
}
export!(null:
    dl_iterate_phdr dlerror dlopen fdopendir freeaddrinfo gai_strerror getauxval getcwd getenv isatty
    localtime_r opendir readdir64 realpath secure_getenv
);

extern "C" fn error_number() -> c_int {
    libc::ENOSYS
}
export!(error_number:
    getpwuid_r posix_spawn_file_actions_adddup2 posix_spawn_file_actions_destroy
    posix_spawn_file_actions_init posix_spawnattr_destroy posix_spawnattr_init posix_spawnattr_setflags
    posix_spawnattr_setpgroup posix_spawnattr_setsigdefault posix_spawnp pthread_attr_getguardsize
    pthread_attr_getstack pthread_create pthread_detach pthread_getattr_np pthread_join pthread_setname_np
);

extern "C" fn getaddrinfo() -> c_int {
    fail(libc::ENOSYS);
    libc::EAI_SYSTEM
}
export!(getaddrinfo: getaddrinfo);

/// `std` asserts that it can prepare a thread's attributes, and only then hears that there are no threads.
/// A mutex is always recursive.
extern "C" fn ignore_attributes() -> c_int {
    0
}
export!(ignore_attributes:
    pthread_attr_destroy pthread_attr_init pthread_attr_setstacksize pthread_mutexattr_destroy
    pthread_mutexattr_init pthread_mutexattr_settype
);

/// A variable that holds null. As `environ`, it stands for an empty list.
static NULL: usize = 0;
export!(NULL: environ);

/// Describes an error. The SDK's own table has BSD's order, which is Linux's only up to `ERANGE`.
extern "C" fn describe(error: c_int, text: *mut c_char, room: usize) -> c_int {
    extern "C" {
        fn strerror(error: c_int) -> *const c_char;
        fn strlcpy(to: *mut c_char, from: *const c_char, room: usize) -> usize;
    }
    let description = match error {
        libc::ENOSYS => c"Not supported in an enclave".as_ptr(),
        // SAFETY: for these numbers it returns a constant.
        1..=libc::ERANGE if error != libc::EAGAIN => unsafe { strerror(error) },
        _ => c"Error".as_ptr(),
    };
    // SAFETY: the caller passes that much room, and the description is a C string.
    unsafe { strlcpy(text, description, room) };
    0
}
export!(describe: __xpg_strerror_r);
