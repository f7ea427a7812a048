//! Finding the installed SDK's parts, and signing with them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{anyhow, ensure, Context, Result};
use fastsgx_untrusted::internal::Sdk;
use fastsgx_untrusted::Mode;

use super::key::Key;
use crate::cli::Lvi;
use crate::settings::Settings;
use crate::{files, process};

const REINSTALL: &str = "install the whole SDK again";

/// The parts of the SDK that one kind of image needs.
pub struct Toolkit {
    pub(super) mode: Mode,
    /// The trusted runtime, which is linked whole.
    pub(super) runtime: PathBuf,
    pub(super) libraries: [PathBuf; 3],
    signer: PathBuf,
}

impl Toolkit {
    pub fn find(mode: Mode, lvi: Option<Lvi>) -> Result<Self> {
        let sdk =
            Sdk::find().map_err(|error| anyhow!("{error} (--native and --lib need no SDK)"))?;
        let mut folder = sdk.root.join("lib64");
        // The simulator has no hardened libraries, and nothing for them to protect.
        if let (Some(lvi), Mode::Hardware) = (lvi, mode) {
            folder.push(format!("cve_2020_0551_{}", lvi.name()));
            ensure!(
                folder.is_dir(),
                "--lvi needs the SDK's hardened libraries in {}; install an SDK that has them",
                folder.display()
            );
        }
        let suffix = if mode == Mode::Simulation { "_sim" } else { "" };
        let library = |name: &str, suffix: &str| folder.join(format!("libsgx_{name}{suffix}.a"));
        let toolkit = Toolkit {
            mode,
            runtime: library("trts", suffix),
            libraries: [library("tstdc", ""), library("tcrypto", ""), library("tservice", suffix)],
            signer: sdk.root.join("bin/x64/sgx_sign"),
        };
        for part in toolkit.libraries.iter().chain([&toolkit.runtime, &toolkit.signer]) {
            ensure!(part.is_file(), "the SDK lacks {}; {REINSTALL}", part.display());
        }
        Ok(toolkit)
    }

    /// Signs a copy beside `image`, and returns its path.
    pub fn sign(&self, image: &Path, settings: &Settings, key: &Key) -> Result<PathBuf> {
        let (config, signed) = (image.with_extension("xml"), image.with_extension("signed"));
        files::write(&config, settings.to_xml(key.is_production()))?;
        self.run_signer("sign", image, &config, &[("-key", &key.path)], &signed).with_context(
            || format!("cannot sign with {} and {}", key.path.display(), config.display()),
        )?;
        Ok(signed)
    }

    /// Runs a command of `sgx_sign`. `inputs` are the command's further options and their files.
    pub fn run_signer(
        &self,
        command: &str,
        image: &Path,
        config: &Path,
        inputs: &[(&str, &Path)],
        out: &Path,
    ) -> Result<()> {
        let mut signer = Command::new(&self.signer);
        signer.arg(command);
        for (option, file) in
            [("-enclave", image), ("-config", config), ("-out", out)].iter().chain(inputs)
        {
            signer.arg(option).arg(file);
        }
        process::output(&mut signer, REINSTALL).map(drop)
    }
}
