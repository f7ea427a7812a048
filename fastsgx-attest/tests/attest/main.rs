//! Black-box tests of quotes, their verifier and the host's libraries.

mod certificates;
mod development;
mod intel;
mod real;
