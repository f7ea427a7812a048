//! Linking an image with the installed SDK, and preparing a library for the link of a C enclave.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::Package;
use fastsgx_trusted::internal::STANDALONE_SYMBOL;
use fastsgx_untrusted::Mode;

use super::compile::Compiled;
use super::{unknown, Toolkit};
use crate::check::{self, cpuid, Roots};
use crate::files;
use crate::process::{self, INSTALL_CC};
use crate::workspace::uses_std;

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
    pub fn link(&self, package: &Package, compiled: Compiled, scratch: &Path) -> Result<PathBuf> {
        let mut bytes = files::read(&compiled.library)?;
        let has_handler = cpuid::keep_handler_if_needed(&mut bytes, Roots::Image)?;
        let library = scratch.join("enclave.a");
        files::write(&library, &bytes)?;
        let exports =
            format!("enclave.so {{ global: {SDK_EXPORTS}; {STANDALONE_SYMBOL}; local: *; }};\n");
        files::write(&scratch.join("exports.lds"), exports)?;
        let image = scratch.join("enclave.so");
        let mut cc = process::cc();
        // `-Wl` would split a path at its commas, so the script goes by its bare name.
        cc.current_dir(scratch).arg("-nostdlib").arg("-o").arg(&image);
        cc.arg("-Wl,--whole-archive").arg(&self.runtime).arg("-Wl,--no-whole-archive");
        cc.arg("-Wl,--start-group").arg(library).args(&self.libraries).arg("-Wl,--end-group");
        cc.args(
            uses_std(package).then_some("-Wl,--wrap=memset,--wrap=memcpy,--require-defined=memcpy"),
        );
        if let Err(error) = process::output(cc.args(LINKER_FLAGS), INSTALL_CC) {
            unknown::require_none_in_image(package, compiled, &bytes, &error.to_string())?;
            return Err(error);
        }
        if has_handler && self.mode == Mode::Simulation {
            let mut bytes = files::read(&image)?;
            cpuid::make_it_fault_in_simulation(&mut bytes)?;
            files::write(&image, bytes)?;
        }
        Ok(image)
    }
}

/// Checks a library as far as that can be done without an SDK, and returns the bytes to publish.
pub fn library(package: &Package, compiled: Compiled) -> Result<Vec<u8>> {
    check::require_clean(&compiled.library)?;
    let mut bytes = files::read(&compiled.library)?;
    cpuid::keep_handler_if_needed(&mut bytes, Roots::Exports)?;
    unknown::require_none_in_library(package, compiled, &bytes)?;
    Ok(bytes)
}
