//! An async call beside many that stay open, against one alone.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use bench_support::cpus::Pinned;
use bench_support::rounds::{alternate, Contender, Turn};
use fastsgx_untrusted::{initialize, AsyncWorker, Eid, Enclave, Error, Mid, Payload, Runtime};

use super::Findings;
use crate::report::Figure;
use crate::Bench;

const ENCLAVE: Eid = Eid(1);
const ECHO: Mid = Mid(0);
/// A request that is never answered.
const KEEP: Mid = Mid(1);
/// How long an echo takes. It outlasts the caller's spin, so that the async worker's thread wakes it.
const WORK: Duration = Duration::from_micros(3);

type OpenCall = Pin<Box<dyn Future<Output = Result<Payload, Error>>>>;

struct Caller {
    worker: AsyncWorker,
    _open: Vec<OpenCall>,
    _runtime: Runtime,
}

impl Caller {
    fn beside(bench: &Bench, open: u64) -> Self {
        let enclave = Enclave::native(|worker| {
            let mut kept = Vec::new();
            loop {
                let (request, start) = (worker.recv_request(None, None)?, Instant::now());
                if request.mid == KEEP {
                    kept.push(request);
                    continue;
                }
                while start.elapsed() < WORK {}
                let bytes = request.payload.to_vec();
                worker.reply(request, &bytes)?;
            }
        });
        let (runtime, _) = initialize([enclave]).expect("initialize");
        let worker = runtime.async_worker().expect("async_worker");
        let _pinned = Pinned::to(&[bench.cpus.follower]);
        runtime.new_worker(ENCLAVE).expect("new_worker");
        let start = |_| {
            let worker = worker.clone();
            let mut call: OpenCall = Box::pin(async move { worker.call(ENCLAVE, KEEP, &[]).await });
            assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            call
        };
        Caller { _open: (0..open).map(start).collect(), worker, _runtime: runtime }
    }
}

impl Contender for Caller {
    fn turn(&mut self, count: u64) -> Turn {
        let start = Instant::now();
        for number in (0..count).map(u64::to_le_bytes) {
            let reply = futures::executor::block_on(self.worker.call(ENCLAVE, ECHO, &number));
            assert_eq!(reply.expect("call").to_vec(), number);
        }
        let turn = Turn::new(count, start.elapsed());
        // The enclave's worker spins on for a while.
        std::thread::sleep(turn.elapsed.min(Duration::from_millis(3)));
        turn
    }
}

pub fn run(bench: &Bench) -> Findings {
    let [mut alone, mut beside] =
        [0, bench.size(20_000, 100)].map(|open| Caller::beside(bench, open));
    let series = alternate(&bench.plan, &mut [&mut alone, &mut beside]);
    println!(
        "  ns a call: {:.0} alone, {:.0} beside the open ones",
        series[0].nanos(),
        series[1].nanos()
    );
    let what = "An async call beside 20,000 open ones: time over one alone";
    vec![Figure::ratio(what, series[1].over(&series[0]).median())].into()
}
