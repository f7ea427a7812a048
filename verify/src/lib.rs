//! The models are this package's tests. Each compiles the source files of `fastsgx-common` as they
//! are, and replaces only the modules `raw` (the memory), `tuning` and, for loom, `sync`.
//!
//! | Test | Memory |
//! | --- | --- |
//! | `loom` | loom's atomics, to explore interleavings and weak orderings |
//! | `steps` | plain words, where a thread can be frozen or killed at any access and any read can lie |
