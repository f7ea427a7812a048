//! Black-box tests of TLS servers in native enclaves, their relays and their clients. The tests of
//! `fastsgx-tlsd` and of the example `secrets` run the same code signed.

mod attestation;
mod calls;
mod limits;
mod proxy;
mod support;
