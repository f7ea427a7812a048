//! The enclave side of FastSGX, a message-passing runtime for Intel SGX.
