//! `switchless`: the two libraries that take the place of Intel's on an application's link lines.

mod header;
pub mod pack;

use std::path::{self, Path};

use anyhow::{Context, Result};

use crate::build::{compile, lock, publish, Entry};
use crate::cli::Switchless;
use crate::output::print;
use crate::workspace::Workspace;
use crate::{check, checkout};

/// One of the two libraries.
struct Half {
    folder: &'static str,
    package: &'static str,
    /// All that it exports. Intel's library has each of these names.
    exports: &'static [&'static str],
}

const TRUSTED: Half = Half {
    folder: "switchless/trusted",
    package: "fastsgx-tswitchless",
    exports: &["sgx_ocall_switchless", "sl_init_switchless", "sl_run_switchless_tworker"],
};

const UNTRUSTED: Half = Half {
    folder: "switchless/untrusted",
    package: "fastsgx-uswitchless",
    exports: &[
        "sl_destroy_uswitchless",
        "sl_init_uswitchless",
        "sl_uswitchless_check_switchless_ocall_fallback",
        "sl_uswitchless_do_switchless_ecall",
        "sl_uswitchless_on_first_ecall",
    ],
};

pub fn command(options: &Switchless) -> Result<()> {
    let bits = options.config_bits.map_or_else(header::config_bits, Ok)?;
    let out = path::absolute(&options.out)?;
    let folders = [TRUSTED.folder, UNTRUSTED.folder];
    let checkout = checkout::find(options.path.as_deref(), &folders, "--path CHECKOUT")?;
    let workspace = Workspace::of_checkout(Path::new(&checkout), options.locked)?;
    let _lock = lock(&workspace.own_folder())?;

    let build = |half: &Half, entry, lvi| {
        let package = (workspace.members().iter().find(|member| *member.name == half.package))
            .with_context(|| format!("{checkout} lacks {}; pass another --path", half.package))?;
        let library = compile(&workspace, package, entry, lvi)?.library;
        let scratch = workspace.own_folder().join("switchless");
        pack::archive(&library, &half.package.replace('-', "_"), half.exports, &scratch)
    };
    let trusted = build(&TRUSTED, Entry::TrustedSwitchless, options.lvi)?;
    check::require_clean(&trusted)?;
    let untrusted = build(&UNTRUSTED, Entry::UntrustedSwitchless(bits), None)?;
    for archive in [trusted, untrusted] {
        let name = archive.file_name().expect("an archive is a file");
        print(publish(&archive, out.join(name))?.display())?;
    }
    Ok(())
}
