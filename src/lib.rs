//! The root package holds the examples, benchmarks and black-box tests.
