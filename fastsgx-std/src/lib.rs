//! Rust's standard library inside an enclave.
//!
//! An enclave that uses `std` depends on this crate, and names its start routine with this crate's
//! [`enclave_main!`]. The crate supplies the functions of the C library that `std` and other crates
//! call. `docs/std.md` says what each part of `std` does in an enclave.
//!
//! ```
//! use std::collections::HashMap;
//!
//! use fastsgx_trusted::{Eid, Error, Mid, Worker};
//!
//! pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
//!     let mut counts = HashMap::new();
//!     loop {
//!         let count = counts.entry(worker.recv(None, None)?.value).or_insert(0);
//!         *count += 1;
//!         worker.send(Eid::HOST, Mid(0), *count)?;
//!     }
//! }
//! fastsgx_std::enclave_main!(start_routine);
//! ```
//!
//! `cargo fastsgx build` sets `cfg(fastsgx_libc)`. Without it this crate holds only the macro, so a host
//! can link the same enclave crate and run it natively.

#![allow(unsafe_code)]

/// Declares modules that only an enclave, the lints and the tests compile.
macro_rules! in_enclave {
    ($($item:item)*) => { $(#[cfg(any(fastsgx_libc, clippy, test))] $item)* };
}

// Lowest first.
in_enclave! {
    #[macro_use]
    mod symbols;
    mod host;
    mod clock;
    mod thread;
    mod futex;
    mod locks;
    mod memory;
    mod streams;
    mod system;
    mod unsupported;
    mod start;
}
#[cfg(test)]
mod tests;

/// What the macro builds on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use fastsgx_trusted::enclave_main;
    pub use fastsgx_trusted::internal::{edl::Edl, standalone::Standalone, Edge, Main, Words};

    in_enclave! { pub use crate::thread::run; }
}

/// Names the start routine of an enclave that uses `std`. It is a `fn(&mut Worker) -> Result<(), Error>`.
///
/// Under plain `cargo` it adds nothing, so a host can pass the same function to `Enclave::native`. Under
/// `cargo fastsgx build`, with or without `--lib`, it adds the entry point.
#[macro_export]
macro_rules! enclave_main {
    ($start_routine:path) => {
        #[allow(unexpected_cfgs)]
        const _: () = {
            use $crate::internal as fastsgx;

            const MAIN: fastsgx::Main = $start_routine;
            let _ = MAIN;

            #[cfg(any(fastsgx_enclave = "edl", fastsgx_enclave = "standalone"))]
            const WITH_STD: fastsgx::Main = |worker| fastsgx::run(worker, MAIN);

            #[cfg(fastsgx_enclave = "edl")]
    fastsgx::enclave_main!(@edl |worker| ::core::option::Option::Some(WITH_STD(worker)));
            #[cfg(fastsgx_enclave = "edl")]
    $crate::enclave_main!(@edge fastsgx::Edl);

            #[cfg(fastsgx_enclave = "standalone")]
    fastsgx::enclave_main!(@standalone WITH_STD);
            #[cfg(fastsgx_enclave = "standalone")]
    $crate::enclave_main!(@edge fastsgx::Standalone);
        };
    };

    (@edge $edge:ty) => {
        #[no_mangle]
        fn fastsgx_std_ocall(words: $crate::internal::Words) -> u64 {
            <$edge as $crate::internal::Edge>::ocall(words)
        }
    };
}
