//! The region as the kernel sees it. Each test runs alone, so that it sees only its own.

use std::fs;

use test_support::*;

const NAME: &str = "/memfd:fastsgx ";

/// The resident KiB of the region, if it is mapped.
fn resident_kib() -> Option<u64> {
    let smaps = fs::read_to_string("/proc/self/smaps").unwrap();
    let mappings = smaps.split(NAME).skip(1).map(|mapping| {
        let rss = mapping.lines().find_map(|line| line.strip_prefix("Rss:"));
        rss.unwrap().trim_end_matches("kB").trim().parse::<u64>().unwrap()
    });
    mappings.reduce(|sum, kib| sum + kib)
}

#[on_every_enclave(alone)]
fn the_region_goes_with_its_last_handle() {
    // The first signed enclave loads the simulator, which stays.
    drop(launch(config(), [ECHO]));
    let descriptors = Resources::now().descriptors;
    for buffer_last in [false, true] {
        let mut rig = with_echo(config());
        // The host ends with a passed-over buffer, which must not keep the region.
        rig.post_bytes(HOST, A, 0..1, PAGE);
        rig.post_bytes(E1, B, 0..1, PAGE);
        let buffer: Box<dyn Send> = Box::new(rig.recv(E1, B).buffer.unwrap());
        let worker: Box<dyn Send> = Box::new(rig.runtime.host_worker().unwrap());
        let (first, last) = if buffer_last { (worker, buffer) } else { (buffer, worker) };
        drop((rig, first));
        assert!(resident_kib().is_some());
        drop(last);
        assert_eq!(resident_kib(), None);
        assert_eq!(Resources::now().descriptors, descriptors);
    }
}

#[on_every_enclave(alone)]
fn untouched_memory_costs_nothing() {
    for config in [config(), config().queue_capacity(1 << 20).buffer_quota(256 << 20)] {
        let mut rig = launch(config, [ECHO, ECHO]);
        for eid in [E1, E2] {
            rig.runtime.new_worker(eid).unwrap();
            rig.ping(eid);
        }
        let kib = resident_kib().unwrap();
        assert!(kib < 2048, "{kib} KiB are resident");
    }
}

#[in_own_process]
fn memory_is_reused_while_the_queue_stays_short() {
    let mut rig = launch(config(), []);
    let mut resident_after = |rounds| {
        for _ in 0..rounds {
            rig.post(HOST, A, 0..100);
            rig.post_bytes(HOST, A, 100..101, PAGE);
            assert_eq!(drain(&mut rig.host, None, None).len(), 101);
        }
        resident_kib().unwrap()
    };
    let warm = resident_after(1000);
    assert_eq!(resident_after(2000), warm);
}
