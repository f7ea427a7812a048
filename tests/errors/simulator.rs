//! A signed enclave that the test creates and calls through the SDK, without the runtime.

use std::cell::Cell;
use std::ffi::{c_char, c_int, CStr, CString};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;

use fastsgx_trusted::internal::{Ocall, Outcome, Words};
use fastsgx_untrusted::internal::{check_runtime, Sdk};
use libloading::os::unix::Library;
use test_support::*;

/// A call in either direction.
#[repr(C)]
struct Frame {
    result: u64,
    arguments: Words,
}

#[repr(C)]
struct OcallTable(usize, extern "C" fn(&mut Frame) -> u32);

static OCALLS: OcallTable = OcallTable(1, ocall);

thread_local! {
    static LAST_OUTCOME: Cell<Option<Outcome>> = const { Cell::new(None) };
}

/// Notes how a worker ended, and leaves the rest to the runtime.
extern "C" fn ocall(frame: &mut Frame) -> u32 {
    extern "C" {
        fn fastsgx_ocall(host: u64, op: u64, a: u64, b: u64, c: u64) -> u64;
    }
    if let Some(Ocall::End(outcome)) = Ocall::decode(frame.arguments) {
        LAST_OUTCOME.set(Some(outcome));
    }
    let [host, op, a, b, c] = frame.arguments;
    // SAFETY: the host's word is zero or the runtime's own.
    frame.result = unsafe { fastsgx_ocall(host, op, a, b, c) };
    0
}

/// What the enclave has said on this thread, since the last call, of how a worker ended.
pub fn take_outcome() -> Option<Outcome> {
    LAST_OUTCOME.take()
}

/// A function of the simulator.
///
/// # Safety
///
/// `F` is its type.
unsafe fn function<F: Copy>(name: &CStr) -> F {
    check_runtime(Mode::Simulation).unwrap();
    let path = Sdk::find().unwrap().root.join("lib64/libsgx_urts_sim.so");
    // SAFETY: nothing new is loaded, and the runtime keeps its simulator for good.
    let library = unsafe { Library::open(Some(path), libc::RTLD_NOW | libc::RTLD_NOLOAD) };
    // SAFETY: the caller vouches for the type.
    *unsafe { library.expect("the runtime's simulator").get(name.to_bytes()) }.unwrap()
}

/// An instance of the running test's image, by its `sgx_enclave_id_t`.
#[derive(Clone, Copy)]
pub struct Simulated(u64);

impl Simulated {
    pub fn create() -> Self {
        type Create = extern "C" fn(*const c_char, c_int, usize, usize, &mut u64, usize) -> u32;
        // SAFETY: this is the signature in `sgx_urts.h`, with numbers for the optional pointers.
        let create = unsafe { function::<Create>(c"sgx_create_enclave") };
        let image = CString::new(Kind::current().image().into_os_string().into_vec()).unwrap();
        let mut id = 0;
        assert_eq!(create(image.as_ptr(), 1, 0, 0, &mut id, 0), 0);
        Simulated(id)
    }

    /// Calls ECALL 0 with any address as its frame, and returns the status.
    pub fn ecall_with_frame_at(self, address: usize) -> u32 {
        type Ecall = extern "C" fn(u64, c_int, &'static OcallTable, usize) -> u32;
        // SAFETY: this is the signature in `sgx_edger8r.h`.
        let ecall = unsafe { function::<Ecall>(c"sgx_ecall") };
        ecall(self.0, 0, &OCALLS, address)
    }

    /// Calls ECALL 0, and returns its result or a status.
    pub fn ecall(self, arguments: Words) -> Result<u64, u32> {
        let mut frame = Frame { result: 0, arguments };
        match self.ecall_with_frame_at(&raw mut frame as usize) {
            0 => Ok(frame.result),
            status => Err(status),
        }
    }

    /// The enclave, for a runtime to adopt.
    pub fn adopted(self) -> Enclave {
        crate::stub::adopt(move |arguments| self.ecall(arguments))
    }

    pub fn destroy(self) {
        // SAFETY: this is the signature in `sgx_urts.h`.
        let destroy = unsafe { function::<extern "C" fn(u64) -> u32>(c"sgx_destroy_enclave") };
        assert_eq!(destroy(self.0), 0);
    }
}

/// The addresses of the process's only enclave. The simulator copies an image into anonymous memory.
pub fn enclave_range() -> Range<usize> {
    let image = fs::read(Kind::current().image()).unwrap();
    let memory = File::open("/proc/self/mem").unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let anonymous = maps.lines().filter(|line| line.split_whitespace().count() == 5);
    let mut bases = Vec::from_iter(
        anonymous.map(|line| usize::from_str_radix(line.split('-').next().unwrap(), 16).unwrap()),
    );
    bases.retain(|&start| {
        // The start of the ELF header, up to the fields that signing clears.
        let mut header = [0; 32];
        memory.read_exact_at(&mut header, start as u64).is_ok() && image.starts_with(&header)
    });
    let [base] = bases[..] else { panic!("enclaves start at {bases:x?}") };
    let enclave_size = image[metadata_offsets(&image)[0] + 40..].first_chunk().unwrap();
    base..base + usize::from_le_bytes(*enclave_size)
}
