//! Logs and the standard streams.

use std::io::{stdout, Write};

use fastsgx_trusted::{Eid, Mid, Worker};

crate::cases!(print levels long flood steady);

fn print(_: &mut Worker) {
    println!("größe\t{}", 1.5);
    eprintln!("\x1b[2J\rover\u{202e}");
    for byte in "日本".bytes() {
        stdout().write_all(&[byte]).and_then(|()| stdout().flush()).unwrap();
    }
    print!("no end of line");
}

fn levels(_: &mut Worker) {
    log::error!(target: "a\nb", "one\nERROR forged\0");
    tracing::warn!(user = "ann", "two");
    log::info!("{}", "é".repeat(200_000));
    log::debug!("four");
}

fn long(_: &mut Worker) {
    log::info!("{}", "語".repeat(800_000));
}

fn flood(_: &mut Worker) {
    let thread = std::thread::current().id();
    (0..50_000).for_each(|line| log::info!("{thread:?} {line}"));
}

/// Logs each message, and answers with the number of exits that this took.
fn steady(worker: &mut Worker) {
    let exits = |worker: &Worker| worker.counters(worker.eid()).unwrap().exits;
    while let Ok(message) = worker.recv(None, None) {
        let before = exits(worker);
        log::info!("serving request {}", message.value);
        worker.send(Eid::HOST, Mid(0), exits(worker) - before).unwrap();
    }
}
