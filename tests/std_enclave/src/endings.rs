//! The ways in which a worker fails its enclave.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{panic, process};

use fastsgx_trusted::Worker;

use crate::SECRET;

crate::cases!(panics default_hook printing_hook logging_hook flushed_later aborts exits exhausts);

fn panics(_: &mut Worker) {
    log::info!("the last line");
    panic!("{SECRET}");
}

fn default_hook(worker: &mut Worker) {
    drop(panic::take_hook());
    panics(worker);
}

fn printing_hook(worker: &mut Worker) {
    panic::set_hook(Box::new(|info| println!("{info}")));
    panics(worker);
}

fn logging_hook(worker: &mut Worker) {
    panic::set_hook(Box::new(|info| log::error!("{info}")));
    panics(worker);
}

/// One worker's hook leaves the text in the buffer of standard output, which the other flushes at its end.
fn flushed_later(worker: &mut Worker) {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if HAS_STARTED.swap(true, SeqCst) {
        panic::set_hook(Box::new(|info| print!("{}", info.payload_as_str().unwrap())));
        panics(worker);
    }
    assert!(worker.recv(None, None).is_err());
}

fn aborts(_: &mut Worker) {
    process::abort();
}

fn exits(_: &mut Worker) {
    process::exit(0);
}

fn exhausts(_: &mut Worker) {
    assert!(Vec::<u8>::new().try_reserve(black_box(123_456_789)).is_err());
    black_box(vec![1_u8; 123_456_789]);
}
