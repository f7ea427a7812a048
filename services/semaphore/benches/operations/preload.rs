//! The functions of `libfastsgx_sem.so`, called as a C program would.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint};
use std::path::Path;
use std::{env, fs};

use libc::sem_t;
use libloading::Library;

type Operation = unsafe extern "C" fn(*mut sem_t) -> c_int;

/// A copy of the library, with a connection of its own.
pub struct Posix(&'static Library);

#[derive(Clone, Copy)]
pub struct Semaphore {
    object: *mut sem_t,
    wait: Operation,
    post: Operation,
}

impl Posix {
    pub fn load(socket: &Path) -> Self {
        let copy = socket.with_extension("so");
        fs::copy(env::current_exe().unwrap().with_file_name("libfastsgx_sem.so"), &copy).unwrap();
        env::set_var("FASTSGX_SEM_SOCKET", socket);
        // SAFETY: it is our own library, and is never unloaded.
        Posix(Box::leak(Box::new(unsafe { Library::new(copy) }.unwrap())))
    }

    fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the three callers below give POSIX's types.
        *unsafe { self.0.get(name.as_bytes()) }.unwrap()
    }

    /// Creates a semaphore with the value zero.
    pub fn semaphore(&self) -> Semaphore {
        let init: unsafe extern "C" fn(*mut sem_t, c_int, c_uint) -> c_int =
            self.function("sem_init");
        // One in private memory would stay with glibc.
        let (access, shared) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: the kernel picks addresses that are not in use.
        let object =
            unsafe { libc::mmap(std::ptr::null_mut(), size_of::<sem_t>(), access, shared, -1, 0) }
                .cast();
        // SAFETY: the object has the size of a `sem_t`, and is never freed.
        assert_eq!(unsafe { init(object, 1, 0) }, 0);
        Semaphore { object, wait: self.function("sem_wait"), post: self.function("sem_post") }
    }
}

impl Semaphore {
    pub fn wait(self) {
        // SAFETY: the object was initialized.
        assert_eq!(unsafe { (self.wait)(self.object) }, 0);
    }

    pub fn post(self) {
        // SAFETY: the object was initialized.
        assert_eq!(unsafe { (self.post)(self.object) }, 0);
    }
}
