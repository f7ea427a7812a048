//! A large buffer there and back, against the same four copies made with `memcpy`.

use fastsgx_untrusted::Idle;

use super::Findings;
use crate::contenders::{memcpy::Memcpy, wait::Wait};
use crate::field::Role;
use crate::report::{print_table, Figure};
use crate::work::Echo;
use crate::Bench;

pub fn run(bench: &Bench) -> Findings {
    let plain = Wait::TIGHT.map(|wait| bench.linked(wait, Echo, || Memcpy::link(wait)));
    let outcomes = bench.compare_and_sample(&mut [
        bench.enter("memcpy through shared memory", Role::Floor, plain),
        bench.fastsgx("FastSGX", Some(Idle::Spin), Echo),
    ]);
    let (plain, fastsgx) = (&outcomes[0], &outcomes[1]);
    print_table("ns a trip", &outcomes, plain);
    let what = "32 KiB there and back: time over memcpy";
    vec![Figure::ratio(what, fastsgx.over(plain))].into()
}
