//! Cryptography. Most of these crates choose their code with `cpuid`.

use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::{anyhow, Result};
use ed25519_dalek::{Signer, Verifier};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};
use sha2::Digest;

use crate::{speed, text};

crate::samples! {
    "sha2" => (digest(text().as_bytes()), hex::encode(sha2::Sha512::digest(text()))),
    "blake3" => blake3::hash(text().as_bytes()),
    "aes-gcm" => {
        use aes_gcm::aead::{Aead, KeyInit};
        let cipher = aes_gcm::Aes256Gcm::new(&[1; 32].into());
        digest(&cipher.encrypt(&[2; 12].into(), text().as_bytes()).map_err(|error| anyhow!("{error}"))?)
    },
    "chacha20poly1305" => {
        use chacha20poly1305::aead::{Aead, KeyInit};
        let cipher = chacha20poly1305::ChaCha20Poly1305::new(&[1; 32].into());
        digest(&cipher.encrypt(&[2; 12].into(), text().as_bytes()).map_err(|error| anyhow!("{error}"))?)
    },
    "ed25519-dalek" => {
        let key = ed25519_dalek::SigningKey::from_bytes(&[1; 32]);
        let signature = key.sign(b"text");
        (key.verifying_key().verify(b"text", &signature)?, signature.to_string())
    },
    "ring" => speed::ring::check(),
    "aws-lc-rs" => speed::aws_lc::check(),
    "rustls" => [tls(&rustls::version::TLS13)?, tls(&rustls::version::TLS12)?],
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(sha2::Sha256::digest(bytes))
}

/// Makes a certificate, shakes hands and sends some text. Returns the cipher suite and that text.
fn tls(version: &'static rustls::SupportedProtocolVersion) -> Result<String> {
    let made = rcgen::generate_simple_self_signed(["localhost".into()])?;
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let mut roots = rustls::RootCertStore::empty();
    roots.add(made.cert.der().clone())?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let server = ServerConfig::builder_with_provider(Arc::clone(&provider))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.into()], key)?;
    let client = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&[version])?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut ends: [Connection; 2] = [
        ClientConnection::new(Arc::new(client), "localhost".try_into()?)?.into(),
        ServerConnection::new(Arc::new(server))?.into(),
    ];
    ends[0].writer().write_all(b"hello")?;
    for turn in 0..6 {
        let mut wire = Vec::new();
        while ends[turn % 2].write_tls(&mut wire)? != 0 {}
        let mut wire = &wire[..];
        while !wire.is_empty() {
            ends[1 - turn % 2].read_tls(&mut wire)?;
            ends[1 - turn % 2].process_new_packets()?;
        }
    }
    let mut heard = [0; 5];
    ends[1].reader().read_exact(&mut heard)?;
    Ok(format!("{:?} {}", ends[1].negotiated_cipher_suite(), heard.escape_ascii()))
}
