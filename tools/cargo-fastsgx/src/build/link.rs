//! Linking an image with the installed SDK.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, Result};
use fastsgx_trusted::internal::STANDALONE_SYMBOL;

use super::Toolkit;
use crate::files;
use crate::process::{self, INSTALL_CC};

/// What the signer, the loader and the SDK's memory meter look up in an image.
const SDK_EXPORTS: &str =
    "enclave_entry; g_global_data; g_global_data_sim; g_peak_heap_used; g_peak_rsrv_mem_committed";
const LINKER_FLAGS: [&str; 4] = [
    "-Wl,-z,relro,-z,now,-z,noexecstack,--build-id=none",
    "-Wl,-Bstatic,-Bsymbolic,--no-undefined,--gc-sections",
    "-Wl,-pie,-eenclave_entry,--defsym,__ImageBase=0",
    "-Wl,--export-dynamic,--version-script=exports.lds",
];

impl Toolkit {
    /// Links an image in the folder `scratch`, and returns its path.
    pub fn link(&self, library: &Path, scratch: &Path) -> Result<PathBuf> {
        let exports =
            format!("enclave.so {{ global: {SDK_EXPORTS}; {STANDALONE_SYMBOL}; local: *; }};\n");
        files::write(&scratch.join("exports.lds"), exports)?;
        let image = scratch.join("enclave.so");
        let mut cc = process::cc();
        // `-Wl` would split a path at its commas, so the script goes by its bare name.
        cc.current_dir(scratch).arg("-nostdlib").arg("-o").arg(&image);
        cc.arg("-Wl,--whole-archive").arg(&self.runtime).arg("-Wl,--no-whole-archive");
        cc.arg("-Wl,--start-group").arg(library).args(&self.libraries).arg("-Wl,--end-group");
        process::output(cc.args(LINKER_FLAGS), INSTALL_CC).map_err(|error| {
            if error.to_string().contains("undefined reference") {
                anyhow!("{error}\nAn enclave has only the SDK's C library; drop the code that needs these names.")
            } else {
                error
            }
        })?;
        Ok(image)
    }
}
