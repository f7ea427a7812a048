//! The key that signs an enclave.

use std::fmt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{bail, ensure, Context, Result};

use crate::files;
use crate::process::{self, INSTALL_OPENSSL};

const CURE: &str = "SGX takes only an RSA key of 3072 bits with exponent 3, which \
                    `openssl genrsa -3 -out key.pem 3072` makes";

pub struct Key {
    pub path: PathBuf,
    pub is_production: bool,
}

impl Key {
    /// The key in `folder`, made on first use. The caller holds that folder's lock.
    pub fn development(folder: &Path) -> Result<Self> {
        let path = folder.join("development-key.pem");
        if !path.exists() {
            process::status("Generating", format_args!("a development key, {}", path.display()));
            let mut generate = Command::new("openssl");
            let pem = process::output(generate.args(["genrsa", "-3", "3072"]), INSTALL_OPENSSL)?;
            files::write_secret(&path, &pem)?;
        }
        Ok(Key { path, is_production: false })
    }

    /// The user's key, if SGX can use it.
    pub fn production(path: &Path) -> Result<Self> {
        let path = path::absolute(path)?;
        let pem = files::read(&path).context("--key")?;
        examine(&path, &String::from_utf8_lossy(&pem))
            .with_context(|| format!("cannot sign with {}", path.display()))?;
        Ok(Key { path, is_production: true })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_production {
            write!(f, "{} and debug mode forbidden", self.path.display())
        } else {
            f.write_str("the development key")
        }
    }
}

/// Names what is wrong with a key, where `sgx_sign` would only refuse it.
fn examine(path: &Path, pem: &str) -> Result<()> {
    if !pem.contains("PRIVATE KEY-----") {
        let is_public = pem.contains("PUBLIC KEY-----");
        bail!(
            "it is {}; {CURE}",
            if is_public { "a public key" } else { "not a private key in PEM" }
        );
    }
    ensure!(
        !pem.contains("ENCRYPTED PRIVATE KEY") && !pem.contains(",ENCRYPTED"),
        "it is encrypted; pass a copy that `openssl pkey` has decrypted, or sign offline"
    );
    let mut describe = Command::new("openssl");
    describe.args(["pkey", "-noout", "-text_pub", "-in"]).arg(path);
    let text = process::output(&mut describe, INSTALL_OPENSSL).context("openssl cannot read it")?;
    let text = String::from_utf8_lossy(&text);
    let word_after = |label| text.split_once(label)?.1.split_whitespace().next();
    let (Some(bits), Some(exponent)) = (word_after("Key: ("), word_after("Exponent:")) else {
        bail!("it is not an RSA key; {CURE}");
    };
    ensure!(bits == "3072", "it has {bits} bits; {CURE}");
    ensure!(exponent == "3", "its exponent is {exponent}; {CURE}");
    Ok(())
}
