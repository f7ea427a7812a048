//! Who is at the other end of a channel, or has made a report.

/// What a report or a channel's handshake has shown an enclave to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Identity {
    /// An SGX enclave, by its report or its quote.
    Sgx(SgxIdentity),
    /// Anyone at all: one side is native, so nothing was verified.
    InsecureNative,
}

/// The fields of a verified SGX report that name an enclave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SgxIdentity {
    /// `MRENCLAVE`, the hash of its code and initial data.
    pub mr_enclave: [u8; 32],
    /// `MRSIGNER`, the hash of the key that signed it.
    pub mr_signer: [u8; 32],
    /// `ISVPRODID`, which the signer chose.
    pub product: u16,
    /// `ISVSVN`, the security version that the signer chose.
    pub version: u16,
    /// Whether it runs in debug mode, in which the host can read and change its memory.
    pub is_debug: bool,
}

/// The last field of [`Identity::to_bytes`].
const NATIVE: u32 = 0;
const PRODUCTION: u32 = 1;
const DEBUG: u32 = 2;

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    core::array::from_fn(|place| bytes[at + place])
}

impl Identity {
    /// The identity as bytes, to store or to show to the host: `MRENCLAVE`, `MRSIGNER`, the product
    /// and the version (16 bits each), and 1 for production or 2 for debug (32 bits), all
    /// little-endian. The stand-in is all zeros. Every release gives these same bytes, so they leave
    /// out any field that is added later. They change with each build of the enclave.
    pub fn to_bytes(&self) -> [u8; 72] {
        let mut bytes = [0; 72];
        if let Identity::Sgx(enclave) = self {
            let mode = if enclave.is_debug { DEBUG } else { PRODUCTION };
            bytes[..32].copy_from_slice(&enclave.mr_enclave);
            bytes[32..64].copy_from_slice(&enclave.mr_signer);
            bytes[64..66].copy_from_slice(&enclave.product.to_le_bytes());
            bytes[66..68].copy_from_slice(&enclave.version.to_le_bytes());
            bytes[68..].copy_from_slice(&mode.to_le_bytes());
        }
        bytes
    }

    /// Undoes [`to_bytes`](Self::to_bytes). It verifies nothing.
    pub fn from_bytes(bytes: &[u8; 72]) -> Option<Self> {
        match u32::from_le_bytes(field(bytes, 68)) {
            NATIVE if *bytes == [0; 72] => Some(Identity::InsecureNative),
            mode @ (PRODUCTION | DEBUG) => Some(Identity::Sgx(SgxIdentity {
                mr_enclave: field(bytes, 0),
                mr_signer: field(bytes, 32),
                product: u16::from_le_bytes(field(bytes, 64)),
                version: u16::from_le_bytes(field(bytes, 66)),
                is_debug: mode == DEBUG,
            })),
            _ => None,
        }
    }
}

impl SgxIdentity {
    /// Reads an `sgx_report_t`. It verifies nothing.
    #[doc(hidden)]
    pub fn of_report(report: &crate::platform::Report) -> Self {
        const DEBUG_FLAG: u8 = 2;
        SgxIdentity {
            mr_enclave: field(report, 64),
            mr_signer: field(report, 128),
            product: u16::from_le_bytes(field(report, 256)),
            version: u16::from_le_bytes(field(report, 258)),
            is_debug: report[48] & DEBUG_FLAG != 0,
        }
    }
}
