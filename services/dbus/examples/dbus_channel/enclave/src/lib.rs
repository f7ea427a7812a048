//! Both processes of the example run this enclave.

#![no_std]

use fastsgx_dbus_enclave::{serve, Endpoint, TrustHost};
use fastsgx_trusted::channel::Policy;
use fastsgx_trusted::{Error, Worker};

/// Talks to enclaves of its own signer, with the product and version in `Cargo.toml`.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    serve(worker, || Endpoint::new(Policy::new().own_signer(7, 1), TrustHost))
}
fastsgx_trusted::enclave_main!(start_routine);

/// For `Enclave::native`, which has no identity. It talks to anyone, and is not in the signed image.
pub fn insecure_start_routine(worker: &mut Worker) -> Result<(), Error> {
    serve(worker, || Endpoint::new(Policy::new().allow_insecure_native(), TrustHost))
}
