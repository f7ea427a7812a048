//! Unmodified web servers on loopback, with a port for each key of [`Key::BOTH`].

use std::fs;
use std::os::unix::fs::chown;
use std::path::Path;
use std::process::Command;

use rustix::process::{geteuid, Signal};

use super::installed::{APACHE, CURL, HAPROXY, NGINX};
use super::{await_true, Backend, Key, Process, Token};
use crate::{apache_modules, is_root, start_on_free_ports, NOBODY};

/// How many processes serve, where they have threads or an event loop.
const WORKERS: usize = 2;

/// How many requests each kind of server can answer at once, at least.
pub const CLIENTS: usize = 4;

/// The threads of each event worker. With none idle, Apache would close kept-alive connections.
const THREADS: usize = 4 * CLIENTS;
pub const PAGE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// Apache, with the name of its multi-processing module.
    Apache(&'static str),
    Nginx,
    /// It takes its keys only as [`KeysIn::Provider`], and has one worker.
    HaProxy,
}

impl Program {
    /// When two processes log in to SoftHSM at once, one of them can find the token's file empty. With the
    /// provider, each of nginx's workers logs in as it starts.
    fn workers(self, backend: &Backend) -> usize {
        match (self, backend) {
            (Program::HaProxy, _) | (Program::Nginx, Backend::SoftHsm) => 1,
            _ => WORKERS,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeysIn {
    /// The token, through libp11's engine.
    Token,
    /// The token, through pkcs11-provider and a PEM file that holds the key's URI.
    Provider,
    Files,
}

/// What a configuration is written from.
#[derive(Clone, Copy)]
struct Site {
    program: Program,
    keys: KeysIn,
    ports: [u16; 2],
    /// How often it was reloaded. Each configuration serves another page.
    reloads: u8,
}

impl Site {
    fn page(self) -> String {
        self.reloads.to_string().repeat(PAGE_BYTES)
    }

    fn write(self, token: &Token) {
        let pages = format!("pages-{}", self.reloads);
        fs::create_dir_all(token.path(&pages)).unwrap();
        token.publish(&pages);
        token.write(&format!("{pages}/page"), self.page());
        let text = match self.program {
            Program::Apache(mpm) => self.apache(token, mpm, &pages),
            Program::Nginx => self.nginx(token, &pages),
            Program::HaProxy => self.haproxy(&pages),
        };
        token.write("web.conf", text);
    }

    /// Each port, with its key's label and where the server is to find that key.
    fn hosts(self, uri_prefix: &str) -> impl Iterator<Item = (u16, Key, String)> + '_ {
        self.ports.into_iter().zip(Key::BOTH).map(move |(port, key)| match self.keys {
            KeysIn::Token => (port, key, format!("{uri_prefix}{}", key.uri())),
            KeysIn::Provider => (port, key, format!("{key}.crt.key")),
            KeysIn::Files => (port, key, format!("{key}.key")),
        })
    }

    fn apache(self, token: &Token, mpm: &str, pages: &str) -> String {
        let mut text = format!("ServerRoot {:?}\n", token.path(""));
        for name in [&format!("mpm_{mpm}"), "authz_core", "ssl"] {
            let file = apache_modules().unwrap().join(format!("mod_{name}.so"));
            text += &format!("LoadModule {name}_module {file:?}\n");
        }
        text += &match mpm {
            "prefork" => format!("StartServers {CLIENTS}\nMinSpareServers {CLIENTS}\n"),
            _ => format!(
                "StartServers {WORKERS}\nThreadsPerChild {THREADS}\nMinSpareThreads {CLIENTS}
                 MaxRequestWorkers {}\n",
                WORKERS * THREADS
            ),
        };
        text += &format!(
            "ServerName 127.0.0.1\nUser #{NOBODY}\nGroup #{NOBODY}\nDocumentRoot {pages}
             DefaultRuntimeDir .\nPidFile web.pid\nErrorLog web.log\nLogLevel error
             MaxKeepAliveRequests 0\nSSLSessionTickets off\nSSLOpenSSLConfCmd Groups X25519:P-256\n"
        );
        for (port, key, place) in self.hosts("") {
            text += &format!(
                "Listen 127.0.0.1:{port}
                 <VirtualHost 127.0.0.1:{port}>
                     SSLEngine on
                     SSLCertificateFile {key}.crt
                     SSLCertificateKeyFile \"{place}\"
                 </VirtualHost>\n"
            );
        }
        text
    }

    fn nginx(self, token: &Token, pages: &str) -> String {
        let user = if is_root() { "user nobody nogroup;" } else { "" };
        let engine = if self.keys == KeysIn::Provider { "" } else { "ssl_engine pkcs11;" };
        let mut text = format!(
            "{user} daemon off; pid web.pid; worker_processes {}; env {};
             {engine} error_log web.log error; events {{}}
             http {{ access_log off; root {pages}; ssl_protocols TLSv1.2 TLSv1.3;\n",
            self.program.workers(&token.backend),
            token.variable().0
        );
        for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"] {
            text += &format!("{kind}_temp_path nginx-temp;\n");
        }
        for (port, key, place) in self.hosts("engine:pkcs11:") {
            text += &format!(
                "server {{
                     listen 127.0.0.1:{port} ssl;
                     ssl_certificate {key}.crt;
                     ssl_certificate_key \"{place}\";
                 }}\n"
            );
        }
        text + "}\n"
    }

    /// HAProxy looks for the key of the certificate `FILE` in `FILE.key`. It gets one thread,
    /// because with two, pkcs11-provider 1.0 fails some of a new worker's first handshakes.
    fn haproxy(self, pages: &str) -> String {
        let user = if is_root() { format!("uid {NOBODY}\ngid {NOBODY}") } else { String::new() };
        let mut text = format!(
            "global\n{user}\nnbthread 1\nmaxconn 100\nnoreuseport
             frontend site\nmode http\ntimeout client 1m
             http-request return content-type text/plain file {pages}/page\n"
        );
        for (port, key, _) in self.hosts("") {
            text += &format!("bind 127.0.0.1:{port} ssl crt {key}.crt\n");
        }
        text
    }
}

pub struct Web {
    process: Process,
    site: Site,
    pub token: Token,
}

impl Web {
    pub fn start(token: Token, program: Program, keys: KeysIn) -> Self {
        if keys == KeysIn::Provider {
            for key in Key::BOTH {
                token.provider(&format!("pkey -in {} -out {key}.crt.key", key.uri()));
            }
        }
        if token.backend == Backend::SoftHsm && is_root() {
            // Each worker opens SoftHSM's files for itself.
            give_to_nobody(&token.path("store"));
        }
        let site = |ports| Site { program, keys, ports, reloads: 0 };
        let start = |ports| {
            site(ports).write(&token);
            token.write("web.log", "");
            let (need, arguments) = match program {
                Program::Apache(_) => (APACHE, "-DFOREGROUND -f"),
                Program::Nginx => (NGINX, "-e web.log -p . -c"),
                Program::HaProxy => (HAPROXY, "-W -db -q -f"),
            };
            let mut command = match keys {
                KeysIn::Provider => token.provider_command(need, arguments),
                _ => token.command(need, arguments),
            };
            Process::start_stopped_by(command.arg(token.path("web.conf")), Signal::TERM)
        };
        let workers = program.workers(&token.backend);
        let has_workers = |process: &Process| children(process.id()).len() >= workers;
        let (process, ports) = start_on_free_ports(start, has_workers);
        Web { process, site: site(ports), token }
    }

    pub fn url(&self, key: Key) -> String {
        let index = Key::BOTH.iter().position(|&served| served == key).unwrap();
        format!("https://127.0.0.1:{}/page", self.site.ports[index])
    }

    /// A curl that trusts only this key's certificate, and makes a full handshake for each URL.
    pub fn curl(&self, key: Key, options: &str) -> Command {
        let always = "-q --no-progress-meter --fail --no-sessionid -H Connection:close";
        self.token
            .command(CURL, &format!("{always} --cacert {key}.crt {options} {}", self.url(key)))
    }

    /// Fetches the page over [`CLIENTS`] connections at once.
    #[track_caller]
    pub fn fetch(&self, key: Key, options: &str) {
        let mut curl = self.curl(key, &format!("--parallel --parallel-immediate {options}"));
        let pages = Process::run(curl.args(vec![self.url(key); CLIENTS - 1]));
        assert!(pages == self.site.page().repeat(CLIENTS), "{key} {options}: the page is wrong");
    }

    /// Checks that no worker is root.
    pub fn assert_unprivileged(&self) {
        let expected = if is_root() { NOBODY } else { geteuid().as_raw() };
        await_true("the workers have dropped their privileges", || {
            let workers = children(self.process.id());
            !workers.is_empty() && workers.iter().all(|worker| worker.user == expected)
        });
    }

    /// Reloads gracefully, with another page, and waits until only new workers are left.
    pub fn reload(&mut self) {
        let old = children(self.process.id());
        self.site.reloads += 1;
        self.site.write(&self.token);
        self.process.signal(match self.site.program {
            Program::Apache(_) => Signal::USR1,
            Program::Nginx => Signal::HUP,
            Program::HaProxy => Signal::USR2,
        });
        await_true("the workers are replaced", || {
            assert!(!self.process.has_exited(), "the reload has ended the web server");
            let now = children(self.process.id());
            now.len() >= self.site.program.workers(&self.token.backend)
                && now.iter().all(|new| old.iter().all(|old| old.id != new.id))
        });
    }

    /// Waits until it has logged `text` this many times.
    pub fn await_log(&self, text: &str, times: usize) {
        await_true("the web server logs it", || log(&self.token).matches(text).count() >= times);
    }

    /// Forgets what it has complained of so far.
    pub fn clear_log(&self) {
        self.token.write("web.log", "");
    }

    /// Stops the server, and checks that it had nothing to complain of.
    pub fn check_and_stop(&self) {
        self.process.signal(Signal::TERM);
        await_true("the web server stops", || self.process.has_exited());
        let said = self.process.errors() + &log(&self.token);
        // To Apache, a worker that crashed is only worth a notice.
        let is_harmless = |line: &str| line.contains(":notice]") && !line.contains("signal");
        assert!(said.lines().all(is_harmless), "{said}");
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("-- web.log\n{}", log(&self.token));
        }
    }
}

fn log(token: &Token) -> String {
    fs::read_to_string(token.path("web.log")).unwrap_or_default()
}

fn give_to_nobody(path: &Path) {
    chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    for entry in fs::read_dir(path).into_iter().flatten() {
        give_to_nobody(&entry.unwrap().path());
    }
}

struct Worker {
    id: u32,
    user: u32,
}

fn children(parent: u32) -> Vec<Worker> {
    let worker = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let field = |name| status.split_once(name)?.1.split_whitespace().next()?.parse().ok();
        (field("\nPPid:")? == parent).then_some(Worker { id, user: field("\nUid:")? })
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(worker).collect()
}
