//! Operations through the module against the same library called directly, OpenSSL and SoftHSM; and
//! Apache with its key in the store against a key in a file.
//!
//! `cargo bench -p fastsgx-keystore --bench keys [-- [--quick] [signatures] [operations] [apache]]`. With
//! `FASTSGX_IMAGES`, the enclave is a signed one.

use std::env;

use bench_support::rounds::Series;
use bench_support::{label, signed_image};
use test_support::keystore::installed::{has_all, Need, TOOLS};
use test_support::keystore::Backend;

mod apache;
mod libcrypto;
mod module;
mod operations;
mod signatures;
mod timing;

/// Its arguments are what holds the keys, and whether to run the code without measuring it.
type Section = fn(&Backend, bool);

const SECTIONS: [(&str, &[Need], Section); 3] = [
    ("signatures", signatures::NEEDS, signatures::run),
    ("operations", operations::NEEDS, operations::run),
    ("apache", apache::NEEDS, apache::run),
];

/// Prints a table of contenders, of which the first is ours.
fn compare(title: &str, names: &[&str], series: &[Series]) {
    println!("\n{title}, medians of {} rounds\n", series[0].0.len());
    println!("| With | µs | A second | The store's rate against it | Quartiles |");
    println!("| --- | --- | --- | --- | --- |");
    for (index, (name, own)) in names.iter().zip(series).enumerate() {
        print!("| {name} | {:.1} | {:.0} |", own.nanos() / 1e3, 1e9 / own.nanos());
        if index == 0 {
            println!(" | |");
            continue;
        }
        let ratios = own.over(&series[0]);
        let [low, median, high] = [ratios.quantile(0.25), ratios.median(), ratios.quantile(0.75)]
            .map(|ratio| (ratio - 1.0) * 100.0);
        println!(" {median:+.1}% | {low:+.1}% to {high:+.1}% |");
    }
}

fn main() -> Result<(), String> {
    let (options, names): (Vec<_>, Vec<_>) =
        env::args().skip(1).partition(|word| word == "--quick" || word == "--bench");
    if let Some(name) = names.iter().find(|name| SECTIONS.iter().all(|known| known.0 != *name)) {
        return Err(format!(
            "{name:?} is no option; there are --quick, signatures, operations and apache"
        ));
    }
    // `cargo test` passes no `--bench`.
    let is_quick = options != ["--bench"];
    let (image, label) = (signed_image("fastsgx-keystore-enclave"), label());
    let backend = image.map_or(Backend::Native, |(image, mode)| Backend::Signed(image, mode));
    println!("Key store: {label}. Processor: {}.", bench_support::cpus::model());

    for (name, needs, run) in SECTIONS {
        if !names.is_empty() && !names.contains(&name.into()) {
            continue;
        }
        if has_all(TOOLS) && has_all(needs) {
            run(&backend, is_quick);
        } else {
            println!("\n{name} is skipped, because it needs all of {TOOLS:?} and {needs:?}");
        }
    }
    Ok(())
}
