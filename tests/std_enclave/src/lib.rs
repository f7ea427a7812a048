//! Uses `std` as any program would. The start-up bytes name a case, which every worker runs and which
//! panics if it finds a fault.

mod endings;
mod system;
mod text;
mod threads;

use fastsgx_trusted::{Error, Worker};

/// How many workers a case of `threads` expects.
pub const WORKERS: usize = 4;
/// What the cases that panic would give away.
pub const SECRET: &str = "the key is 1234";

pub fn start_routine(worker: &mut Worker) -> Result<(), Error> {
    let name = String::from_utf8(worker.startup_bytes().to_vec()).unwrap();
    let cases = [endings::CASES, system::CASES, text::CASES, threads::CASES].concat();
    cases.iter().find(|case| case.0 == name).expect("the case exists").1(worker);
    Ok(())
}
fastsgx_std::enclave_main!(start_routine);

type Case = (&'static str, fn(&mut Worker));

/// Lists functions as the module's `CASES`.
macro_rules! cases {
    ($($name:ident)*) => { pub(crate) const CASES: &[crate::Case] = &[$((stringify!($name), $name)),*]; };
}
use cases;
