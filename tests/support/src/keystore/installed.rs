//! Finding the files of Debian's packages, whether they are installed or only unpacked.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// A file that a test cannot do without.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    Program(&'static str),
    /// A path below a folder of libraries.
    Library(&'static str),
    /// A package in a folder of `PYTHONPATH`.
    Python(&'static str),
    /// Root, with the right to make namespaces. Its path is that of `unshare`.
    Namespaces,
}

pub const OPENSSL: Need = Need::Program("openssl");
pub const PKCS11_TOOL: Need = Need::Program("pkcs11-tool");
pub const TOOLS: &[Need] = &[OPENSSL, PKCS11_TOOL];
pub const SOFTHSM: Need = Need::Library("softhsm/libsofthsm2.so");
pub const ENGINE: Need = Need::Library("engines-3/pkcs11.so");
pub const APACHE: Need = Need::Program("apache2");
pub const NGINX: Need = Need::Program("nginx");
pub const CURL: Need = Need::Program("curl");
pub const SSH_KEYGEN: Need = Need::Program("ssh-keygen");
pub const PROVIDER: Need = Need::Library("ossl-modules/pkcs11.so");
pub const HAPROXY: Need = Need::Program("haproxy");
pub const P11TOOL: Need = Need::Program("p11tool");

impl Need {
    pub fn find(self) -> Option<PathBuf> {
        match self {
            Need::Program(name) => crate::find(name),
            Need::Library(name) => {
                let listed = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
                let folders = env::split_paths(&listed).chain(["/usr/lib/x86_64-linux-gnu".into()]);
                folders.map(|folder| folder.join(name)).find(|path| path.is_file())
            }
            Need::Namespaces => crate::find("unshare").filter(|unshare| {
                let probe = ["--mount", "--net", "--pid", "--fork", "true"];
                Command::new(unshare).args(probe).output().is_ok_and(|it| it.status.success())
            }),
            Need::Python(name) => {
                let listed = env::var_os("PYTHONPATH")?;
                env::split_paths(&listed).map(|folder| folder.join(name)).find(|path| path.is_dir())
            }
        }
    }

    pub fn path(self) -> PathBuf {
        self.find().unwrap_or_else(|| panic!("{self:?} is not installed"))
    }
}

pub fn has_all(needs: &[Need]) -> bool {
    needs.iter().all(|need| need.find().is_some())
}
