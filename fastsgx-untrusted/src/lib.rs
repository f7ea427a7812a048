//! The host side of FastSGX, a message-passing runtime for Intel SGX.
