//! An enclave's `[package.metadata.fastsgx]`, and the signer's configuration made from it.

use anyhow::{bail, ensure, Context, Result};
use clap::ValueEnum;
use serde_json::Value;

const PAGE: u64 = 4 << 10;
const KEYS: &str = "threads, heap, stack, tcs-policy, product-id and security-version";

/// When a thread releases its TCS. The numbers are the SDK's.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum TcsPolicy {
    /// When the thread ends
    Bound = 0,
    /// When its call ends
    Unbound = 1,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub threads: u16,
    pub tcs_policy: TcsPolicy,
    pub product_id: Option<u16>,
    pub stack: u64,
    heap: u64,
    security_version: u16,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            threads: 8,
            tcs_policy: TcsPolicy::Unbound,
            heap: 64 << 20,
            stack: 256 << 10,
            product_id: None,
            security_version: 0,
        }
    }
}

impl Settings {
    pub fn parse(table: &Value) -> Result<Self> {
        let mut settings = Settings::default();
        for (key, value) in table.as_object().context("it must be a table")? {
            settings.set(key, value).with_context(|| format!("`{key} = {value}`"))?;
        }
        Ok(settings)
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        match key {
            "threads" => self.threads = number(value, 1)?,
            "heap" => self.heap = size(value, PAGE)?,
            "stack" => self.stack = size(value, 2 * PAGE)?,
            "product-id" => self.product_id = Some(number(value, 0)?),
            "security-version" => self.security_version = number(value, 0)?,
            "tcs-policy" => {
                self.tcs_policy = value
                    .as_str()
                    .and_then(|name| TcsPolicy::from_str(name, false).ok())
                    .context(r#"write "unbound" or "bound""#)?;
            }
            _ => bail!("unknown key; the keys are {KEYS}"),
        }
        Ok(())
    }

    /// The configuration for `sgx_sign`.
    ///
    /// Each minimum equals its maximum. Otherwise a CPU that can add pages to a running enclave
    /// would grow it on demand, and the SDK would keep one of the threads for that work.
    pub fn to_xml(&self, is_production: bool) -> String {
        let groups: [(&[&str], u64); 7] = [
            (&["ProdID"], self.product_id.unwrap_or(0).into()),
            (&["ISVSVN"], self.security_version.into()),
            (&["TCSNum", "TCSMinPool", "TCSMaxNum"], self.threads.into()),
            (&["TCSPolicy"], self.tcs_policy as u64),
            (&["HeapMinSize", "HeapInitSize", "HeapMaxSize"], self.heap),
            (&["StackMinSize", "StackMaxSize"], self.stack),
            (&["DisableDebug"], is_production.into()),
        ];
        let mut xml = String::from("<EnclaveConfiguration>\n");
        for (tags, value) in groups {
            xml.extend(tags.iter().map(|tag| format!("  <{tag}>{value}</{tag}>\n")));
        }
        xml + "</EnclaveConfiguration>\n"
    }
}

fn number(value: &Value, least: u16) -> Result<u16> {
    value
        .as_u64()
        .and_then(|number| u16::try_from(number).ok())
        .filter(|&number| number >= least)
        .with_context(|| format!("write a whole number from {least} to {}", u16::MAX))
}

fn size(value: &Value, least: u64) -> Result<u64> {
    let bytes = value
        .as_u64()
        .or_else(|| bytes_in(value.as_str()?))
        .context(r#"write a number of bytes, or a whole number of KiB, MiB or GiB, as "64 MiB""#)?;
    ensure!(bytes >= least, "the least is {} KiB", least >> 10);
    ensure!(bytes.is_multiple_of(PAGE), "write a multiple of 4 KiB");
    Ok(bytes)
}

fn bytes_in(text: &str) -> Option<u64> {
    let (count, unit) = [("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)]
        .into_iter()
        .find_map(|(name, unit)| Some((text.trim().strip_suffix(name)?, unit)))?;
    count.trim().parse::<u64>().ok()?.checked_mul(unit)
}
