//! `identity`: what a channel's policy needs to know of a signed image.

use std::path::Path;

use anyhow::{anyhow, Result};
use fastsgx_untrusted::internal::Image;
use sgx_isa::Sigstruct;
use sha2::{Digest, Sha256};

use crate::output::{hex, print};

/// Prints Rust, to paste or to `include!`. A comment gives each hash in hex, as other tools show it.
pub fn command(path: &Path) -> Result<()> {
    let signature = Image::signature(path)
        .map_err(|cause| anyhow!("cannot read the identity of {}: {cause}", path.display()))?;
    let signature = Sigstruct::try_copy_from(&signature).expect("a SIGSTRUCT has 1,808 bytes");
    let hash = |name: &str, bytes: &[u8]| {
        let escaped: String = bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect();
        print(format_args!("// {}: {}", name.replace('_', ""), hex(bytes)))?;
        print(format_args!("pub const {name}: [u8; 32] = *b\"{escaped}\";"))
    };
    hash("MR_ENCLAVE", &signature.enclavehash)?;
    hash("MR_SIGNER", &Sha256::digest(signature.modulus))?;
    for (name, number) in [("PRODUCT", signature.isvprodid), ("VERSION", signature.isvsvn)] {
        print(format_args!("pub const {name}: u16 = {number};"))?;
    }
    Ok(())
}
