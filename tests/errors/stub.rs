//! Takes the place of the stub that `sgx_edger8r` generates, so that a test can adopt a closure.

use std::sync::{Arc, Mutex};

use fastsgx_trusted::internal::Words;

use crate::support::*;

/// Gives the ECALL's result, or a status.
type Ecall = dyn Fn(Words) -> Result<u64, u32> + Send + Sync;

/// An enclave's id is its index here.
static ENCLAVES: Mutex<Vec<Arc<Ecall>>> = Mutex::new(Vec::new());

pub fn adopt(ecall: impl Fn(Words) -> Result<u64, u32> + Send + Sync + 'static) -> Enclave {
    let mut enclaves = ENCLAVES.lock().unwrap();
    enclaves.push(Arc::new(ecall));
    Enclave::adopt(enclaves.len() as u64 - 1)
}

#[no_mangle]
extern "C" fn fastsgx_ecall(id: u64, out: &mut u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> u32 {
    let ecall = Arc::clone(&ENCLAVES.lock().unwrap()[id as usize]);
    ecall([a, b, c, d, e]).map(|result| *out = result).err().unwrap_or(0)
}
