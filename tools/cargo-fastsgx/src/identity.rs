//! `identity`: what a policy needs to know of a signed image.

use std::path::Path;

use anyhow::Result;
use fastsgx_attest::image_identity;

use crate::output::print;

/// Prints Rust, to paste or to `include!`. A comment gives each hash in hex, as other tools show it.
pub fn command(path: &Path) -> Result<()> {
    let identity = image_identity(path)?;
    let hash = |name: &str, bytes: &[u8]| {
        let escaped: String = bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect();
        print(format_args!("// {}: {}", name.replace('_', ""), hex::encode(bytes)))?;
        print(format_args!("pub const {name}: [u8; 32] = *b\"{escaped}\";"))
    };
    hash("MR_ENCLAVE", &identity.mr_enclave)?;
    hash("MR_SIGNER", &identity.mr_signer)?;
    for (name, number) in [("PRODUCT", identity.product), ("VERSION", identity.version)] {
        print(format_args!("pub const {name}: u16 = {number};"))?;
    }
    Ok(())
}
