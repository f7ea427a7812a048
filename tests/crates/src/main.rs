//! Compares what popular crates do in a signed enclave with what they do in this process.
//!
//! ```sh
//! cargo fastsgx run --sim --manifest-path tests/crates/Cargo.toml             # results
//! cargo fastsgx run --sim --manifest-path tests/crates/Cargo.toml -- --speed  # times
//! ```

mod speed;

use std::env;
use std::error::Error;

use crates_enclave::{all_samples, SAMPLE};
use fastsgx_untrusted::{initialize, Eid, Enclave};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn signed(package: &str) -> Result<Enclave> {
    let (image, _) = bench_support::signed_image(package).ok_or("use `cargo fastsgx run`")?;
    Ok(Enclave::signed(image).debug(true))
}

fn compare_results() -> Result<()> {
    tracing_subscriber::fmt().init();
    let (runtime, mut main) = initialize([signed("crates-enclave")?])?;
    let worker = runtime.new_worker(Eid(1))?;
    for (name, sample) in all_samples() {
        let Ok(inside) = main.call(Eid(1), SAMPLE, name.as_bytes()) else {
            return Err(format!("{name} has ended the enclave: {:?}", worker.join()).into());
        };
        let (inside, outside) = (String::from_utf8(inside.to_vec())?, sample()?);
        if inside != outside {
            return Err(format!("{name} gives {inside} inside, and {outside} outside").into());
        }
        println!("{name}: the same result");
    }
    runtime.shutdown()?;
    Ok(())
}

fn main() -> Result<()> {
    match env::args().nth(1).as_deref() {
        None => compare_results(),
        Some("--speed") => speed::compare(),
        Some(other) => Err(format!("the only option is --speed, not {other}").into()),
    }
}
