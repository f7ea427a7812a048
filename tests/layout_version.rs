//! Builds that differ in the region's layout must differ in its version, or they would accept each
//! other's regions.

use std::fmt::Write;
use std::sync::Arc;

use fastsgx_common::internal::{
    Control, Domain, Health, Layout, Limits, Region, WorkerIndex, MAX_DOMAINS, VERSION,
};
use fastsgx_common::{Eid, Mid, Worker};
use fastsgx_untrusted::internal::map_region;
use test_support::NoExits;

/// The digest of each version that has had this test. When the layout changes, raise `VERSION` and
/// add a line. Never change one.
const DIGESTS: [(u32, u64); 2] = [(2, 0x3178_6877_8a51_533c), (3, 0x1e66_8504_5de7_8fb9)];

const SMALL: Limits = Limits {
    enclaves: 1,
    max_clients: 1,
    max_workers: 4,
    queue_capacity: 64,
    segment_slots: 8,
    max_buffer_len: 64 << 10,
    buffer_quota: 128 << 10,
    client_queue_capacity: 32,
    client_buffer_quota: 1024,
    address_budget: 0,
    never_sleep: false,
    pauses_per_micro: 3,
};

/// Leaves every kind of slot, reply and owner in the region.
fn converse(caller: &mut Worker, callee: &mut Worker) -> impl Sized {
    let (to, long) = (callee.eid(), [7; 64 << 10]);
    let lens = [3, 100, long.len(), long.len(), long.len()];
    let calls = lens.map(|_| caller.try_start_call(to, Mid(1), b"request").unwrap());
    for len in lens {
        let request = callee.try_recv_request(None, None).unwrap().unwrap();
        callee.reply(request, &long[..len]).unwrap();
    }
    let [dropped, handed_on] = [(); 2].map(|()| caller.try_start_call(to, Mid(2), &long[..80]));
    drop((callee.try_recv_request(None, None), caller.watch_call(handed_on.as_ref().unwrap())));
    caller.try_notify(to, Mid(3), b"note").unwrap();
    caller.try_send(to, Mid(4), 5).unwrap();
    caller.try_send_batch(to, &[(Mid(6), 7), (Mid(8), 9)]).unwrap();
    for len in [5, 64, 65] {
        caller.try_send_bytes(to, Mid(10), 11, &long[..len]).unwrap();
    }
    caller.watch(caller.interest_in_messages());
    (calls, dropped, handed_on)
}

/// The words of a small region that has been used, other than the version.
fn used_region() -> String {
    let layout = Layout::new(SMALL).unwrap();
    let (len, platform) = (layout.bytes(), Arc::new(NoExits));
    let (memory, address) = map_region(len).unwrap();
    let (enclave, client) = (Eid(1), Eid(MAX_DOMAINS + 2));
    let host = Control::format(memory.clone(), layout, platform.clone());
    host.set_health(enclave, Health::Failed).unwrap();
    host.renew(enclave, WorkerIndex(3)).unwrap();
    host.set_health(enclave, Health::Running).unwrap();
    host.write_startup(enclave, b"start-up bytes").unwrap();
    host.admit(client).unwrap();
    let view = |eid| Control(Region::attach(memory.clone(), eid, platform.clone()).unwrap().into());
    let mut indices = (0..).map(WorkerIndex);
    let [mut host, mut enclave, mut client] = [host, view(enclave), view(client)].map(|view| {
        let index = indices.next().filter(|&index| view.claim_worker_index(index)).unwrap();
        Domain::new(view.0).unwrap().worker(index, Box::new(())).unwrap()
    });
    let _open = (converse(&mut host, &mut client), converse(&mut client, &mut enclave));

    // SAFETY: `memory` keeps the region mapped, and no other thread writes it.
    let words = unsafe { std::slice::from_raw_parts(address as *const u64, len / 8) };
    let used = words.iter().enumerate().skip(1).filter(|&(_, &word)| word != 0);
    used.fold(String::new(), |text, (at, word)| text + &format!("{at} {word}\n"))
}

/// Where everything lies, as numbers alone, so that renaming a field changes nothing.
fn offsets() -> String {
    let many = Limits { enclaves: 16, max_clients: 500, ..Limits::DEFAULT };
    let mut numbers = String::new();
    for limits in
        [SMALL, Limits::DEFAULT, many, Limits { max_clients: 0, address_budget: 2 << 30, ..many }]
    {
        let text = format!("{:?}", Layout::new(limits).unwrap());
        let digits =
            text.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty());
        digits.for_each(|run| write!(numbers, "{run} ").unwrap());
    }
    numbers
}

/// The standard library's hasher may change with the compiler.
fn fnv1a(text: String) -> u64 {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, mix)
}

#[test]
fn the_version_changes_with_the_layout() {
    let digest = fnv1a(offsets() + &used_region());
    assert!(DIGESTS.windows(2).all(|pair| pair[0].0 < pair[1].0), "a version has two layouts");
    assert_eq!(
        DIGESTS.last(),
        Some(&(VERSION as u32, digest)),
        "if the layout has changed, raise VERSION and add its digest"
    );
}
