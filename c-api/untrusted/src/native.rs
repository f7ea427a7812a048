//! Loading a plain shared library as a native enclave.

use std::error::Error as StdError;
use std::ffi::c_int;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process;

use fastsgx_c_common::{start_routine_result, Code};
use fastsgx_untrusted::Enclave;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use rustix::fs::{memfd_create, MemfdFlags};

use crate::error::Error;
use crate::thread;

type StartRoutine = unsafe extern "C" fn() -> c_int;

pub fn load(path: &Path) -> Result<Enclave, Error> {
    let start_routine = open(path).map_err(|cause| Error {
        code: Code::Load,
        text: format!("cannot load the native enclave {path:?}: {cause}"),
    })?;
    let _ = writeln!(io::stderr(), "warning: {path:?} runs natively, and nothing protects it");
    Ok(Enclave::native(move |worker| {
        // SAFETY: this is its signature in the header.
        start_routine_result(thread::run_in_enclave(worker, || unsafe { start_routine() }))
    }))
}

/// Loads a copy, so that two enclaves from one file each have their own variables, as signed ones do.
fn open(path: &Path) -> Result<StartRoutine, Box<dyn StdError>> {
    if !fs::metadata(path)?.is_file() {
        return Err("it is not a file".into());
    }
    let mut copy = File::from(memfd_create("fastsgx-enclave", MemfdFlags::CLOEXEC)?);
    io::copy(&mut File::open(path)?, &mut copy)?;
    // A debugger opens this name too, so it cannot be /proc/self.
    let name = format!("/proc/{}/fd/{}", process::id(), copy.as_raw_fd());
    let explain = |error: libloading::Error| {
        let cause = error.to_string().replace(&format!("{name}: "), "");
        match cause.split_once("undefined symbol: fastsgx_") {
            Some((_, "start_routine")) => "it exports no fastsgx_start_routine".into(),
            Some(_) => format!("{cause}; link the host with -rdynamic"),
            None if cause.contains("executable") => {
                format!("{cause}; for an SGX image, compile the host without FASTSGX_NATIVE")
            }
            None => cause,
        }
    };
    // SAFETY: the program has named this library as its own enclave.
    let library = unsafe { Library::open(Some(&name), RTLD_NOW | RTLD_LOCAL) }.map_err(explain)?;
    // The loader knows a library by its name, so the descriptor stays for good, as the library does.
    let (library, _) = &*ManuallyDrop::new((library, copy));
    // SAFETY: this is its signature in the header.
    Ok(*unsafe { library.get(b"fastsgx_start_routine") }.map_err(explain)?)
}
