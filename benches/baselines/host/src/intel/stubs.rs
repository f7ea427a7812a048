//! The library that holds what `sgx_edger8r` made of `baseline.edl`, and `create.c`.

use std::ffi::{c_char, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_NOW};
use maps_enclave::protocol::Value;

/// An `sgx_enclave_id_t`.
pub type Id = u64;
/// An `sgx_status_t`.
pub type Status = u32;

/// An `sgx_uswitchless_worker_stats_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct WorkerStats {
    pub processed: u64,
    pub missed: u64,
}

pub type WordCall = extern "C" fn(Id, &mut u64, u64) -> Status;
pub type ValueCall = unsafe extern "C" fn(Id, &mut u64, u64, *mut Value) -> Status;

/// The calls of one kind: ordinary or switchless.
pub struct Calls {
    pub ping: WordCall,
    pub get: ValueCall,
    pub put: ValueCall,
    pub find_slot: WordCall,
    pub assign_slot: WordCall,
}

pub struct Stubs {
    pub create:
        unsafe extern "C" fn(*const c_char, u32, u32, &mut Id, &mut *const WorkerStats) -> Status,
    pub destroy: unsafe extern "C" fn(Id) -> Status,
    pub start: unsafe extern "C" fn(Id, &mut u64, *const u8, usize) -> Status,
    pub ordinary: Calls,
    pub switchless: Calls,
}

pub fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).expect("a path has no NUL")
}

impl Stubs {
    /// Loads the library, which is never unloaded.
    pub fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: `build.sh` has just made it, from the SDK that the user installed to be run. The
        // fields have the signatures in `baseline_u.h`, `create.c` and `sgx_urts.h`.
        unsafe {
            let library = &*Box::leak(Box::new(Library::open(Some(path), RTLD_NOW)?));
            let calls = |prefix| {
                Ok(Calls {
                    ping: *library.get(format!("{prefix}ping").as_bytes())?,
                    get: *library.get(format!("{prefix}get").as_bytes())?,
                    put: *library.get(format!("{prefix}put").as_bytes())?,
                    find_slot: *library.get(format!("{prefix}find_slot").as_bytes())?,
                    assign_slot: *library.get(format!("{prefix}assign_slot").as_bytes())?,
                })
            };
            Ok(Self {
                create: *library.get(b"baseline_create")?,
                destroy: *library.get(b"sgx_destroy_enclave")?,
                start: *library.get(b"start")?,
                ordinary: calls("")?,
                switchless: calls("switchless_")?,
            })
        }
    }
}
