//! The enclave side of the tests of sealing, storage and reports, in a form that can be signed.
//!
//! It seals and unseals whatever its host asks, which a real enclave must never do.

#![no_std]
#![allow(missing_docs)]

extern crate alloc;

use alloc::{format, string::String, vec, vec::Vec};
use core::fmt::Debug;

use fastsgx_trusted::seal::{Sealer, Storage};
use fastsgx_trusted::service::{Context, Dispatcher};
use fastsgx_trusted::{report, service, Error, Worker};
use serde::{Deserialize, Serialize};

/// A value, or the `Debug` text of an error.
pub type Outcome<T = ()> = Result<T, String>;

/// A sealer, with its least version.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum To {
    Signer(u16),
    Build,
}

impl To {
    fn sealer(self) -> Sealer {
        match self {
            To::Signer(version) => Sealer::signer().min_version(version),
            To::Build => Sealer::build(),
        }
    }
}

/// Each method calls the function of the same name.
#[service]
pub trait Puppet {
    fn seal(
        &self,
        context: &mut Context,
        to: To,
        associated: &[u8],
        data: &[u8],
    ) -> Outcome<Vec<u8>>;
    fn unseal(
        &self,
        context: &mut Context,
        to: To,
        associated: &[u8],
        sealed: &[u8],
    ) -> Outcome<Vec<u8>>;
    fn reseal(&self, context: &mut Context, to: To, sealed: &[u8]) -> Outcome<Option<Vec<u8>>>;

    fn get(&self, context: &mut Context, to: To, name: &str) -> Outcome<Option<Vec<u8>>>;
    fn put(&self, context: &mut Context, name: &str, value: &[u8]) -> Outcome;
    fn delete(&self, context: &mut Context, name: &str) -> Outcome<bool>;
    fn list(&self, context: &mut Context, prefix: &str) -> Outcome<Vec<String>>;
    fn reseal_stored(&self, context: &mut Context, name: &str) -> Outcome<bool>;
    /// Puts `len` bytes under `name`, and returns whether a get then gives the same.
    fn put_and_get(&self, context: &mut Context, name: &str, len: u32) -> Outcome<bool>;

    fn own_target(&self, context: &mut Context) -> Outcome<Vec<u8>>;
    fn create(&self, context: &mut Context, target: &[u8], data: &[u8]) -> Outcome<Vec<u8>>;
    fn verify(&self, context: &mut Context, report: &[u8]) -> Outcome<(Vec<u8>, Vec<u8>)>;
}

const STORAGE: Storage = Storage::new(Sealer::signer());

fn text(error: impl Debug) -> String {
    format!("{error:?}")
}

struct Steps;

impl Puppet for Steps {
    fn seal(
        &self,
        context: &mut Context,
        to: To,
        associated: &[u8],
        data: &[u8],
    ) -> Outcome<Vec<u8>> {
        to.sealer().seal(context.worker(), associated, data).map_err(text)
    }

    fn unseal(
        &self,
        context: &mut Context,
        to: To,
        associated: &[u8],
        sealed: &[u8],
    ) -> Outcome<Vec<u8>> {
        to.sealer().unseal(context.worker(), associated, sealed).map_err(text)
    }

    fn reseal(&self, context: &mut Context, to: To, sealed: &[u8]) -> Outcome<Option<Vec<u8>>> {
        to.sealer().reseal(context.worker(), &[], sealed).map_err(text)
    }

    fn get(&self, context: &mut Context, to: To, name: &str) -> Outcome<Option<Vec<u8>>> {
        Storage::new(to.sealer()).get(context.worker(), name).map_err(text)
    }

    fn put(&self, context: &mut Context, name: &str, value: &[u8]) -> Outcome {
        STORAGE.put(context.worker(), name, value).map_err(text)
    }

    fn delete(&self, context: &mut Context, name: &str) -> Outcome<bool> {
        STORAGE.delete(context.worker(), name).map_err(text)
    }

    fn list(&self, context: &mut Context, prefix: &str) -> Outcome<Vec<String>> {
        STORAGE.list(context.worker(), prefix).map_err(text)
    }

    fn reseal_stored(&self, context: &mut Context, name: &str) -> Outcome<bool> {
        STORAGE.reseal(context.worker(), name).map_err(text)
    }

    fn put_and_get(&self, context: &mut Context, name: &str, len: u32) -> Outcome<bool> {
        let value = vec![len as u8 | 1; len as usize];
        self.put(context, name, &value)?;
        Ok(self.get(context, To::Signer(0), name)? == Some(value))
    }

    fn own_target(&self, context: &mut Context) -> Outcome<Vec<u8>> {
        report::own_target(context.worker()).map(Vec::from).map_err(text)
    }

    fn create(&self, context: &mut Context, target: &[u8], data: &[u8]) -> Outcome<Vec<u8>> {
        let (target, data) = (target.try_into().map_err(text)?, data.try_into().map_err(text)?);
        report::create(context.worker(), target, data).map(Vec::from).map_err(text)
    }

    fn verify(&self, context: &mut Context, report: &[u8]) -> Outcome<(Vec<u8>, Vec<u8>)> {
        let verified = report::verify(context.worker(), report.try_into().map_err(text)?);
        verified.map(|(identity, data)| (identity.to_bytes().into(), data.into())).map_err(text)
    }
}

/// Takes the host's steps.
pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    PuppetDispatcher(Steps).serve(worker)
}

fastsgx_trusted::enclave_main!(start_routine);
