//! The option `--stats`. It attaches to the daemon as a client, so it needs a client's admission.

use std::error::Error;
use std::io::{self, Write};
use std::path::Path;

use fastsgx_untrusted::{attach, Counters, Eid};

/// The eid of each daemon's only enclave.
const ENCLAVE: Eid = Eid(1);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// A name and a number on each line
    Plain,
    /// Prometheus's text format
    Prometheus,
}

/// A number, with its name and a sentence that describes it.
pub struct Metric {
    name: String,
    help: String,
    value: u64,
    is_counter: bool,
}

impl Metric {
    /// Returns a metric that only grows while the daemon runs.
    pub fn counter(name: &str, value: u64, help: &str) -> Self {
        Metric { name: name.into(), help: help.into(), value, is_counter: true }
    }

    /// Returns a metric that can also fall.
    pub fn gauge(name: &str, value: u64, help: &str) -> Self {
        Metric { is_counter: false, ..Metric::counter(name, value, help) }
    }

    fn render(&self, format: Format, prefix: &str) -> String {
        let Metric { name, help, value, is_counter } = self;
        match format {
            Format::Plain => format!("{name} {value}\n"),
            Format::Prometheus => {
                let (kind, suffix) =
                    if *is_counter { ("counter", "_total") } else { ("gauge", "") };
                let name = format!("{prefix}_{name}{suffix}");
                format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n")
            }
        }
    }
}

/// Prints `metrics`, and then the runtime's counters of the daemon at `socket`. In Prometheus's
/// format, each name starts with `prefix`.
pub fn print_stats(
    socket: &Path,
    format: Format,
    prefix: &str,
    mut metrics: Vec<Metric>,
) -> Result<(), Box<dyn Error>> {
    let (_attachment, worker) = attach(socket)?;
    let enclave = worker.counters(ENCLAVE)?;
    metrics.extend(of_domain("host", &worker.counters(Eid::HOST)?));
    metrics.extend(of_domain("enclave", &enclave));
    metrics.push(Metric::counter(
        "enclave_exits",
        enclave.exits,
        "Times that a worker left the enclave.",
    ));
    let text = String::from_iter(metrics.iter().map(|metric| metric.render(format, prefix)));
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn of_domain(domain: &str, now: &Counters) -> [Metric; 6] {
    [
        Metric::counter("sent", now.sent, "Messages sent by"),
        Metric::counter("received", now.received, "Messages received by"),
        Metric::counter("discarded", now.discarded, "Messages discarded by"),
        Metric::gauge("queue_depth", now.queue_depth, "Messages that wait for"),
        Metric::counter("sleeps", now.sleeps, "Sleeps of the workers of"),
        Metric::counter("wakeups", now.wakeups, "Wake-ups of the workers of"),
    ]
    .map(|metric| Metric {
        name: format!("{domain}_{}", metric.name),
        help: format!("{} the {domain}.", metric.help),
        ..metric
    })
}
