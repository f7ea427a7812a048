//! A call over a channel against the same call in the clear, on a private bus of each kind.
//!
//! `cargo bench --bench dbus [-- --quick]`. With `FASTSGX_IMAGES`, the enclaves are signed ones.

use std::env;
use std::time::{Duration, Instant};

use contenders::{Clients, Contender, ECHO, PUT};
use fastsgx_dbus::Error;
use fastsgx_untrusted::Enclave;
use futures::future::try_join_all;
use test_support::dbus::{PrivateBus, Program};
use test_support::find;

mod contenders;

/// How long one contender runs before the other has its turn.
const TURN: Duration = Duration::from_millis(4);

/// A method, the bytes of its array, and how many calls are open at once.
#[derive(Clone, Copy)]
struct Work(&'static str, usize, usize);

const WORK: [Work; 10] = [
    Work(PUT, 8, 1),
    Work(PUT, 256, 1),
    Work(PUT, 1 << 10, 1),
    Work(PUT, 4 << 10, 1),
    Work(ECHO, 1 << 10, 1),
    Work(ECHO, 4 << 10, 1),
    Work(PUT, 64 << 10, 1),
    Work(PUT, 1 << 20, 1),
    Work(PUT, 64 << 10, 4),
    Work(PUT, 1 << 20, 4),
];

/// The lower quartile, the median and the upper quartile.
fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let values = bench_support::stats::Distribution::from_iter(values);
    [0.25, 0.5, 0.75].map(|share| values.quantile(share))
}

/// The microseconds for each call, over one turn. The turn's first call is not timed.
async fn turn(
    clients: &Clients,
    contender: Contender,
    Work(method, _, at_once): Work,
    bytes: &mut [u8],
) -> Result<f64, Error> {
    bytes[0] = bytes[0].wrapping_add(1);
    let bytes = &*bytes;
    clients.call(contender, method, bytes).await?;
    let start = Instant::now();
    let caller = || async move {
        let mut calls = 0;
        while calls < 2 || start.elapsed() < TURN {
            clients.call(contender, method, bytes).await?;
            calls += 1;
        }
        Ok::<u32, Error>(calls)
    };
    let calls = try_join_all((0..at_once).map(|_| caller())).await?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(calls.iter().sum::<u32>()))
}

async fn measure(address: String, enclave: Enclave, rounds: usize) -> Result<(), Error> {
    let clients = Clients::start(&address, &enclave).await?;
    println!("method     bytes  at once   clear µs  sealed µs   latency (quartiles)   clear MB/s  sealed MB/s  throughput");
    for work @ Work(method, len, at_once) in WORK {
        let mut bytes = Vec::from_iter((0..len).map(|at| (at % 251) as u8));
        let mut times = vec![[0.0; 2]; rounds];
        for (round, time) in times.iter_mut().enumerate() {
            for side in [round % 2, 1 - round % 2] {
                time[side] =
                    turn(&clients, [Contender::Clear, Contender::Sealed][side], work, &mut bytes)
                        .await?;
            }
        }
        let [clear, sealed] = [0, 1].map(|side| quartiles(times.iter().map(|time| time[side]))[1]);
        let ratios = quartiles(times.iter().map(|[clear, sealed]| sealed / clear));
        let [low, median, high] = ratios.map(|ratio| (ratio - 1.0) * 100.0);
        print!(
            "{method:6} {len:9} {at_once:8} {clear:10.1} {sealed:10.1} {median:+6.1}% ({low:+4.0} to {high:+4.0})"
        );
        if len >= 64 << 10 {
            let [clear, sealed] = [clear, sealed].map(|micros| len as f64 / micros);
            print!(" {clear:12.0} {sealed:12.0} {:+10.1}%", (1.0 / ratios[1] - 1.0) * 100.0);
        }
        println!();
    }
    Ok(())
}

fn main() -> Result<(), String> {
    let mut rounds = 51;
    for argument in env::args().skip(1) {
        match argument.as_str() {
            "--quick" => rounds = 3,
            "--bench" => {}
            other => return Err(format!("{other:?} is no option; the only one is --quick")),
        }
    }
    let enclave = match bench_support::signed_image("dbus-channel-enclave") {
        Some((image, _)) => Enclave::signed(image),
        None => Enclave::native(dbus_channel_enclave::insecure_start_routine),
    };
    let label = bench_support::label();
    for program in Program::ALL {
        if find(program.name()).is_none() {
            println!("\n{} is skipped, because it is not installed", program.name());
            continue;
        }
        println!("\n{}, {label}: medians of {rounds} alternating rounds", program.name());
        let bus = PrivateBus::start(program);
        let task = async { zruntime::spawn(measure(bus.address(), enclave.clone(), rounds)).await };
        zbus::block_on(task)
            .expect("the benchmark does not panic")
            .map_err(|error| error.to_string())?;
    }
    Ok(())
}
