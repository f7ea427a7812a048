//! `c-api`: the header, the libraries and the make rules for a host and enclaves that are written in C.

use std::path::{self, Path};

use anyhow::{Context, Result};
use fastsgx_trusted::internal::STANDALONE_SYMBOL;

use crate::build::{compile, lock, publish, Entry};
use crate::cli::CApi;
use crate::output::print;
use crate::settings::Settings;
use crate::switchless::pack;
use crate::workspace::Workspace;
use crate::{check, checkout, files};

const COPIED: [&str; 3] = ["fastsgx.h", "fastsgx.mk", "enclave.lds"];
/// What both libraries export, and what each adds.
const MESSAGES: [&str; 5] = [
    "fastsgx_send",
    "fastsgx_recv",
    "fastsgx_send_bytes",
    "fastsgx_recv_message",
    "fastsgx_strerror",
];
const ENCLAVE: &[&str] = &["g_ecall_table", "g_dyn_entry_table", STANDALONE_SYMBOL];
const HOST: &[&str] = &[
    "fastsgx_initialize_array",
    "fastsgx_new_worker",
    "fastsgx_register_thread",
    "fastsgx_shutdown",
    "fastsgx_last_error",
];

pub fn command(options: &CApi) -> Result<()> {
    let out = path::absolute(&options.out)?;
    let folders = ["c-api/trusted", "c-api/untrusted"];
    let checkout = checkout::find(options.path.as_deref(), &folders, "--path CHECKOUT")?;
    let workspace = Workspace::of_checkout(Path::new(&checkout), options.locked)?;
    let _lock = lock(&workspace.own_folder())?;

    let build = |package: &str, entry, lvi, name, exports| {
        let package = (workspace.members().iter().find(|member| *member.name == package))
            .with_context(|| format!("{checkout} lacks {package}; pass another --path"))?;
        let library = compile(&workspace, package, entry, lvi)?.library;
        let scratch = workspace.own_folder().join("c-api");
        pack::archive(&library, name, &[&MESSAGES[..], exports].concat(), &scratch)
    };
    let enclave =
        build("fastsgx-c-trusted", Entry::Standalone, options.lvi, "fastsgx_enclave", ENCLAVE)?;
    check::require_clean(&enclave)?;
    let host = build("fastsgx-c-untrusted", Entry::CHost, None, "fastsgx_host", HOST)?;
    let config = host.with_file_name("enclave.xml");
    files::write(&config, Settings::default().to_xml(false))?;

    let copied = COPIED.map(|name| Path::new(&checkout).join("c-api").join(name));
    for file in [host, enclave, config].into_iter().chain(copied) {
        let name = file.file_name().expect("it is a file");
        print(publish(&file, out.join(name))?.display())?;
    }
    Ok(())
}
