//! The key that signs an enclave.

use std::fmt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{bail, ensure, Context, Result};

use crate::cli::Build;
use crate::files;
use crate::output::status;
use crate::process::{self, INSTALL_OPENSSL};
use crate::workspace::Workspace;

const DEVELOPMENT_KEY: &str = "development-key.pem";
const HINT: &str = "SGX takes only an RSA key of 3072 bits with exponent 3, which \
                    `openssl genrsa -3 -out key.pem 3072` makes";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Development,
    Production,
    /// A production key, of which this machine has only the public part.
    Offline,
}

pub struct Key {
    pub path: PathBuf,
    pub kind: Kind,
}

impl Key {
    /// The workspace's key, made on first use.
    pub fn development(workspace: &Workspace) -> Result<Self> {
        let path = development_path(workspace);
        if !path.exists() {
            status("Generating", format_args!("a development key, {}", path.display()));
            let mut generate = Command::new("openssl");
            let pem = process::output(generate.args(["genrsa", "-3", "3072"]), INSTALL_OPENSSL)?;
            save(&path, &pem)?;
        }
        Ok(Key { path, kind: Kind::Development })
    }

    /// The key of `--key` or `--public-key`, if there is one. It fails if SGX cannot use that.
    pub fn given(options: &Build, workspace: &Workspace) -> Result<Option<Self>> {
        let (path, kind, flag) = match (&options.key, &options.public_key) {
            (Some(path), _) => (path::absolute(path)?, Kind::Production, "--key"),
            (_, Some(path)) => (path::absolute(path)?, Kind::Offline, "--public-key"),
            _ => return Ok(None),
        };
        let failed = || format!("cannot sign with {flag} {}", path.display());
        let examine = if kind == Kind::Offline { examine_public } else { examine_private };
        let description = examine(&path).with_context(failed)?;
        ensure!(
            !examine_private(&development_path(workspace)).is_ok_and(|it| it == description),
            "{}: it is the development key, which signs simulated and debug enclaves; make \
             another for production",
            failed()
        );
        Ok(Some(Key { path, kind }))
    }

    pub fn is_production(&self) -> bool {
        self.kind != Kind::Development
    }
}

/// Returns the development key's path. It is outside the target folder, because sealed data would
/// be lost with the key at `cargo clean`.
fn development_path(workspace: &Workspace) -> PathBuf {
    workspace.root().join(".fastsgx").join(DEVELOPMENT_KEY)
}

/// Adopts a key that an earlier release left in the target folder, if the workspace has none. It
/// copies, since other workspaces may share that folder.
pub fn take_over(workspace: &Workspace) -> Result<()> {
    let (from, to) = (workspace.own_folder().join(DEVELOPMENT_KEY), development_path(workspace));
    if from.exists() && !to.exists() {
        status("Copying", format_args!("the development key to {}", to.display()));
        save(&to, &files::read(&from)?)?;
    }
    Ok(())
}

/// The key's folder keeps itself out of git, whatever the workspace's `.gitignore` says.
fn save(path: &Path, pem: &[u8]) -> Result<()> {
    files::write(&path.with_file_name(".gitignore"), "*\n")?;
    files::create_secret(path, pem)
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_production() {
            write!(f, "{} and debug mode forbidden", self.path.display())
        } else {
            f.write_str("the development key")
        }
    }
}

/// Names what is wrong with a key, where `sgx_sign` would only refuse it. Returns a description of
/// its public part, which is the same in every encoding.
fn examine_private(path: &Path) -> Result<String> {
    let pem = String::from_utf8_lossy(&files::read(path)?).into_owned();
    if !pem.contains("PRIVATE KEY-----") {
        let is_public = pem.contains("PUBLIC KEY-----");
        bail!(
            "it is {}; {HINT}",
            if is_public {
                "a public key, which --public-key takes"
            } else {
                "not a private key in PEM"
            }
        );
    }
    ensure!(
        !pem.contains("ENCRYPTED PRIVATE KEY") && !pem.contains(",ENCRYPTED"),
        "it is encrypted; pass a copy that `openssl pkey` has decrypted, or sign offline with --public-key"
    );
    describe(path, &[])
}

/// Does the same for a public key.
pub fn examine_public(path: &Path) -> Result<String> {
    const EXTRACT: &str = "`openssl pkey -in KEY -pubout` prints the public part of a key";
    let pem = String::from_utf8_lossy(&files::read(path)?).into_owned();
    ensure!(!pem.contains("PRIVATE KEY-----"), "it is a private key; {EXTRACT}");
    ensure!(pem.contains("BEGIN PUBLIC KEY-----"), "it lacks `BEGIN PUBLIC KEY`; {EXTRACT}");
    describe(path, &["-pubin"])
}

fn describe(path: &Path, options: &[&str]) -> Result<String> {
    let mut describe = Command::new("openssl");
    describe.arg("pkey").args(options).args(["-noout", "-text_pub", "-in"]).arg(path);
    let text = process::output(&mut describe, INSTALL_OPENSSL).context("openssl cannot read it")?;
    let text = String::from_utf8_lossy(&text);
    let word_after = |label| text.split_once(label)?.1.split_whitespace().next();
    let (Some(bits), Some(exponent)) = (word_after("Key: ("), word_after("Exponent:")) else {
        bail!("it is not an RSA key; {HINT}");
    };
    ensure!(bits == "3072", "it has {bits} bits; {HINT}");
    ensure!(exponent == "3", "its exponent is {exponent}; {HINT}");
    Ok(text.into_owned())
}
