//! An enclave's private key.

use std::fmt;
use std::sync::Arc;

use fastsgx_trusted::seal::Storage;
use fastsgx_trusted::Worker;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::SigningKey;
use zeroize::Zeroizing;

use crate::error::{unusable, TlsError};

/// The longest common name that X.509 allows.
const MAX_COMMON_NAME: usize = 64;

/// A private key on the curve P-256.
pub struct Key(pub(crate) Zeroizing<KeyPair>);

impl Key {
    /// Makes a new key.
    ///
    /// # Errors
    ///
    /// [`TlsError::Unusable`] if there are no random bytes.
    pub fn generate() -> Result<Self, TlsError> {
        Ok(Key(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(unusable)?.into()))
    }

    /// Opens the key `name` in `storage`. If there is none, it makes one and stores it. Call it from
    /// one worker at a time.
    ///
    /// # Errors
    ///
    /// [`TlsError::Seal`]. A key that does not open is never replaced.
    pub fn sealed(worker: &Worker, storage: &Storage, name: &str) -> Result<Self, TlsError> {
        if let Some(stored) = storage.get(worker, name)? {
            return Self::from_pkcs8(&Zeroizing::new(stored));
        }
        let key = Self::generate()?;
        storage.put(worker, name, key.pkcs8())?;
        Ok(key)
    }

    /// Reads a key in PKCS #8 DER.
    ///
    /// # Errors
    ///
    /// [`TlsError::Unusable`] if it is not a key on P-256.
    pub fn from_pkcs8(der: &[u8]) -> Result<Self, TlsError> {
        let pair =
            KeyPair::from_pkcs8_der_and_sign_algo(&der.into(), &rcgen::PKCS_ECDSA_P256_SHA256);
        Ok(Key(pair.map_err(unusable)?.into()))
    }

    /// Returns **the secret key** in PKCS #8 DER.
    pub fn pkcs8(&self) -> &[u8] {
        self.0.serialized_der()
    }

    /// Returns a certificate signing request in PEM, for these host names and IP addresses.
    ///
    /// # Errors
    ///
    /// [`TlsError::Unusable`] if one of `names` is neither.
    pub fn signing_request(&self, names: &[&str]) -> Result<String, TlsError> {
        let request = subject(names)?.serialize_request(&*self.0).map_err(unusable)?;
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        Ok(pem::encode_config(
            &pem::Pem::new("CERTIFICATE REQUEST", request.der().to_vec()),
            config,
        ))
    }

    pub(crate) fn signer(&self) -> Result<Arc<dyn SigningKey>, TlsError> {
        let der = PrivatePkcs8KeyDer::from(self.pkcs8()).into();
        Ok(rustls::crypto::ring::sign::any_ecdsa_type(&der)?)
    }
}

/// Omits the key.
impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").finish_non_exhaustive()
    }
}

/// Describes a certificate for `names`. The first that fits is also its common name.
pub(crate) fn subject(names: &[&str]) -> Result<CertificateParams, TlsError> {
    for name in names {
        let host = name.strip_prefix("*.").unwrap_or(name);
        if rustls::pki_types::ServerName::try_from(host).is_err() {
            return Err(unusable(format_args!(
                "{name:?} is not a host name or an IP address; write other letters than ASCII in Punycode"
            )));
        }
    }
    let owned = Vec::from_iter(names.iter().map(|&name| String::from(name)));
    let mut params = CertificateParams::new(owned).map_err(unusable)?;
    let common = names.iter().find(|name| name.len() <= MAX_COMMON_NAME);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, *common.unwrap_or(&"FastSGX enclave"));
    Ok(params)
}
