//! The ping-pong example, without `std`.

#![no_std]

fastsgx_trusted::enclave_main!(ping_pong_enclave::start_routine);
