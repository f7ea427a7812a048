//! The C interface of the SDK's untrusted runtime, in both directions.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void, CStr, CString};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::{fs, ptr};

use fastsgx_trusted::internal::Words;

use super::exit::SimulatorGuard;
use super::sdk::{find_device, Mode, Sdk, SIMULATOR};
use super::status::SUCCESS;
use super::{ocall, shim};
use crate::platform::HostPlatform;
use crate::sys;

/// A call as both sides' stubs lay it out.
#[repr(C)]
struct Frame {
    result: u64,
    arguments: Words,
}

#[repr(C)]
struct OcallTable {
    count: usize,
    ocall: extern "C" fn(&mut Frame) -> u32,
}

/// The SDK's runtime keeps an enclave's first table forever, so the table is static.
static OCALLS: OcallTable = OcallTable { count: 1, ocall: standalone_ocall };

extern "C" fn standalone_ocall(frame: &mut Frame) -> u32 {
    let [host, op, a, b, c] = frame.arguments;
    // SAFETY: the enclave hands back the word of its ECALL.
    frame.result = unsafe { fastsgx_ocall(host, op, a, b, c) };
    SUCCESS
}

/// The OCALL of `fastsgx.edl`.
///
/// # Safety
///
/// `host` is zero, or the address of a platform that outlives the enclave.
#[no_mangle]
unsafe extern "C" fn fastsgx_ocall(host: u64, op: u64, a: u64, b: u64, c: u64) -> u64 {
    // SAFETY: the caller vouches for it.
    ocall::serve(unsafe { (host as *const HostPlatform).as_ref() }, [host, op, a, b, c])
}

/// The host's side of the ECALL of `fastsgx.edl`, as `sgx_edger8r` generates it.
pub(crate) type Stub = unsafe extern "C" fn(u64, *mut u64, u64, u64, u64, u64, u64) -> u32;

/// Returns the stub that the application has generated. This is inline so that only a program that
/// adopts an enclave needs to link one.
#[inline]
pub(crate) fn generated_stub() -> Stub {
    extern "C" {
        fn fastsgx_ecall(id: u64, result: *mut u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> u32;
    }
    fastsgx_ecall
}

/// Makes the ECALL through a stub, and returns its result or the SDK's status.
pub(super) fn call_stub(stub: Stub, id: u64, [a, b, c, d, e]: Words) -> Result<u64, u32> {
    let mut result = 0;
    // SAFETY: the stub checks the id, and writes only `result`.
    match unsafe { stub(id, &mut result, a, b, c, d, e) } {
        SUCCESS => Ok(result),
        status => Err(status),
    }
}

type Create = unsafe extern "C" fn(
    *const c_char,
    c_int,
    *mut c_void,
    *mut c_int,
    *mut u64,
    *mut c_void,
) -> u32;
type Ecall = unsafe extern "C" fn(u64, c_int, *const OcallTable, *mut Frame) -> u32;
type Destroy = unsafe extern "C" fn(u64) -> u32;

/// One loaded runtime. It is never unloaded, since it installs signal handlers.
#[derive(Debug)]
pub(super) struct Urts {
    mode: Mode,
    create: Create,
    ecall: Ecall,
    destroy: Destroy,
}

fn open(name: impl AsRef<Path>) -> Result<*mut c_void, String> {
    let name = name.as_ref().as_os_str().as_bytes();
    let name = CString::new(name).map_err(|error| error.to_string())?;
    // SAFETY: the library is the SDK's, which the user has installed to be run.
    let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
    if !library.is_null() {
        return Ok(library);
    }
    // SAFETY: it takes no arguments.
    let error = unsafe { libc::dlerror() };
    // SAFETY: after a failure, that is a C string.
    Err(unsafe { CStr::from_ptr(error) }.to_string_lossy().into_owned())
}

fn open_simulator() -> Result<*mut c_void, String> {
    let folder = Sdk::find()?.root.join("lib64");
    let failed =
        |error: &dyn std::fmt::Display| format!("cannot load the simulator in {folder:?}: {error}");
    let mut file = sys::memory_file("fastsgx-loader").map_err(|error| failed(&error))?;
    file.write_all(&shim::library_needing(&folder, SIMULATOR)).map_err(|error| failed(&error))?;
    // A debugger opens this path too, so it must not say `self`. The link holds this process's id
    // as `/proc` counts it, which in another PID namespace is not what `getpid` returns.
    let process = fs::canonicalize("/proc/self").map_err(|error| failed(&error))?;
    let loader = open(process.join(format!("fd/{}", file.as_raw_fd())));
    let loader = loader.map_err(|error| failed(&error))?;
    // The simulator is loaded now, and this handle keeps it so.
    let simulator = open(folder.join(SIMULATOR));
    // The path means nothing once the file is closed or the process has forked, so it must not stay
    // in the list of libraries.
    // SAFETY: that library has no code and no data.
    unsafe { libc::dlclose(loader) };
    simulator.map_err(|error| failed(&error))
}

fn open_hardware() -> Result<*mut c_void, String> {
    find_device()?;
    let older =
        |error| open("libsgx_urts.so.1").or_else(|_| open("libsgx_urts.so")).map_err(|_| error);
    open("libsgx_urts.so.2")
        .or_else(older)
        .map_err(|error| format!("{error}; install Intel's package libsgx-urts"))
}

/// Checks that this machine can run images of `mode`. The error says what is missing.
pub fn check_runtime(mode: Mode) -> Result<(), String> {
    Urts::get(mode).map(drop)
}

impl Urts {
    /// Loads the runtime of a mode, unless that was done before.
    pub(super) fn get(mode: Mode) -> Result<&'static Self, String> {
        static LOADED: [OnceLock<Urts>; 2] = [OnceLock::new(), OnceLock::new()];
        if let Some(urts) = LOADED[mode as usize].get() {
            return Ok(urts);
        }
        let library = if mode == Mode::Hardware { open_hardware() } else { open_simulator() }?;
        let symbol = |name: &str| {
            let text = CString::new(name).map_err(|error| error.to_string())?;
            // SAFETY: the library is open, and the name is a C string.
            let address = unsafe { libc::dlsym(library, text.as_ptr()) };
            (!address.is_null())
                .then_some(address)
                .ok_or(format!("the SGX runtime lacks {name}; install it again"))
        };
        let urts = Urts {
            mode,
            // SAFETY: this is the signature in the SDK's `sgx_urts.h`.
            create: unsafe {
                std::mem::transmute::<*mut c_void, Create>(symbol("sgx_create_enclave")?)
            },
            // SAFETY: this is the signature in the SDK's `sgx_edger8r.h`.
            ecall: unsafe { std::mem::transmute::<*mut c_void, Ecall>(symbol("sgx_ecall")?) },
            // SAFETY: this is the signature in the SDK's `sgx_urts.h`.
            destroy: unsafe {
                std::mem::transmute::<*mut c_void, Destroy>(symbol("sgx_destroy_enclave")?)
            },
        };
        Ok(LOADED[mode as usize].get_or_init(|| urts))
    }

    /// Creates an enclave, and returns its id or the SDK's status.
    pub(super) fn create(&self, image: &Path, debug: bool) -> Result<u64, u32> {
        let image = CString::new(image.as_os_str().as_bytes())
            .expect("a path that could be read has no NUL");
        let (mut id, none) = (0, ptr::null_mut());
        // SAFETY: the path is a C string, and the token and the attributes are optional.
        match unsafe {
            (self.create)(image.as_ptr(), debug.into(), none, none.cast(), &mut id, none)
        } {
            SUCCESS => Ok(id),
            status => Err(status),
        }
    }

    /// Calls ECALL 0 of a standalone image.
    pub(super) fn ecall(&self, id: u64, arguments: Words) -> Result<u64, u32> {
        let _inside = (self.mode == Mode::Simulation).then(SimulatorGuard::enter);
        #[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
        let _faults = (self.mode == Mode::Simulation).then(super::faults::FaultGuard::enter);
        let mut frame = Frame { result: 0, arguments };
        // SAFETY: the image was checked to be standalone, so it expects this table and this frame.
        match unsafe { (self.ecall)(id, 0, &OCALLS, &mut frame) } {
            SUCCESS => Ok(frame.result),
            status => Err(status),
        }
    }

    /// Destroys an enclave. While a thread is inside, this blocks, and so do all other ECALLs.
    pub(super) fn destroy(&self, id: u64) {
        // SAFETY: the runtime checks the id.
        unsafe { (self.destroy)(id) };
    }
}
