//! OpenSSH's ssh and ssh-keygen. OpenSSH 9.2 takes no Ed25519 key from a token.

use std::fs::{self, Permissions};
use std::os::unix::fs::{chown, MetadataExt, PermissionsExt};
use std::process::Command;

use test_support::keystore::installed::{Need, SSH_KEYGEN};
use test_support::keystore::{assert_fails, Backend, Key, Process, Token, PIN};
use test_support::{assert_mentions, is_root, NOBODY};

use crate::{Tests, ALL};

const SSH: Need = Need::Program("ssh");
const SSHD: Need = Need::Program("sshd");
const SETPRIV: Need = Need::Program("setpriv");
/// It gives sshd an account that the machine does not have.
const NSS_WRAPPER: Need = Need::Library("libnss_wrapper.so");

const KEYS: [Key; 3] = Key::WITHOUT_ED25519;

pub fn list(tests: &mut Tests) {
    tests.add("ssh::lists_and_certifies", ALL, &[SSH_KEYGEN], lists_and_certifies);
    tests.add("ssh::logs_in", ALL, &[SSH_KEYGEN, SSH, SSHD, SETPRIV, NSS_WRAPPER], logs_in);
}

/// Returns a token with [`KEYS`], whose public halves are in `LABEL.ssh` in OpenSSH's format.
fn token_with_keys(backend: &Backend) -> Token {
    let token = Token::with(backend, &KEYS);
    for key in KEYS {
        token.take(&format!("{key}.key"));
        token.write(&format!("{key}.ssh"), keygen(&token, &format!("-i -m PKCS8 -f {key}.pub")));
    }
    token.write("askpass", format!("#!/bin/sh\necho {PIN}\n"));
    token
}

fn read(token: &Token, name: &str) -> String {
    fs::read_to_string(token.path(name)).unwrap()
}

/// A program of OpenSSH that gets the PIN when it asks.
fn command(token: &Token, program: Need, arguments: &str) -> Command {
    let mut command = token.command(program, arguments);
    command.env("SSH_ASKPASS", token.path("askpass")).env("SSH_ASKPASS_REQUIRE", "force");
    command
}

#[track_caller]
fn keygen(token: &Token, arguments: &str) -> String {
    Process::run(&mut command(token, SSH_KEYGEN, arguments))
}

fn make_file_key(token: &Token, name: &str) {
    Process::run(token.command(SSH_KEYGEN, &format!("-q -t ed25519 -f {name} -N")).arg(""));
}

fn lists_and_certifies(backend: &Backend) {
    let token = token_with_keys(backend);
    let listed = Process::run(command(&token, SSH_KEYGEN, "-D").arg(token.module()));
    assert_eq!(listed.lines().count(), KEYS.len(), "{listed}");
    make_file_key(&token, "user");
    for key in KEYS {
        let line = read(&token, &format!("{key}.ssh"));
        assert!(listed.contains(&format!("{} {key}\n", line.trim())), "{line}is not in:\n{listed}");

        let mut certify = command(&token, SSH_KEYGEN, &format!("-s {key}.ssh -I example -D"));
        Process::run(certify.arg(token.module()).arg("user.pub"));
        // It verifies a certificate's signature as it reads it.
        let certificate = keygen(&token, "-L -f user-cert.pub");
        let authority = keygen(&token, &format!("-l -f {key}.ssh"));
        assert_mentions(certificate, &["\"example\"", authority.split(' ').nth(1).unwrap()]);
        token.take("user-cert.pub");
    }
}

/// Writes the script `server`, which serves one connection on its standard streams. It never runs
/// as root, for whom sshd would need an account and a folder of the machine's.
fn write_server(token: &Token) {
    make_file_key(token, "host");
    token.write("known_hosts", format!("server {}", read(token, "host.pub")));
    let mut switch = String::new();
    if is_root() {
        chown(token.path("host"), Some(NOBODY), Some(NOBODY)).unwrap();
        switch = format!("{:?} --reuid {NOBODY} --regid {NOBODY} --clear-groups", SETPRIV.path());
    }
    let (owner, home) = (fs::metadata(token.path("host")).unwrap(), token.path(""));
    let (user, group, home) = (owner.uid(), owner.gid(), home.display());
    token.write("passwd", format!("guest:x:{user}:{group}::{home}:/bin/sh\n"));
    token.write("group", format!("guest:x:{group}:\n"));
    let settings = format!(
        "HostKey {home}host\nAuthorizedKeysFile authorized_keys\nStrictModes no
         AuthenticationMethods publickey\nPermitUserRC no\n"
    );
    token.write("sshd.conf", settings);
    let account = "NSS_WRAPPER_PASSWD=passwd NSS_WRAPPER_GROUP=group";
    let (wrapper, sshd) = (NSS_WRAPPER.path(), SSHD.path());
    let start =
        format!("{switch} env LD_PRELOAD={wrapper:?} {account} {sshd:?} -i -e -f sshd.conf");
    token.write("server", format!("#!/bin/sh\nexec {start}\n"));
}

fn logs_in(backend: &Backend) {
    let token = token_with_keys(backend);
    write_server(&token);
    let login = |key: Key| {
        let public = format!("{key}.ssh");
        // It tries the file as a private key too, and warns if others can read it.
        fs::set_permissions(token.path(&public), Permissions::from_mode(0o600)).unwrap();
        let options = format!(
            "-F none -o ProxyCommand=./server -o UserKnownHostsFile=known_hosts
             -o GlobalKnownHostsFile=none -o StrictHostKeyChecking=yes -o UpdateHostKeys=no
             -o KexAlgorithms=curve25519-sha256 -o IdentitiesOnly=yes -i {public} -I"
        );
        let mut ssh = command(&token, SSH, &options);
        ssh.arg(token.module()).args(["guest@server", "echo $USER"]);
        ssh
    };
    for key in KEYS {
        token.write("authorized_keys", read(&token, &format!("{key}.ssh")));
        assert_eq!(Process::run(&mut login(key)), "guest\n", "{key}");
    }
    // Only the last key is authorized by now.
    assert_fails(&mut login(KEYS[0]), "Permission denied (publickey)");
}
