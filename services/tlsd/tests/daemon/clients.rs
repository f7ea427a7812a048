//! Today's TLS clients, and a scanner.

use std::path::PathBuf;
use std::process::Command;

use test_support::tls::Image;
use test_support::{assert_mentions, built_program, eventually, find, succeed, Process};

use crate::apache::{Apache, PAGE};
use crate::Test;

pub const TESTS: &[Test] = &[
    ("clients::curl_and_openssl_load_a_page_and_resume", &[], curl_and_openssl),
    ("clients::gnutls_loads_a_page_and_resumes", &["gnutls-cli"], gnutls),
    ("clients::chromium_loads_a_page", &["chromium"], chromium),
    ("clients::testssl_finds_nothing_of_medium_severity", &["testssl"], testssl),
    ("clients::the_attested_certificate_is_served_and_verifies", &[], attested),
    ("clients::apache_learns_the_clients_address", &[], proxy_protocol),
];

fn curl_and_openssl(image: &Image) {
    let apache = Apache::start();
    let (daemon, address) =
        apache.folder.certified_tlsd(image, "store", apache.address, "--workers 2");
    for (curl, openssl) in [("--tls-max 1.2", "-tls1_2"), ("--tlsv1.3", "-tls1_3")] {
        apache.fetch(address, &format!("--cacert ca.pem {curl}"));
        let client = format!("openssl s_client -connect {address} -CAfile ca.pem -verify_return_error -ign_eof {openssl}");
        assert_mentions(apache.ask(&format!("{client} -sess_out session")), &["New, TLS", PAGE]);
        assert_mentions(apache.ask(&format!("{client} -sess_in session")), &["Reused, TLS", PAGE]);
    }
    daemon.stop();
}

fn gnutls(image: &Image) {
    let apache = Apache::start();
    let (_daemon, address) = apache.folder.certified_tlsd(image, "store", apache.address, "");
    for version in ["TLS1.2", "TLS1.3"] {
        let options = format!("--x509cafile ca.pem --resume --waitresumption --priority NORMAL:-VERS-ALL:+VERS-{version}");
        let said = apache.ask(&format!("gnutls-cli {options} --port {} 127.0.0.1", address.port()));
        assert_mentions(said, &[version, "This is a resumed session", PAGE]);
    }
}

/// Returns a file of the Debian package of `program`, wherever that was unpacked.
fn beside(program: &str, path: &str) -> PathBuf {
    find(program).unwrap().ancestors().nth(3).unwrap().join(path)
}

fn chromium(image: &Image) {
    let apache = Apache::start();
    let folder = &apache.folder;
    let issued = folder.certified_tlsd(image, "issued", apache.address, "");
    for (_daemon, address) in [issued, folder.tlsd(image, "attested", apache.address, "")] {
        // It trusts this one key, as it would an authority that the user had imported.
        folder.write("served.pem", apache.certificate(address));
        let hash = "openssl x509 -in served.pem -pubkey -noout | openssl pkey -pubin -outform DER | openssl sha256 -binary | base64";
        let hash = succeed(folder.command("sh -c").arg(hash));
        let mut browser = folder.command(&format!(
            "{} --headless --no-sandbox --disable-gpu --no-proxy-server --disable-background-networking
             --user-data-dir=profile --ignore-certificate-errors-spki-list={hash} --dump-dom https://{address}/page",
            beside("chromium", "usr/lib/chromium/chromium").display()
        ));
        browser.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        assert_mentions(succeed(&mut browser), &[&format!("<p>{PAGE}</p>")]);
    }
}

fn testssl(image: &Image) {
    let apache = Apache::start();
    let (_daemon, address) = apache.folder.certified_tlsd(image, "store", apache.address, "");
    let options =
        "--nodns none --protocols --standard --each-cipher --warnings off --jsonfile findings";
    let mut scan = apache.folder.command(&format!("testssl {options} {address}"));
    succeed(scan.env("TESTSSL_INSTALL_DIR", beside("testssl", "etc/testssl")));
    let findings: Vec<serde_json::Value> =
        serde_json::from_slice(&apache.folder.read("findings")).unwrap();
    let has = |id: &str, severity: &str| {
        findings.iter().any(|it| it["id"] == id && it["severity"] == severity)
    };
    assert!(
        has("TLS1_2", "OK") && has("TLS1_3", "OK") && has("cipher_xc02c", "INFO"),
        "{findings:#?}"
    );
    for finding in &findings {
        assert!(
            !["MEDIUM", "HIGH", "CRITICAL", "FATAL"]
                .contains(&finding["severity"].as_str().unwrap()),
            "{finding}"
        );
    }
}

fn attested(image: &Image) {
    let apache = Apache::start();
    let (daemon, address) = apache.folder.tlsd(image, "store", apache.address, "--name 127.0.0.1");
    assert_mentions(daemon.errors(), &["the attested one", "protects nothing"]);
    apache.folder.write("served.pem", apache.certificate(address));
    apache.fetch(address, "--cacert served.pem");

    let verify = |options: &str| {
        let mut tool = Command::new(built_program("cargo-fastsgx"));
        tool.arg("verify").arg(apache.folder.path("served.pem")).args(options.split_whitespace());
        Process::start(&mut tool)
    };
    let identity = match image {
        Some((image, _)) => {
            let build = fastsgx_attest::image_identity(image).unwrap();
            format!(
                "--enclave {} --signer {}",
                hex::encode(build.mr_enclave),
                hex::encode(build.mr_signer)
            )
        }
        None => "--allow-insecure-native".into(),
    };
    assert_mentions(verify(&identity).fail().output(), &["FAILED  the root is trusted"]);
    let report = verify(&format!("{identity} --allow-insecure-development")).succeed().output();
    assert_mentions(report, &["ok      the quote binds the certificate's key", "UpToDate"]);
}

fn proxy_protocol(image: &Image) {
    let apache = Apache::start_with("RemoteIPProxyProtocol On");
    let (_daemon, address) =
        apache.folder.certified_tlsd(image, "store", apache.address, "--proxy-protocol");
    apache.fetch(address, "--cacert ca.pem --interface 127.0.0.7");
    eventually("Apache logs it", || {
        test_support::contains(&apache.folder.read("access.log"), "127.0.0.7 200")
    });
}
