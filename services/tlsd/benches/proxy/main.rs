//! `fastsgx-tlsd` against the same proxy with rustls in no enclave, and against HAProxy.
//!
//! Each proxy is a process. The clients and the backend are a thread each of this one, and nothing is
//! pinned. `FASTSGX_IMAGES` names the folder of a signed image. `--quick` only checks that all works,
//! and a word such as `bulk` or `idle` chooses the measurements whose names have it.

mod backend;
mod load;

use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use bench_support::stats::Distribution;
use fastsgx_tls::{Certificate, Key, Port, Relay, Server};
use test_support::tls::{address_after, Folder};
use test_support::{await_true, find, number_after, Process};

use load::{Load, Work};

/// With this argument and a backend, this program is the proxy in no enclave.
const BASELINE: &str = "--baseline";

const WORKS: [(&str, Work); 3] = [
    (
        "Keep-alive requests of 4 KiB, 64 connections",
        Work { connections: 64, answer_len: 4096, reconnects: false },
    ),
    (
        "Full handshakes on P-256, 16 at a time",
        Work { connections: 16, answer_len: 1, reconnects: true },
    ),
    (
        "One bulk transfer, in answers of 16 MiB",
        Work { connections: 1, answer_len: 16 << 20, reconnects: false },
    ),
];

struct Contender {
    name: &'static str,
    process: Process,
    address: SocketAddr,
}

fn serve_baseline(backend: SocketAddr) {
    let key = Key::from_pkcs8(&fs::read("key.der").unwrap()).unwrap();
    let certificate = Certificate::issued(&key, &fs::read("certificate.pem").unwrap()).unwrap();
    let server =
        Server::new(Port(0), certificate).max_connections(fastsgx_tlsd_enclave::MAX_CONNECTIONS);
    let (runtime, _) = fastsgx_untrusted::initialize([]).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    eprintln!("serving at {}", listener.local_addr().unwrap());
    Relay::new(listener)
        .backend([backend])
        .start_without_enclave(&runtime, server)
        .unwrap()
        .join()
        .unwrap();
}

fn start_contenders(folder: &Folder, backend: SocketAddr) -> Vec<Contender> {
    let key = Key::generate().unwrap();
    folder.write("key.der", key.pkcs8());
    folder.write("request.pem", key.signing_request(&["localhost", "127.0.0.1"]).unwrap());
    folder.issue("request.pem", "certificate.pem");
    let mut baseline = Command::new(env::current_exe().unwrap());
    let process = Process::start(
        baseline.args([BASELINE, &backend.to_string()]).current_dir(folder.path("")),
    );
    await_true("the baseline serves", || process.errors().ends_with('\n'));
    let address = address_after(&process, "serving at ");
    let mut contenders = vec![Contender { name: "rustls in no enclave", process, address }];

    let image = bench_support::signed_image("fastsgx-tlsd-enclave");
    let (process, address) = folder.certified_tlsd(&image, "store", backend, "");
    contenders.push(Contender { name: "fastsgx-tlsd", process, address });

    if find("haproxy").is_some() {
        Process::run(
            &mut folder.command("openssl pkey -inform DER -in key.der -out certificate.pem.key"),
        );
        let (process, address) =
            folder.haproxy(&format!("ssl crt certificate.pem\nserver backend {backend}"));
        contenders.push(Contender { name: "HAProxy, one thread", process, address });
    } else {
        println!("HAProxy is skipped, because it is not installed");
    }
    contenders
}

/// Lets the contenders take turns, and prints each one's rate and its ratio to the first's.
fn compare(contenders: &[Contender], work: Work, rounds: usize, turn: Duration) {
    let mut loads = Vec::from_iter(contenders.iter().map(|it| Load::new(it.address, work)));
    // For each contender and round, the answers a second and its microseconds of CPU for each.
    let mut series = vec![Vec::<[f64; 2]>::new(); contenders.len()];
    for round in 0..rounds {
        for index in (0..contenders.len()).map(|at| (at + round) % contenders.len()) {
            let process = &contenders[index].process;
            let (start, cpu) = (Instant::now(), process.cpu_time());
            let answers = loads[index].run(turn) as f64;
            let cpu = (process.cpu_time() - cpu).as_secs_f64();
            series[index].push([answers / start.elapsed().as_secs_f64(), cpu * 1e6 / answers]);
        }
    }
    for (contender, own) in contenders.iter().zip(&series) {
        let [rate, cpu] =
            [0, 1].map(|at| Distribution::from_iter(own.iter().map(|it| it[at])).median());
        let share =
            Distribution::from_iter(own.iter().zip(&series[0]).map(|(a, b)| 100.0 * a[0] / b[0]));
        let [low, median, high] = [0.25, 0.5, 0.75].map(|at| share.interpolated(at));
        let name = contender.name;
        println!("  {name:<22}{rate:>9.0} a second{median:>6.0}% ({low:.0} to {high:.0}){cpu:>10.1} µs of CPU each");
    }
}

fn measure_idle(contender: &Contender, connections: usize, window: Duration) {
    let Contender { name, process, address } = contender;
    let resident = || {
        number_after(
            &fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap(),
            "VmRSS:",
        )
    };
    let before = resident();
    let open = Load::new(*address, Work { connections, answer_len: 1, reconnects: false });
    let (each, cpu) = ((resident() - before) / connections as f64, process.cpu_time());
    thread::sleep(window);
    let load = 100.0 * (process.cpu_time() - cpu).as_secs_f64() / window.as_secs_f64();
    println!("  {name:<22}{load:>9.3}% of a core{each:>8.1} KiB more resident memory each");
    drop(open);
    await_true("the backend has closed them too", || {
        fs::read_dir("/proc/self/fd").is_ok_and(|it| it.count() < 50)
    });
}

fn main() {
    let descriptors = fastsgx_daemon::raise_file_limit();
    let arguments = Vec::from_iter(env::args().skip(1));
    if arguments.first().is_some_and(|it| it == BASELINE) {
        return serve_baseline(arguments[1].parse().unwrap());
    } else if find("openssl").is_none() {
        return println!("skipped, because OpenSSL is not installed");
    }
    let is_quick = arguments.iter().any(|it| it == "--quick");
    let (rounds, turn, idle) = if is_quick { (1, 20, 100) } else { (21, 200, 10_000) };
    let turn = Duration::from_millis(turn);
    println!(
        "{}, {}; medians and quartiles of {rounds} rounds",
        bench_support::label(),
        bench_support::cpus::model()
    );

    let (folder, backend) = (Folder::default(), backend::start());
    let contenders = start_contenders(&folder, backend);
    // Each takes two descriptors here and in the proxy, and HAProxy keeps some in reserve.
    let idle = idle.min((descriptors - 100) / 2);
    let words = Vec::from_iter(arguments.iter().filter(|it| !it.starts_with('-')));
    let is_chosen = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(*word));
    if is_chosen("idle") {
        println!("{idle} idle connections");
        contenders.iter().for_each(|contender| measure_idle(contender, idle, 25 * turn));
    }
    for (name, work) in WORKS.into_iter().filter(|(name, _)| is_chosen(name)) {
        println!("{name}");
        compare(&contenders, work, rounds, turn);
    }
}
