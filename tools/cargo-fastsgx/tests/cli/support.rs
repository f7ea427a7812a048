//! The tool as a command, and projects for it to work on.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
pub use test_support::assert_mentions;

/// The tool, in `folder`, with none of the caller's choices of mode and flags.
pub fn tool(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-fastsgx"));
    command.current_dir(folder).arg("fastsgx").args(arguments);
    for name in ["SGX_MODE", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_TARGET_DIR"] {
        command.env_remove(name);
    }
    command
}

pub trait Outcome {
    /// Returns standard output.
    fn succeeds(&mut self) -> String;
    /// Returns standard error, which holds each of `words`.
    fn fails_with(&mut self, words: &[&str]) -> String;
    /// Hides any SDK that this machine has.
    fn without_sdk(&mut self) -> &mut Self;
}

impl Outcome for Command {
    #[track_caller]
    fn succeeds(&mut self) -> String {
        test_support::succeed(self)
    }

    #[track_caller]
    fn fails_with(&mut self, words: &[&str]) -> String {
        let output = self.output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{}: {said}", output.status);
        assert_mentions(&said, words);
        said
    }

    fn without_sdk(&mut self) -> &mut Self {
        self.env("SGX_SDK", env!("CARGO_MANIFEST_DIR"))
    }
}

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

pub fn openssl(folder: &Path, arguments: &str) {
    Command::new("openssl").current_dir(folder).args(arguments.split(' ')).succeeds();
}

pub const ANSWER: &str = "The enclave answered 41 with 42.\n";

/// What `new` makes, in a folder whose path needs quoting.
pub struct Project {
    pub root: PathBuf,
    /// All projects share one, so that the runtime is compiled once. Their names keep them apart.
    pub target: PathBuf,
    _parent: TempDir,
}

impl Project {
    /// A project without `std`, which links faster.
    pub fn new(name: &str) -> Self {
        Project::from(&["new", "--no-std", name], name)
    }

    pub fn with_std(name: &str) -> Self {
        Project::from(&["new", name], name)
    }

    fn from(arguments: &[&str], name: &str) -> Self {
        let parent = TempDir::with_prefix(r#"it's a "test", "#).unwrap();
        tool(parent.path(), arguments).succeeds();
        let root = parent.path().join(name);
        // The checkout's versions are downloaded already.
        fs::copy(checkout().join("Cargo.lock"), root.join("Cargo.lock")).unwrap();
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("the tool's projects, shared");
        Project { root, target, _parent: parent }
    }

    pub fn tool(&self, arguments: &[&str]) -> Command {
        let mut command = tool(&self.root, arguments);
        command.env("CARGO_TARGET_DIR", &self.target).env("CARGO_NET_OFFLINE", "true");
        command
    }

    /// Builds, and returns the first path that is printed.
    #[track_caller]
    pub fn build(&self, arguments: &[&str]) -> PathBuf {
        self.tool(&["build"]).args(arguments).succeeds().lines().next().unwrap().into()
    }

    pub fn check(&self, file: impl AsRef<OsStr>) -> Command {
        let mut command = self.tool(&["check"]);
        command.arg(file);
        command
    }

    /// An image's MRENCLAVE, in hex.
    #[track_caller]
    pub fn measurement(&self, image: &Path) -> String {
        let identity = self.tool(&["identity"]).arg(image).succeeds();
        identity.split_once("// MRENCLAVE: ").unwrap().1[..64].into()
    }

    pub fn write(&self, file: &str, text: &str) {
        let path = self.root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.root.join(file)).unwrap();
        assert_mentions(&text, &[old]);
        self.write(file, &text.replace(old, new));
    }

    /// Makes `code` the first thing that the start routine runs.
    pub fn plant(&self, code: &str) {
        self.edit(ENCLAVE, "    loop {", &format!("{code}\n    loop {{"));
    }

    /// Replaces the metadata table's keys.
    pub fn set_metadata(&self, keys: &str) {
        const TABLE: &str = "[package.metadata.fastsgx]";
        let text = fs::read_to_string(self.root.join(MANIFEST)).unwrap();
        self.write(MANIFEST, &format!("{}{TABLE}\n{keys}\n", text.split_once(TABLE).unwrap().0));
    }
}

pub const ENCLAVE: &str = "enclave/src/lib.rs";
pub const MANIFEST: &str = "enclave/Cargo.toml";
pub const HOST: &str = "host/src/main.rs";
pub const DEVELOPMENT_KEY: &str = ".fastsgx/development-key.pem";
