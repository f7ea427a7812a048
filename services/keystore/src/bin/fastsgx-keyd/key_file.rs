//! Reading a private key from a file. A crate parses each format.

use fastsgx_keystore::assemble;
use fastsgx_keystore_crypto::{identifier, key_type};
use fastsgx_keystore_protocol::attribute::bit_len;
use fastsgx_keystore_protocol::{KeyType, Secret, MIN_STORED_RSA_BITS, RSA_BITS};
use p12_keystore::error::Error as Pkcs12Error;
use p12_keystore::Pkcs12Archive;
use pkcs1::RsaPrivateKeyRef;
use pkcs8::der::{Decode, ErrorKind};
use pkcs8::{
    AlgorithmIdentifierRef, EncryptedPrivateKeyInfoRef, PrivateKeyInfoRef, SubjectPublicKeyInfoRef,
};
use sec1::EcPrivateKey;
use sshcerts::error::Error as SshError;
use sshcerts::ssh::{CurveKind, PrivateKeyKind, PublicKeyKind};

use crate::error::Result;
use crate::files::as_text;
use crate::legacy_pem::{self, Passphrase};
use crate::pem_file;

/// Unsupported algorithms and curves, which the error names.
const OTHERS: [(&str, &str); 7] = [
    ("1.2.840.10040.4.1", "a DSA key"),
    ("1.2.840.113549.1.1.10", "an RSA key that is bound to PSS"),
    ("1.3.101.110", "an X25519 key"),
    ("1.3.101.113", "an Ed448 key"),
    ("1.3.132.0.10", "a key on secp256k1"),
    ("1.3.132.0.33", "a key on P-224"),
    ("1.3.132.0.35", "a key on P-521"),
];

const WRONG_PASSPHRASE: &str = "the passphrase is wrong, or the key is damaged";
const DAMAGED: &str = "the key is damaged or cut short";
const OLD_CIPHER: &str =
    "it is encrypted in a way that is not supported; convert it with `openssl pkcs8 -topk8 -v2 aes256`";
const UNNAMED_CURVE: &str =
    "its curve has no name; convert it with `openssl ec -param_enc named_curve`";

pub struct KeyFile {
    pub key_type: KeyType,
    pub pkcs8: Secret,
    /// Those of a PKCS#12 bundle, in DER.
    pub certificates: Vec<Vec<u8>>,
}

/// Returns the file's one private key.
pub fn read(file: &[u8], passphrase: Passphrase<'_>) -> Result<KeyFile> {
    let text = as_text(file);
    let (pkcs8, certificates) = match pem_file::private_key(&text)? {
        Some(block) if block.tag() == "PKCS12" => from_pkcs12(block.contents(), passphrase)?,
        Some(block) => (from_pem(block, passphrase)?, Vec::new()),
        None if text.trim_ascii().is_empty() => return Err("the file is empty".into()),
        None => match from_der(without_line_end(file), passphrase)? {
            Some(key) => (key, Vec::new()),
            None => from_pkcs12(without_line_end(file), passphrase)?,
        },
    };
    Ok(KeyFile { key_type: check(&pkcs8)?, pkcs8, certificates })
}

/// An editor may have added that to DER.
fn without_line_end(der: &[u8]) -> &[u8] {
    match pkcs8::der::AnyRef::from_der_partial(der) {
        Ok((_, rest)) if rest.trim_ascii().is_empty() => &der[..der.len() - rest.len()],
        _ => der,
    }
}

fn from_pem(block: pem::Pem, passphrase: Passphrase<'_>) -> Result<Secret> {
    match (block.tag(), block.headers().get("DEK-Info").map(String::from)) {
        ("OPENSSH PRIVATE KEY", _) => from_openssh(&pem::encode(&block), passphrase),
        ("DSA PRIVATE KEY", _) => Err(unsupported("a DSA key")),
        (_, Some(cipher)) => {
            let der = legacy_pem::decrypt(&cipher, Secret::new(block.into_contents()), passphrase)?;
            Ok(from_der(&der.ok_or(WRONG_PASSPHRASE)?, passphrase)?.ok_or(WRONG_PASSPHRASE)?)
        }
        (tag, None) => {
            let cause = match tag {
                "EC PRIVATE KEY" => format!("{DAMAGED}, or {UNNAMED_CURVE}"),
                "ENCRYPTED PRIVATE KEY" => format!("{DAMAGED}, or {OLD_CIPHER}"),
                _ => DAMAGED.into(),
            };
            Ok(from_der(&Secret::new(block.into_contents()), passphrase)?.ok_or(cause)?)
        }
    }
}

/// Returns `None` if it is none of PKCS#8, PKCS#1 and SEC1.
fn from_der(der: &[u8], passphrase: Passphrase<'_>) -> Result<Option<Secret>> {
    Ok(Some(if PrivateKeyInfoRef::from_der(der).is_ok() {
        Secret::new(der.into())
    } else if RsaPrivateKeyRef::from_der(der).is_ok() {
        assemble::wrap(identifier(KeyType::Rsa), der)?
    } else if let Ok(key) = EcPrivateKey::from_der(der) {
        let curve = key.parameters.and_then(|it| it.named_curve()).ok_or(UNNAMED_CURVE)?;
        let parameters = Some((&curve).into());
        assemble::wrap(AlgorithmIdentifierRef { parameters, ..identifier(KeyType::P256) }, der)?
    } else if let Ok(key) = EncryptedPrivateKeyInfoRef::from_der(der) {
        key.encryption_algorithm.pbes2().ok_or(OLD_CIPHER)?;
        key.decrypt(&*passphrase()?).map_err(|_| WRONG_PASSPHRASE)?.to_bytes()
    } else {
        return Ok(None);
    }))
}

fn passphrase_text(passphrase: Passphrase<'_>) -> Result<String> {
    Ok(String::from_utf8(passphrase()?.to_vec()).map_err(|_| "the passphrase is not UTF-8")?)
}

/// Returns the key and the certificates.
fn from_pkcs12(der: &[u8], passphrase: Passphrase<'_>) -> Result<(Secret, Vec<Vec<u8>>)> {
    const CONVERT: &str = "take the key out with `openssl pkcs12 -nocerts`";
    let bundle = match Pkcs12Archive::from_pkcs12(der, "") {
        Err(Pkcs12Error::DerError(error)) if error.kind() == ErrorKind::IndefiniteLength => {
            return Err(format!("it is BER, as the PKCS#12 of NSS and Firefox is; {CONVERT}").into())
        }
        Err(Pkcs12Error::DerError(_)) => return Err(not_a_key(der).into()),
        Err(_) => Pkcs12Archive::from_pkcs12(der, &passphrase_text(passphrase)?),
        opened => opened,
    };
    let bundle = bundle.map_err(|error| match error {
        Pkcs12Error::MacError(_) => WRONG_PASSPHRASE.into(),
        other => format!("its PKCS#12 cannot be read ({other}); {CONVERT}"),
    })?;
    let [bag] = &bundle.keys[..] else {
        let count = bundle.keys.len();
        return Err(format!("it is a PKCS#12 bundle with {count} private keys, not one").into());
    };
    let certificates = bundle.certs.iter().map(|bag| bag.cert.as_der().into()).collect();
    Ok((Secret::new(bag.key.as_der().into()), certificates))
}

fn from_openssh(text: &str, passphrase: Passphrase<'_>) -> Result<Secret> {
    let key = match sshcerts::PrivateKey::from_string(text) {
        Ok(key) => key,
        Err(SshError::EncryptedPrivateKey) => {
            let passphrase = Some(passphrase_text(passphrase)?);
            sshcerts::PrivateKey::from_string_with_passphrase(text, passphrase)
                .map_err(|_| WRONG_PASSPHRASE)?
        }
        Err(SshError::EncryptedPrivateKeyNotSupported) => {
            return Err("its cipher is not supported; convert a copy with `ssh-keygen -p -Z aes256-ctr -f COPY`".into())
        }
        Err(SshError::UnknownKeyType(name)) => return Err(unsupported(&format!("of the type {name:?}"))),
        Err(SshError::Utf8Error(_)) => {
            return Err("its comment is not UTF-8; change that in a copy with `ssh-keygen -c -f COPY`".into())
        }
        Err(_) => return Err(DAMAGED.into()),
    };
    Ok(match (&key.kind, &key.pubkey.kind) {
        (PrivateKeyKind::Rsa(key), _) => {
            assemble::rsa([&key.n, &key.e, &key.d], Some((&key.p, &key.q)))?
        }
        (PrivateKeyKind::Ecdsa(key), PublicKeyKind::Ecdsa(public)) => {
            let curve = match key.curve.kind {
                CurveKind::Nistp256 => KeyType::P256,
                CurveKind::Nistp384 => KeyType::P384,
                CurveKind::Nistp521 => return Err(unsupported("a key on P-521")),
            };
            assemble::on_curve(curve, &key.key, Some(&public.key))?
        }
        (PrivateKeyKind::Ed25519(key), PublicKeyKind::Ed25519(public)) => {
            let seed = key.key.get(..32).ok_or(DAMAGED)?;
            assemble::on_curve(KeyType::Ed25519, seed, Some(&public.key))?
        }
        _ => return Err("its private key is in a FIDO device".into()),
    })
}

fn not_a_key(der: &[u8]) -> &'static str {
    if SubjectPublicKeyInfoRef::from_der(der).is_ok() {
        "it is a public key"
    } else if x509_cert::Certificate::from_der(der).is_ok() {
        "it is a certificate, which holds no private key"
    } else {
        "it is cut short, or is neither PEM nor DER with a private key in PKCS#1, SEC1, PKCS#8, PKCS#12 or OpenSSH's format"
    }
}

fn unsupported(what: &str) -> Box<dyn std::error::Error> {
    format!("it is {what}; the store takes RSA, P-256, P-384 and Ed25519").into()
}

/// Returns the key's type. The enclave checks the key too, but tells less of what is wrong.
fn check(pkcs8: &[u8]) -> Result<KeyType> {
    let info = PrivateKeyInfoRef::from_der(pkcs8).map_err(|_| DAMAGED)?;
    let Ok(key_type) = key_type(&info.algorithm) else {
        let oid = match info.algorithm.oid == identifier(KeyType::P256).oid {
            true => info.algorithm.parameters_oid().map_err(|_| UNNAMED_CURVE)?.to_string(),
            false => info.algorithm.oid.to_string(),
        };
        let name = OTHERS.iter().find(|(known, _)| *known == oid).map(|(_, name)| name.to_string());
        return Err(unsupported(&name.unwrap_or(format!("a key of the kind {oid}"))));
    };
    if key_type == KeyType::Rsa {
        let key = RsaPrivateKeyRef::from_der(info.private_key.as_bytes()).map_err(|_| DAMAGED)?;
        let bits = bit_len(key.modulus.as_bytes());
        if !(MIN_STORED_RSA_BITS..=*RSA_BITS.end()).contains(&bits) {
            return Err(
                format!("it is an RSA key of {bits} bits; the store takes 2048 to 4096").into()
            );
        } else if key.other_prime_infos.is_some() {
            return Err(
                "it is an RSA key of more than two primes, which the store does not take".into()
            );
        }
    }
    Ok(key_type)
}
