//! The SDK's status codes.

use core::fmt;

/// An `sgx_status_t`. Each constant is the SDK's of the same name.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

#[allow(missing_docs)]
impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const UNEXPECTED: Self = Self(1);
    pub const INVALID_PARAMETER: Self = Self(2);
    pub const ENCLAVE_LOST: Self = Self(4);
    pub const INVALID_FUNCTION: Self = Self(0x1001);
    pub const OUT_OF_TCS: Self = Self(0x1003);
    pub const ENCLAVE_CRASHED: Self = Self(0x1006);
    pub const ECALL_NOT_ALLOWED: Self = Self(0x1007);
    pub const OCALL_NOT_ALLOWED: Self = Self(0x1008);
    pub const STACK_OVERRUN: Self = Self(0x1009);
    pub const INVALID_ENCLAVE_ID: Self = Self(0x2002);
    pub const INVALID_VERSION: Self = Self(0x200d);
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SGX status {:#x}", self.0)
    }
}
