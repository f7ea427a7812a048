//! The root package holds the examples, benchmarks and black-box tests.

/// Compiles and runs the manual's code.
#[cfg(doctest)]
#[doc = include_str!("../docs/calls.md")]
struct Calls;

#[cfg(doctest)]
#[doc = include_str!("../docs/values.md")]
struct Values;

#[cfg(doctest)]
#[doc = include_str!("../docs/channels.md")]
struct Channels;

#[cfg(doctest)]
#[doc = include_str!("../docs/clients.md")]
struct Clients;

#[cfg(doctest)]
#[doc = include_str!("../docs/attestation.md")]
struct Attestation;

#[cfg(doctest)]
#[doc = include_str!("../docs/tls.md")]
struct Tls;
