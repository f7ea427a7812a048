//! Making each worker a thread of its own, whose thread-local values end with it.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::Arc;

use fastsgx_common::internal::{Lock, Sleeper};
use fastsgx_trusted::internal::{Edge, Main};
use fastsgx_trusted::{Error, Worker};
use libc::{c_int, pthread_key_t, Elf64_Ehdr, Elf64_Phdr};

use crate::host::Host;

type Destructor = unsafe extern "C" fn(*mut c_void);

/// How many keys `pthread_key_create` gives out, which is the least that POSIX allows.
const MAX_KEYS: usize = 128;
/// How often the destructors run, since each may create further values. POSIX has the same limit.
const DESTRUCTOR_ROUNDS: usize = 4;

/// The destructor of each key that was created.
static KEYS: Lock<Vec<Option<Destructor>>> = Lock::new(Vec::new());

// None of these has a destructor, because registering one would lead back here.
thread_local! {
    static ID: Cell<u32> = const { Cell::new(0) };
    static SLEEPER: ManuallyDrop<RefCell<Option<Arc<Sleeper>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
    static DESTRUCTORS: ManuallyDrop<RefCell<Vec<(Destructor, *mut c_void)>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static VALUES: [Cell<*mut c_void>; MAX_KEYS] =
        const { [const { Cell::new(ptr::null_mut()) }; MAX_KEYS] };
}

/// Returns how this thread sleeps, unless it has entered through an ECALL of the user's own.
pub(crate) fn sleeper() -> Option<Arc<Sleeper>> {
    SLEEPER.with(|sleeper| sleeper.borrow().clone())
}

/// Runs a start routine as the whole life of a thread.
pub fn run(worker: &mut Worker, main: Main) -> Result<(), Error> {
    let result = run_with_destructors(worker, main);
    // Under the bound TCS policy, the SDK would give the destroyed values to the next worker.
    reset_thread_locals();
    result
}

pub(crate) fn run_with_destructors(worker: &mut Worker, main: Main) -> Result<(), Error> {
    let outer = SLEEPER.with(|sleeper| sleeper.replace(Some(Arc::new(Sleeper::of(worker)))));
    assert!(outer.is_none(), "a worker has entered during an OCALL of another");
    let result = main(worker);
    for _ in 0..DESTRUCTOR_ROUNDS {
        while let Some((destructor, value)) = DESTRUCTORS.with(|list| list.borrow_mut().pop()) {
            // SAFETY: it was registered to be called with this value now.
            unsafe { destructor(value) };
        }
        for key in 0.. {
            let Some(&destructor) = KEYS.lock(Host::yield_now).get(key) else { break };
            let value = VALUES.with(|values| values[key].replace(ptr::null_mut()));
            if let (Some(destructor), false) = (destructor, value.is_null()) {
                // SAFETY: as above.
                unsafe { destructor(value) };
            }
        }
    }
    // The end of a line that `print!` has begun. Nothing can be done if the host does not take it.
    let _ = std::io::stdout().flush();
    DESTRUCTORS.with(|list| drop(list.take()));
    SLEEPER.with(|sleeper| drop(sleeper.take()));
    result
}

/// Gives every thread-local variable its initial value, from the image's `PT_TLS` segment.
#[inline(never)]
fn reset_thread_locals() {
    extern "C" {
        /// The linker's name for the image's first byte.
        static __ehdr_start: Elf64_Ehdr;
    }
    let image = (&raw const __ehdr_start).expose_provenance();
    let at = |offset: u64| ptr::with_exposed_provenance::<u8>(image + offset as usize);
    // SAFETY: the loader maps the header as part of the measured image.
    let Elf64_Ehdr { e_phoff, e_phnum, .. } = unsafe { __ehdr_start };
    // SAFETY: the program headers follow it there.
    let segments: &[Elf64_Phdr] =
        unsafe { std::slice::from_raw_parts(at(e_phoff).cast(), e_phnum.into()) };
    for tls in segments.iter().filter(|segment| segment.p_type == libc::PT_TLS) {
        let end: *mut u8;
        // SAFETY: it reads the thread pointer, at which this thread's variables end.
        unsafe { std::arch::asm!("mov {}, fs:0", out(reg) end, options(nostack)) };
        let start = end.wrapping_sub(tls.p_memsz.next_multiple_of(tls.p_align.max(1)) as usize);
        // SAFETY: the thread has ended, so nothing refers to its variables.
        unsafe { start.write_bytes(0, tls.p_memsz as usize) };
        // SAFETY: the segment holds the initial values of those that come first.
        unsafe { start.copy_from(at(tls.p_vaddr), tls.p_filesz as usize) };
    }
}

pub(crate) extern "C" fn at_thread_exit(destructor: Destructor, value: *mut c_void) -> c_int {
    DESTRUCTORS.with(|list| list.borrow_mut().push((destructor, value)));
    0
}
export!(weak at_thread_exit: __cxa_thread_atexit_impl);

/// Returns a number that is not zero, and that no other thread has.
pub(crate) extern "C" fn id() -> usize {
    static LAST: AtomicU32 = AtomicU32::new(0);
    while ID.get() == 0 {
        ID.set(LAST.fetch_add(1, Relaxed));
    }
    ID.get() as usize
}
export!(id: pthread_self);
export!(weak id: gettid);

extern "C" fn are_equal(first: usize, second: usize) -> c_int {
    (first == second).into()
}
export!(are_equal: pthread_equal);

pub(crate) extern "C" fn create_key(key: *mut pthread_key_t, destructor: Option<Destructor>) -> c_int {
    let mut keys = KEYS.lock(Host::yield_now);
    if keys.len() == MAX_KEYS {
        return libc::EAGAIN;
    }
    // SAFETY: the caller passes room for the key.
    unsafe { key.write(keys.len() as pthread_key_t) };
    keys.push(destructor);
    0
}
export!(create_key: pthread_key_create);

extern "C" fn delete_key(key: pthread_key_t) -> c_int {
    let deleted = KEYS.lock(Host::yield_now).get_mut(key as usize).map(Option::take);
    deleted.map_or(libc::EINVAL, |_| 0)
}
export!(delete_key: pthread_key_delete);

extern "C" fn get_value(key: pthread_key_t) -> *mut c_void {
    VALUES.with(|values| values.get(key as usize).map_or(ptr::null_mut(), Cell::get))
}
export!(get_value: pthread_getspecific);

pub(crate) extern "C" fn set_value(key: pthread_key_t, value: *mut c_void) -> c_int {
    let set = VALUES.with(|values| values.get(key as usize).map(|place| place.set(value)));
    set.map_or(libc::EINVAL, |()| 0)
}
export!(set_value: pthread_setspecific);
