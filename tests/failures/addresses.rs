//! A runtime fits in the addresses that `ulimit -v` leaves it, and keeps all its limits.

use rustix::process::Resource;
use test_support::*;

use crate::process::{status_bytes, with_limit};

const LONG: usize = 1 << 20;

/// Sends messages of `len` bytes until `to` is full, and returns their number.
fn fill(worker: &mut Worker, to: Eid, len: usize) -> usize {
    let bytes = vec![to.0 as u8; len];
    (0..).take_while(|&value| worker.try_send_bytes(to, A, value, &bytes).is_ok()).count()
}

#[on_every_enclave(alone)]
fn sixteen_enclaves_run_with_the_defaults_in_four_gib() {
    die_if_hung();
    with_limit(Resource::As, 4 << 30, || {
        let mut rig = launch(config(), [ECHO; 16]);
        for eid in (1..=16).map(Eid) {
            rig.runtime.new_worker(eid).unwrap();
            rig.post_bytes(eid, A, 0..1, LONG);
            assert!(rig.recv(eid, A).buffer.unwrap().to_vec() == payload(0, LONG));
        }
        rig.runtime.shutdown().unwrap();
    });
}

#[test]
fn every_domain_of_a_small_region_has_its_whole_quotas() {
    let mut rig = launch(config().address_budget(1 << 30), []);
    for len in [1024, 16 << 10, LONG] {
        assert_eq!(fill(&mut rig.host, HOST, len), (16 << 20) / len);
    }
    assert_eq!(drain(&mut rig.host, None, None).len(), 16_384 + 1024 + 16);
    rig.post(HOST, A, 0..65_536);
    assert_eq!(rig.host.try_send(HOST, A, 0), Err(Error::Full));
}

/// The flooded domains take every extension that there is, so another has only its own buffers.
#[test]
fn flooded_domains_hold_up_no_other_and_their_extensions_come_back() {
    let idle = std::iter::repeat_n(Enclave::native(|_| Ok(())), 16);
    let config = config().buffer_quota(4 * LONG).max_workers(4).address_budget(0);
    let mut rig = Rig::new(config, idle).unwrap();
    let lens = [LONG, LONG / 2, LONG / 4, LONG / 8];
    let mut flood = |eid| lens.map(|len| fill(&mut rig.host, Eid(eid), len));
    let sent = Vec::from_iter((1..=16).map(&mut flood));
    assert_eq!((sent[0], sent[15]), ([4, 8, 16, 32], [1; 4]));
    for value in 0..20 {
        rig.post_bytes(HOST, B, value..value + 1, LONG);
        assert!(rig.recv(HOST, B).buffer.unwrap().to_vec() == payload(value, LONG));
    }

    rig.restart(E1);
    assert_eq!(fill(&mut rig.host, HOST, LONG), 4);
    for _ in 0..4 {
        assert!(rig.recv(HOST, A).buffer.unwrap().to_vec() == [0; LONG]);
    }
}

#[test]
fn a_few_buffers_of_many_sizes_borrow_only_what_they_need() {
    let idle = std::iter::repeat_n(Enclave::native(|_| Ok(())), 16);
    let mut rig = Rig::new(config().address_budget(1 << 30), idle).unwrap();
    for eid in (1..=16).map(Eid) {
        for (len, count) in [(LONG, 2), (LONG / 2, 3), (LONG / 4, 5), (LONG / 8, 9)] {
            (0..count).for_each(|_| rig.host.try_send_bytes(eid, A, 0, &vec![0; len]).unwrap());
        }
    }
}

#[in_own_process]
fn eight_enclaves_take_a_quarter_of_the_addresses_that_are_allowed() {
    let idle = std::iter::repeat_n(Enclave::native(|_| Ok(())), 8);
    let before = status_bytes("VmSize");
    let _runtime = with_limit(Resource::As, 4 << 30, || config().initialize(idle).unwrap());
    assert!(status_bytes("VmSize") - before <= (1024 + 8) << 20);
}
