//! An unmodified Apache that serves one page in the clear.

use std::cell::Cell;
use std::net::SocketAddr;

use test_support::tls::{listens, Folder};
use test_support::{apache_modules, start_on_free_ports, Process, Signal, NOBODY};

pub const PAGE: &str = "served through the enclave";

pub struct Apache {
    _process: Process,
    pub address: SocketAddr,
    pub folder: Folder,
}

impl Apache {
    pub fn start() -> Self {
        Self::start_with("")
    }

    pub fn start_with(directives: &str) -> Self {
        let (folder, address) =
            (Folder::default(), Cell::new(SocketAddr::from(([127, 0, 0, 1], 0))));
        folder.write("page", format!("<!DOCTYPE html><p>{PAGE}</p>\n"));
        let start = |[port]: [u16; 1]| {
            address.set(SocketAddr::from(([127, 0, 0, 1], port)));
            let mut text = format!("ServerRoot {:?}\n", folder.path(""));
            for name in ["mpm_event", "authz_core", "remoteip"] {
                let file = apache_modules().unwrap().join(format!("mod_{name}.so"));
                text += &format!("LoadModule {name}_module {file:?}\n");
            }
            text += &format!(
                "Listen {}\nServerName localhost\nUser #{NOBODY}\nGroup #{NOBODY}\nDocumentRoot .
                 DefaultRuntimeDir .\nPidFile apache.pid\nErrorLog errors.log\nStartServers 1
                 CustomLog access.log \"%a %>s\"\n{directives}\n",
                address.get()
            );
            folder.write("apache.conf", text);
            let mut command = folder.command("apache2 -DFOREGROUND -f");
            Process::start_stopped_by(command.arg(folder.path("apache.conf")), Signal::TERM)
        };
        let process = start_on_free_ports(start, |it| listens(it, address.get())).0;
        Apache { _process: process, address: address.get(), folder }
    }

    /// Fetches the page with curl through a proxy at `address`.
    #[track_caller]
    pub fn fetch(&self, address: SocketAddr, options: &str) {
        let mut curl =
            self.folder.command(&format!("curl -q -sSf {options} https://{address}/page"));
        test_support::assert_mentions(Process::run(&mut curl), &[PAGE]);
    }

    /// Runs a client that reads a request on its standard input, and returns all that it prints.
    #[track_caller]
    pub fn ask(&self, client: &str) -> String {
        self.folder.write("request", "GET /page HTTP/1.0\r\n\r\n");
        let request = std::fs::File::open(self.folder.path("request")).unwrap();
        let output = self.folder.command(client).stdin(request).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{client}: {text}");
        text
    }

    /// Returns the certificate that a proxy presents, in PEM.
    pub fn certificate(&self, address: SocketAddr) -> String {
        let text = self.ask(&format!("openssl s_client -connect {address}"));
        let end = "-----END CERTIFICATE-----\n";
        text[text.find("-----BEGIN").unwrap()..text.find(end).unwrap() + end.len()].into()
    }
}
