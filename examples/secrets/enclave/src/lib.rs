//! Keeps secrets on the host's disk, sealed, and gives each back only for its random id.
//!
//! The calls come over TLS that ends in the enclave, so the host sees no secret and no id. Anyone can
//! connect, store a secret and list the labels.

#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::error::Error;

use fastsgx_tls::{Certificate, Port, Server};
use fastsgx_trusted::seal::{Sealer, Storage};
use fastsgx_trusted::service::Context;
use fastsgx_trusted::{service, Worker};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Pairs the server with the host's relay.
pub const PORT: Port = Port(1);
const STORAGE: Storage = Storage::new(Sealer::signer());
/// The host sees the names in storage, so all secrets go under one name, and their ids stay hidden.
const NAME: &str = "secrets";

#[service]
pub trait Secrets {
    /// Stores a secret, and returns its id.
    fn put(
        &mut self,
        context: &mut Context,
        label: String,
        value: String,
    ) -> Result<String, String>;
    fn get(&mut self, id: String) -> Option<String>;
    /// Returns the labels, in order.
    fn list(&mut self) -> Vec<String>;
}

#[derive(Serialize, Deserialize)]
struct Secret {
    label: String,
    value: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Vault(HashMap<String, Secret>);

impl Vault {
    fn load(worker: &Worker) -> Result<Self, Box<dyn Error>> {
        let Some(json) = STORAGE.get(worker, NAME)? else { return Ok(Vault::default()) };
        Ok(serde_json::from_slice(&json)?)
    }

    fn save(&self, worker: &Worker) -> Result<(), Box<dyn Error>> {
        Ok(STORAGE.put(worker, NAME, &serde_json::to_vec(self)?)?)
    }
}

impl Secrets for Vault {
    fn put(
        &mut self,
        context: &mut Context,
        label: String,
        value: String,
    ) -> Result<String, String> {
        log::info!("storing {label:?}");
        let id = Uuid::new_v4().to_string();
        self.0.insert(id.clone(), Secret { label, value });
        if let Err(error) = self.save(context.worker()) {
            self.0.remove(&id);
            return Err(format!("cannot store the secret: {error}"));
        }
        Ok(id)
    }

    fn get(&mut self, id: String) -> Option<String> {
        self.0.get(&id).map(|secret| secret.value.clone())
    }

    fn list(&mut self) -> Vec<String> {
        let mut labels = Vec::from_iter(self.0.values().map(|secret| secret.label.clone()));
        labels.sort();
        labels
    }
}

/// Serves over TLS, with one worker. It does not start if the stored secrets do not open, so none is overwritten.
pub fn start_routine(worker: &mut Worker) -> Result<(), fastsgx_trusted::Error> {
    let vault = Vault::load(worker).map_err(|error| {
        log::error!("cannot open the secrets: {error}");
        fastsgx_trusted::Error::App(1)
    })?;
    log::info!("opened {} secrets", vault.0.len());
    let certificate = Certificate::attested(worker, &[]).map_err(|error| {
        log::error!("cannot attest: {error}");
        fastsgx_trusted::Error::App(2)
    })?;
    Server::new(PORT, certificate).serve_calls(worker, SecretsDispatcher(vault))
}
fastsgx_std::enclave_main!(start_routine);

#[cfg(test)]
mod tests;
