//! What workers cost while they wait for nothing.

use std::time::Duration;

use bench_support::cpus::{load_over, Pinned};
use fastsgx_untrusted::{initialize, Eid, Enclave, Error, Mid, Worker};

use super::Findings;
use crate::report::Figure;
use crate::Bench;

const WORKERS: u32 = 8;

pub fn run(bench: &Bench) -> Findings {
    let _confined = Pinned::to(&[bench.cpus.leader, bench.cpus.follower]);
    let enclaves = (0..WORKERS).map(|_| Enclave::native(answer));
    let (runtime, mut main) = initialize(enclaves).expect("initialize");
    for eid in 1..=WORKERS {
        runtime.new_worker(Eid(eid)).expect("new_worker");
    }

    // The window opens at the last reply, and spans several of the sleepers' timeouts.
    let window = Duration::from_millis(bench.size(3200, 20));
    call_each(&mut main);
    let percent = 100.0 * load_over(window);
    call_each(&mut main);
    runtime.shutdown().expect("shutdown");

    println!("  The process used {percent:.3}% of a core over {window:?}.");
    let what = "Eight idle workers: share of a core";
    vec![Figure::percent(what, percent)].into()
}

fn answer(worker: &mut Worker) -> Result<(), Error> {
    loop {
        let call = worker.recv(None, None)?;
        worker.send(call.from, call.mid, worker.eid().0.into())?;
    }
}

/// Shows that every worker is alive.
fn call_each(main: &mut Worker) {
    for eid in 1..=WORKERS {
        main.send(Eid(eid), Mid(0), 0).expect("send");
        assert_eq!(main.recv(None, None).expect("recv").value, u64::from(eid));
    }
}
