//! The printed results.

use std::fmt;
use std::thread::available_parallelism;

use fastsgx_untrusted::Mode;
use maps_driver::{Layout, Mix, Site};
use maps_enclave::maps::Capacity;
use maps_enclave::protocol::VALUE_LEN;
use maps_enclave::Structure;

use crate::measure::{Latency, Measurement, SAMPLE_EVERY};

const COLUMNS: [&str; 7] =
    ["get/put", "ops/s", "mean µs", "get p50", "get p99", "put p50", "put p99"];

/// The results of a whole run.
pub struct Table {
    pub site: Site,
    pub rounds: usize,
    pub sections: Vec<Section>,
}

/// The results of one layout.
pub struct Section {
    pub layout: Layout,
    pub keys: Capacity,
    pub rows: Vec<(Mix, Measurement)>,
}

/// Names a map, its layout and its size.
pub fn title(layout: Layout, keys: Capacity) -> String {
    let name = |structure: Structure| format!("{structure:?}").to_lowercase();
    let map = match layout {
        Layout::OneEnclave(structure) => format!("{}, one enclave", name(structure)),
        Layout::TwoEnclaves(structure) => format!("{}, two enclaves", name(structure)),
        Layout::TwoEnclavesOneVisited(structure) => {
            format!("{}, two enclaves, one visited", name(structure))
        }
        Layout::SharedHashmap(workers) => {
            format!("lock-free hashmap, one {workers}-worker enclave")
        }
    };
    format!("{map}, {} keys", grouped(keys.get() as u64))
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let site = &self.site;
        let enclaves = match site {
            Site::Native => "plain threads, with no SGX and no protection",
            Site::Signed { mode: Mode::Hardware, .. } => "signed, and protected by SGX",
            Site::Signed { .. } => "signed, in Intel's simulator, with no protection",
        };
        writeln!(
            f,
            "\nFastSGX maps, {site}: the enclaves are {enclaves}.\n\
             8-byte keys, {VALUE_LEN}-byte values. Latencies are in µs.\n"
        )?;
        line(f, COLUMNS)?;
        for section in &self.sections {
            section.print(f, site)?;
        }
        write!(
            f,
            "\nEvery get matched a plain map. A round is as many operations as the map has keys.\n\
             ops/s, mean: the median round of {}, timed until its last put was applied.\n\
             p50, p99:    how long the caller was held, for 1 operation in {SAMPLE_EVERY}. \
             A put does not wait.\n\
             The hashmaps use separate chaining, and the treemap is alloc's BTreeMap.",
            self.rounds
        )
    }
}

impl Section {
    fn print(&self, f: &mut fmt::Formatter<'_>, site: &Site) -> fmt::Result {
        write!(f, "{} ({site}", title(self.layout, self.keys))?;
        let threads = 1 + self.layout.roles().len() * self.layout.workers();
        match available_parallelism() {
            Ok(cores) if cores.get() < threads => {
                let plural = if cores.get() == 1 { "" } else { "s" };
                writeln!(f, "; {threads} threads share {cores} core{plural})")?;
            }
            _ => writeln!(f, ")")?,
        }
        for (mix, figures) in &self.rows {
            let totals = [
                mix.to_string(),
                grouped(figures.throughput as u64),
                format!("{:.2}", 1e6 / figures.throughput),
            ];
            let latencies = [figures.get, figures.put].into_iter().flat_map(cells);
            line(f, totals.into_iter().chain(latencies))?;
        }
        Ok(())
    }
}

fn line(f: &mut fmt::Formatter<'_>, cells: impl IntoIterator<Item: fmt::Display>) -> fmt::Result {
    for cell in cells {
        write!(f, " {cell:>10}")?;
    }
    writeln!(f)
}

fn cells(latency: Option<Latency>) -> [String; 2] {
    match latency {
        Some(Latency { p50, p99 }) => [p50, p99].map(|t| format!("{:.2}", t.as_secs_f64() * 1e6)),
        None => ["-", "-"].map(String::from),
    }
}

/// `number` with commas between its thousands.
fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}
