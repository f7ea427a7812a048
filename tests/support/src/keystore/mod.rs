//! A private token, in SoftHSM or in the key store, and its clients.

use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use installed::{Need, ENGINE, OPENSSL, P11TOOL, PKCS11_TOOL, PROVIDER, SOFTHSM};
use rustix::process::Signal;
use tempfile::TempDir;

pub use crate::{await_true, in_four_gib, Process};
pub use keys::Key;

pub mod installed;
mod keys;
pub mod web;

pub const PIN: &str = "user-pin-1";
pub const SO_PIN: &str = "officer-pin";
pub const TOKEN_URI: &str = "pkcs11:token=test";

const MODULE: &str = "libfastsgx_pkcs11.so";

/// What holds the keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backend {
    SoftHsm,
    Native,
    /// A signed image, and the `SGX_MODE` to load it in.
    Signed(PathBuf, &'static str),
}

/// A token, and the temporary folder in which its clients run.
pub struct Token {
    server: Option<Process>,
    backend: Backend,
    folder: TempDir,
}

impl Token {
    /// Returns a token that is not initialized.
    pub fn blank(backend: &Backend) -> Self {
        // A web server's workers must reach the socket, which `TMPDIR` may not allow.
        let folder = TempDir::with_prefix_in("fastsgx-keys-", "/tmp").unwrap();
        let mut token = Token { server: None, backend: backend.clone(), folder };
        token.publish("");
        if *backend == Backend::SoftHsm {
            fs::create_dir(token.path("store")).unwrap();
            let store = token.path("store");
            token.write("softhsm.conf", format!("directories.tokendir = {}\n", store.display()));
        } else {
            token.start_server("");
        }
        token
    }

    /// Returns a token with the label `test` and both PINs, into which these keys are written.
    pub fn with(backend: &Backend, keys: &[Key]) -> Self {
        let token = Token::blank(backend);
        token.tool(&format!("--init-token --label test --so-pin {SO_PIN}"));
        token
            .tool(&format!("--login --login-type so --so-pin {SO_PIN} --init-pin --new-pin {PIN}"));
        for key in keys {
            key.make_files(&token);
            key.write_to(&token);
        }
        token
    }

    /// Starts `fastsgx-keyd` on the store as it is.
    pub fn start_server(&mut self, options: &str) {
        let mut keyd = self.keyd(&format!("--socket socket --store store {options}"));
        let signed = match &self.backend {
            Backend::Signed(image, mode) => Some((image.as_path(), *mode)),
            _ => None,
        };
        let server = Process::start_service(in_four_gib(&mut keyd), signed, Signal::TERM);
        assert!(!server.has_exited(), "the key server did not start");
        self.server = Some(server);
    }

    pub fn stop_server(&mut self) {
        self.server.take().expect("there is a key server").stop();
        assert!(!self.path("socket").exists(), "the key server has left its socket");
    }

    pub fn keyd(&self, arguments: &str) -> Command {
        let mut keyd = Command::new(crate::built_program("fastsgx-keyd"));
        keyd.args(arguments.split_whitespace()).current_dir(&self.folder);
        keyd.env("FASTSGX_KEYD_PIN", PIN);
        keyd
    }

    pub fn module(&self) -> PathBuf {
        match self.backend {
            Backend::SoftHsm => SOFTHSM.path(),
            _ => env::current_exe().unwrap().with_file_name(MODULE),
        }
    }

    /// The variable through which the module finds this token.
    pub fn variable(&self) -> (&'static str, PathBuf) {
        match self.backend {
            Backend::SoftHsm => ("SOFTHSM2_CONF", self.path("softhsm.conf")),
            _ => ("FASTSGX_KEYD_SOCKET", self.path("socket")),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
        self.publish(name);
    }

    /// Removes the file, so that it cannot pass for the next command's result.
    pub fn take(&self, name: &str) -> Vec<u8> {
        let bytes = fs::read(self.path(name)).unwrap();
        fs::remove_file(self.path(name)).unwrap();
        bytes
    }

    /// Lets every user read it, whatever the umask is.
    fn publish(&self, name: &str) {
        fs::set_permissions(self.path(name), Permissions::from_mode(0o755)).unwrap();
    }

    /// A client of this token. It inherits nothing that could lead it to another one, or to a proxy.
    pub fn command(&self, program: Need, arguments: &str) -> Command {
        let mut command = Command::new(program.path());
        command.args(arguments.split_whitespace()).current_dir(&self.folder).env_clear();
        command.envs(env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        if let Some(engine) = ENGINE.find() {
            command.env("OPENSSL_ENGINES", engine.parent().unwrap());
        }
        command.envs([self.variable(), ("PKCS11_MODULE_PATH", self.module())]);
        command
    }

    pub fn tool_command(&self, arguments: &str) -> Command {
        let mut tool = self.command(PKCS11_TOOL, arguments);
        in_four_gib(&mut tool).arg("--module").arg(self.module());
        tool
    }

    /// Runs pkcs11-tool, which must succeed.
    #[track_caller]
    pub fn tool(&self, arguments: &str) -> String {
        Process::run(&mut self.tool_command(arguments))
    }

    /// Runs pkcs11-tool after a login as the user.
    #[track_caller]
    pub fn user(&self, arguments: &str) -> String {
        self.tool(&format!("--login --pin {PIN} {arguments}"))
    }

    #[track_caller]
    pub fn openssl(&self, arguments: &str) -> String {
        Process::run(&mut self.command(OPENSSL, arguments))
    }

    /// A program of GnuTLS that knows both PINs, and loads no module but this token's.
    pub fn gnutls_command(&self, program: Need, arguments: &str) -> Command {
        let mut command = self.command(program, "--provider");
        command.arg(self.module()).args(arguments.split_whitespace());
        command.envs([("GNUTLS_PIN", PIN), ("GNUTLS_SO_PIN", SO_PIN)]);
        command
    }

    #[track_caller]
    pub fn p11tool(&self, arguments: &str) -> String {
        Process::run(&mut self.gnutls_command(P11TOOL, &format!("--batch {arguments}")))
    }

    /// A program whose OpenSSL loads pkcs11-provider, which knows the user's PIN.
    pub fn provider_command(&self, program: Need, arguments: &str) -> Command {
        // SoftHSM 2.6 crashes if it is finalized while OpenSSL exits.
        let quirks = match self.backend {
            Backend::SoftHsm => "pkcs11-module-quirks = no-deinit",
            _ => "",
        };
        let text = format!(
            "openssl_conf = start\nconfig_diagnostics = 1
             [start]\nproviders = providers
             [providers]\ndefault = default_provider\npkcs11 = pkcs11_provider
             [default_provider]\nactivate = 1
             [pkcs11_provider]\nactivate = 1\nmodule = {:?}
             pkcs11-module-path = {:?}
             pkcs11-module-token-pin = {PIN}
             pkcs11-module-encode-provider-uri-to-pem = true
             {quirks}\n",
            PROVIDER.path(),
            self.module()
        );
        self.write("provider.conf", text);
        let mut command = self.command(program, arguments);
        command.env("OPENSSL_CONF", self.path("provider.conf"));
        command
    }

    /// Runs OpenSSL with pkcs11-provider.
    #[track_caller]
    pub fn provider(&self, arguments: &str) -> String {
        Process::run(&mut self.provider_command(OPENSSL, arguments))
    }
}

/// Runs a command that must report a failure, without a crash, and checks that it says why.
#[track_caller]
pub fn assert_fails(command: &mut Command, reason: &str) {
    let failed = Process::start(command).fail();
    let said = failed.output() + &failed.errors();
    assert!(said.contains(reason), "{command:?} did not say {reason:?}, but:\n{said}");
}
