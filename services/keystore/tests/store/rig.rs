//! A server in a folder of its own, and a client of it.

pub use std::fs;
use std::io::Write;
pub use std::path::{Path, PathBuf};
use std::process::{Command, Output};
pub use std::thread;
pub use std::time::{Duration, Instant};

pub use fastsgx_keystore::{socket, ClientError, Connection};
pub use fastsgx_keystore_protocol::attribute::*;
pub use fastsgx_keystore_protocol::{
    Answer, Context, Handle, Hash, KeyType, Padding, Refusal, Request, Role, Signing, Source,
};
use p256::ecdsa::signature::hazmat::PrehashVerifier;
use p256::ecdsa::{Signature, VerifyingKey};
use tempfile::TempDir;
pub use test_support::await_true;
use test_support::Process;
pub use test_support::{assert_mentions, Signal};

pub const PIN: &[u8] = b"user's pin 7351";
pub const OFFICER_PIN: &[u8] = b"officer's pin 9024";

pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store").join(name)
}

pub struct Rig {
    server: Option<Process>,
    pub folder: TempDir,
    /// The signed image, which runs in simulation.
    pub image: Option<PathBuf>,
    /// Further options for the server.
    pub options: &'static [&'static str],
}

impl Rig {
    /// Returns a rig that has no server yet.
    pub fn empty() -> Self {
        Rig { folder: tempfile::tempdir().unwrap(), server: None, image: None, options: &[] }
    }

    /// Returns a rig whose token has both PINs set.
    pub fn new() -> Self {
        let mut rig = Rig::empty();
        rig.start();
        rig.initialize();
        rig
    }

    /// Returns a rig with no server yet, whose store is a copy of a fixture.
    pub fn with_store(fixture: &str) -> Self {
        let rig = Rig::empty();
        fs::create_dir(rig.path("store")).unwrap();
        for entry in fs::read_dir(sample(fixture)).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), rig.path("store").join(entry.file_name())).unwrap();
        }
        rig
    }

    pub fn init_token(&self) {
        let owner = socket::read(&self.path("socket"), socket::OWNER).ok();
        let request = Request::InitToken { officer_pin: OFFICER_PIN, label: [b't'; 32], owner };
        self.anonymous().ask(request).unwrap();
    }

    pub fn initialize(&self) {
        self.init_token();
        self.log_in(Role::Officer, OFFICER_PIN).unwrap().ask(Request::InitPin(PIN)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn keyd(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fastsgx-keyd"));
        command.current_dir(self.folder.path()).env("SGX_MODE", "SIM");
        command
            .env("FASTSGX_KEYD_SOCKET", "socket")
            .env("FASTSGX_KEYD_PIN", str::from_utf8(PIN).unwrap())
            .env("FASTSGX_KEYD_SO_PIN", str::from_utf8(OFFICER_PIN).unwrap());
        command
    }

    /// Returns whether the server serves. If not, it has exited.
    pub fn try_start(&mut self) -> bool {
        let mut keyd = self.keyd();
        keyd.args(["--socket", "socket", "--store", "store"]).args(self.options);
        let signed = self.image.as_deref().map(|image| (image, "SIM"));
        !self.server.insert(Process::start_service(&mut keyd, signed, Signal::KILL)).has_exited()
    }

    #[track_caller]
    pub fn start(&mut self) {
        assert!(self.try_start(), "{}", self.log());
    }

    pub fn kill(&mut self) {
        self.server = None;
    }

    pub fn stop(&mut self) {
        let server = self.server.take().unwrap();
        server.signal(Signal::TERM);
        server.succeed();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.start();
    }

    pub fn signal(&self, signal: Signal) {
        self.server.as_ref().unwrap().signal(signal);
    }

    /// Lets the server's files grow to `bytes` at most, which fails a write half way as a full disk does.
    #[allow(unsafe_code)]
    pub fn limit_files(&self, bytes: u64) {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: it reads one limit, for this test's own child.
        let status =
            unsafe { libc::prlimit(self.pid(), libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
        assert_eq!(status, 0);
    }

    /// Returns what `list` prints.
    pub fn list(&self) -> String {
        Process::run(self.keyd().arg("list"))
    }

    /// Returns the store's files with their contents, but for the audit log.
    pub fn snapshot(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let files =
            self.files("").into_iter().filter(|path| !path.to_string_lossy().contains("audit.log"));
        files.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    pub fn pid(&self) -> i32 {
        self.server.as_ref().unwrap().id() as i32
    }

    pub fn log(&self) -> String {
        self.server.as_ref().unwrap().errors()
    }

    /// The audit log, once it has `text`.
    #[track_caller]
    pub fn audit_log_with(&self, text: &str) -> String {
        let read = || fs::read_to_string(self.path("store/audit.log")).unwrap();
        await_true(text, || read().contains(text));
        read()
    }

    /// The store's files whose names begin so.
    pub fn files(&self, prefix: &str) -> Vec<PathBuf> {
        let all = fs::read_dir(self.path("store")).unwrap().map(|entry| entry.unwrap());
        let mut files: Vec<_> = all
            .filter(|entry| entry.file_name().to_str().unwrap().starts_with(prefix))
            .map(|entry| entry.path())
            .collect();
        files.sort();
        files
    }

    pub fn anonymous(&self) -> Client {
        let connection = Connection::open(&self.path("socket")).unwrap();
        Client { connection, context: Context::default() }
    }

    pub fn log_in(&self, role: Role, pin: &[u8]) -> Result<Client, Refusal> {
        let mut client = self.anonymous();
        let Answer::LoginId(login_id) = client.ask(Request::Login(role, pin))? else {
            panic!("it is no login")
        };
        client.context.login_id = Some(login_id);
        Ok(client)
    }

    pub fn user(&self) -> Client {
        self.log_in(Role::User, PIN).unwrap()
    }

    /// Runs `import` on these bytes, with a passphrase file as Notepad saves it.
    pub fn import(&self, label: &str, bytes: &[u8], passphrase: &str) -> Output {
        fs::write(self.path("key"), bytes).unwrap();
        write!(fs::File::create(self.path("passphrase")).unwrap(), "\u{feff}{passphrase}\r\n")
            .unwrap();
        self.keyd()
            .args(["import", "--passphrase-file", "passphrase", "--label", label, "key"])
            .output()
            .unwrap()
    }
}

pub struct Client {
    pub connection: Connection,
    pub context: Context,
}

/// A template with these flags.
pub fn flags(flags: &[(u64, bool)]) -> Attributes {
    let mut template = Attributes::default();
    flags.iter().for_each(|&(kind, value)| template.set_flag(kind, value));
    template
}

/// The template of a token object.
pub fn stored(label: &[u8]) -> Attributes {
    flags(&[(TOKEN, true)]).with(LABEL, label)
}

pub const NEW_P256: Source<'static> = Source::NewOnCurve(KeyType::P256);

/// The request for a new pair on P-256.
pub fn new_pair(label: &[u8]) -> Request<'static> {
    Request::AddKey { source: NEW_P256, private: stored(label), public: Some(stored(label)) }
}

/// The contents of a PEM file among the sample keys.
pub fn der_of(name: &str) -> Vec<u8> {
    pem::parse(fs::read(sample("keys").join(name)).unwrap()).unwrap().into_contents()
}

impl Client {
    pub fn ask(&self, request: Request<'_>) -> Result<Answer, Refusal> {
        self.connection.ask(self.context, &request).map_err(|error| match error {
            ClientError::Refused(refusal) => refusal,
            other => panic!("{other}"),
        })
    }

    #[track_caller]
    pub fn refusal(&self, request: Request<'_>) -> Refusal {
        self.ask(request).err().expect("it was not refused")
    }

    #[track_caller]
    pub fn handles(&self, request: Request<'_>) -> Vec<Handle> {
        let Answer::Handles(handles) = self.ask(request).unwrap() else { panic!("no handles") };
        handles
    }

    #[track_caller]
    pub fn bytes(&self, request: Request<'_>) -> Vec<u8> {
        let Ok(Answer::Bytes(bytes)) = self.ask(request) else { panic!("it gave no bytes") };
        bytes.to_vec()
    }

    /// The private key of a new pair.
    pub fn generate(&self, label: &str) -> Handle {
        self.handles(new_pair(label.as_bytes()))[0]
    }

    pub fn private_keys(&self, label: Option<&str>) -> Vec<Handle> {
        let mut wanted = Attributes::default().with(CLASS, PRIVATE_KEY.to_le_bytes());
        label.into_iter().for_each(|label| wanted.set(LABEL, label));
        self.handles(Request::Find(wanted))
    }

    #[track_caller]
    pub fn attributes(&self, object: Handle) -> Attributes {
        let Answer::Attributes(all) = self.ask(Request::Attributes(object)).unwrap() else {
            panic!("it gave no attributes")
        };
        all
    }

    #[track_caller]
    pub fn attribute(&self, object: Handle, kind: u64) -> Vec<u8> {
        self.attributes(object).get(kind).expect("it has no such attribute").into()
    }

    /// Has ring check a signature of a key on P-384 or Ed25519, for the public key in this sample.
    #[track_caller]
    pub fn assert_signs_for(&self, key: Handle, how: Signing, public: &str) {
        use ring::digest::{digest, SHA384};
        use ring::signature::{UnparsedPublicKey, ECDSA_P384_SHA384_FIXED, ED25519};
        let (info, hash) = (der_of(public), digest(&SHA384, b"message"));
        let (public, data) = match how {
            Signing::EdDsa => (UnparsedPublicKey::new(&ED25519, &info[12..]), &b"message"[..]),
            _ => (UnparsedPublicKey::new(&ECDSA_P384_SHA384_FIXED, &info[23..]), hash.as_ref()),
        };
        public.verify(b"message", &self.bytes(Request::Sign(key, how, data))).unwrap();
    }

    /// Checks that a key on P-256 signs, for its own public point.
    #[track_caller]
    pub fn assert_signs(&self, key: Handle) {
        let public = VerifyingKey::from_sec1_bytes(&self.attribute(key, EC_POINT)[2..]).unwrap();
        let signature = self.bytes(Request::Sign(key, Signing::Ecdsa, &[7; 32]));
        public.verify_prehash(&[7; 32], &Signature::from_slice(&signature).unwrap()).unwrap();
    }
}
