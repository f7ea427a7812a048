//! The Debian package of the debug programs, unpacked outside the checkout.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use test_support::tls::Folder;
use test_support::{assert_mentions, await_true, built, built_program, succeed, Process};

use crate::rig::{activate_on_tcp, activate_on_unix, Kind, ACTIVATE};
use crate::Test;

/// What building and unpacking the package needs.
pub const TOOLS: &[&str] = &["dpkg-deb", "dpkg-shlibdeps", "strip"];

pub const TESTS: &[Test<fn(&Unpacked)>] = &[
    ("it_serves_a_signature", &[ACTIVATE, "pkcs11-tool", "openssl"], it_serves_a_signature),
    ("it_serves_a_semaphore", &[ACTIVATE, "cc"], it_serves_a_semaphore),
    ("it_serves_tls", &[ACTIVATE, "openssl"], it_serves_tls),
    ("no_service_starts_without_a_mode", &[], no_service_starts_without_a_mode),
    ("the_units_have_the_default_sockets", &[], the_units_have_the_default_sockets),
    ("systemd_accepts_the_units", &["systemd-analyze", "man"], systemd_accepts_the_units),
    ("the_man_pages_have_every_option", &["man"], the_man_pages_have_every_option),
];

const UNITS: &str = "usr/lib/systemd/system";
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// A temporary folder with the package's files.
pub struct Unpacked(Folder);

impl Unpacked {
    pub fn new() -> Self {
        let package = built("debian-package", build).join("fastsgx.deb");
        let folder = Folder::default();
        succeed(folder.command("dpkg-deb --extract").arg(package).arg("."));
        Unpacked(folder)
    }

    fn text(&self, path: &str) -> String {
        String::from_utf8(self.0.read(path)).unwrap()
    }

    /// Returns a service's command, with each of its paths moved into this folder.
    fn service(&self, kind: Kind, mode: &str, options: &str) -> Command {
        let unit = self.text(&format!("{UNITS}/{}.service", kind.program()));
        let line = setting(&unit, "ExecStart=").replace("$MODE", mode).replace("$OPTIONS", options);
        let mut words = line.split_whitespace().map(|word| match word.strip_prefix('/') {
            Some(path) => {
                fs::create_dir_all(self.0.path(path).parent().unwrap()).unwrap();
                self.0.path(path)
            }
            None => PathBuf::from(word),
        });
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.0.path(""));
        command
    }

    fn run(&self, kind: Kind, options: &str) -> String {
        let mut command = Command::new(self.0.path("usr/bin").join(kind.program()));
        Process::run(command.args(options.split_whitespace()).current_dir(self.0.path("")))
    }
}

fn build(folder: &Path) {
    let programs = Kind::ALL.map(|kind| built_program(kind.program()));
    let libraries =
        ["sem", "pkcs11"].map(|it| built_program("deps").join(format!("libfastsgx_{it}.so")));
    let links = Folder::default();
    for file in programs.iter().chain(&libraries) {
        symlink(file, links.path("").join(file.file_name().unwrap())).unwrap();
    }
    let mut script =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/build-deb"));
    script.env("DPKG_DEB_COMPRESSOR_TYPE", "none").arg("--from").arg(links.path("")).arg(folder);
    fs::rename(succeed(&mut script).trim_end(), folder.join("fastsgx.deb")).unwrap();
}

/// Returns the rest of the first line that starts with `key`.
fn setting<'a>(file: &'a str, key: &str) -> &'a str {
    let value = file.lines().find_map(|line| line.strip_prefix(key));
    value.unwrap_or_else(|| panic!("{key} is not in:\n{file}"))
}

fn it_serves_a_signature(package: &Unpacked) {
    let folder = &package.0;
    let server =
        activate_on_unix(folder, &package.service(Kind::Keyd, "--native", "--socket socket"));
    let module = package.text("usr/share/p11-kit/modules/fastsgx.module");
    let module = folder.path(LIBRARIES).join("pkcs11").join(setting(&module, "module: "));
    folder.write("digest", [7; 32]);
    for arguments in [
        "--init-token --label test --so-pin 87654321",
        "--init-pin --login --so-pin 87654321 --pin 123456",
        "--login --pin 123456 --keypairgen --key-type EC:prime256v1 --id 01",
        "--login --pin 123456 --sign -m ECDSA --id 01 -f openssl -i digest -o signature",
        "--read-object --type pubkey --id 01 -o public",
    ] {
        let mut tool = folder.command(&format!("pkcs11-tool {arguments} --module"));
        Process::run(tool.arg(&module).env("FASTSGX_KEYD_SOCKET", folder.path("socket")));
    }
    let verify =
        "openssl pkeyutl -verify -pubin -keyform DER -inkey public -in digest -sigfile signature";
    assert_mentions(Process::run(&mut folder.command(verify)), &["Verified Successfully"]);
    server.stop();
}

fn it_serves_a_semaphore(package: &Unpacked) {
    let folder = &package.0;
    let server =
        activate_on_unix(folder, &package.service(Kind::Semd, "--native", "--socket socket"));
    folder.write("semaphore.c", include_str!("semaphore.c"));
    succeed(&mut folder.command("cc -pthread semaphore.c -o semaphore"));
    let mut program = Command::new(folder.path("semaphore"));
    program.env("LD_PRELOAD", folder.path(LIBRARIES).join("libfastsgx_sem.so"));
    Process::run(program.env("FASTSGX_SEM_SOCKET", folder.path("socket")));
    let stats = package.run(Kind::Semd, "--socket socket --stats");
    assert_mentions(stats, &["\nwaits 1\n", "\nposts 1\n"]);
    server.stop();
}

fn it_serves_tls(package: &Unpacked) {
    let backend = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let options = format!("--backend {}", backend.local_addr().unwrap());
    let (server, address) =
        activate_on_tcp(&package.0, &package.service(Kind::Tlsd, "--native", &options));
    await_true("it serves", || server.errors().contains("serving at"));
    let mut client = package.0.command(&format!("openssl s_client -connect {address}"));
    assert_mentions(Process::run(&mut client), &["BEGIN CERTIFICATE", "TLSv1.3"]);
    let stats = package.run(Kind::Tlsd, "--socket run/fastsgx-tlsd/stats --stats");
    assert_mentions(stats, &["enclave_received "]);
    server.stop();
}

fn no_service_starts_without_a_mode(package: &Unpacked) {
    for kind in Kind::ALL {
        let settings = package.text(&format!("etc/default/{}", kind.program()));
        assert!(
            settings.lines().all(|line| line.is_empty() || line.starts_with('#')),
            "{settings}"
        );
        let options = if kind == Kind::Tlsd { "--backend 127.0.0.1:1" } else { "--socket socket" };
        let output = package.service(kind, "", options).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "the units do not restart after this status");
        assert_mentions(
            String::from_utf8_lossy(&output.stderr),
            &["required", "--native|--enclave"],
        );
    }
}

fn the_units_have_the_default_sockets(package: &Unpacked) {
    for (kind, unit, socket) in [
        (Kind::Semd, "socket", "/run/fastsgx/semaphores"),
        (Kind::Keyd, "socket", "/run/fastsgx/keys"),
        (Kind::Tlsd, "service", "/run/fastsgx-tlsd/stats"),
    ] {
        assert_mentions(package.text(&format!("{UNITS}/{}.{unit}", kind.program())), &[socket]);
        assert_mentions(package.run(kind, "--help"), &[socket]);
    }
}

fn systemd_accepts_the_units(package: &Unpacked) {
    let folder = &package.0;
    let mut verify = folder.command("systemd-analyze verify");
    for kind in Kind::ALL {
        let [service, socket] =
            ["service", "socket"].map(|it| format!("{UNITS}/{}.{it}", kind.program()));
        // The check includes that the program exists.
        let moved = format!("ExecStart={}", folder.path("").display());
        folder.write(&service, package.text(&service).replace("ExecStart=/", &moved));
        verify.args([folder.path(&service), folder.path(&socket)]);
    }
    let verified = Process::start(verify.env("MANPATH", folder.path("usr/share/man"))).succeed();
    // An unknown setting is only a warning.
    let report = verified.output() + &verified.errors();
    assert!(!report.contains("fastsgx"), "{report}");

    // The scale of exposure ends at 100, and a service with no restrictions has over 90.
    let mut security = folder.command("systemd-analyze security --offline=true --threshold=25");
    Process::run(
        security
            .args(Kind::ALL.map(|it| folder.path(&format!("{UNITS}/{}.service", it.program())))),
    );
}

fn the_man_pages_have_every_option(package: &Unpacked) {
    let commands = Kind::ALL.map(|kind| (kind, "")).into_iter().chain([(Kind::Keyd, "import")]);
    for (kind, subcommand) in commands {
        let mut man = package.0.command(&format!("man {} {subcommand}", kind.program()));
        man.env("MANPATH", package.0.path("usr/share/man")).env("LC_ALL", "C");
        let page = Process::run(&mut man);
        let help = package.run(kind, &format!("{subcommand} --help"));
        let options = help.lines().filter_map(|line| line.split_whitespace().next());
        let options = Vec::from_iter(options.filter(|word| word.starts_with("--")));
        assert!(options.len() >= 5, "{help}");
        assert_mentions(page, &options);
    }
}
