//! Small requests that cost far more heap or stack than their bytes.

use std::thread;

use fastsgx_common::internal::{Layout, Limits, Seat};
use fastsgx_common::Eid;
use fastsgx_trusted::service;
use fastsgx_trusted::service::Dispatcher;
use serde::{Deserialize, Serialize};

use crate::harness::heap;
use crate::harness::region::{World, SMALL};
use crate::harness::service::{number, Method, Role, Stage};
use crate::harness::zoo::MAX_LEN;

/// What `Flaw::Oversized` allows, and the request's own copy.
const MOST_HEAP: usize = (16 + 1) * MAX_LEN;

#[track_caller]
fn assert_frugal(method: Method, bytes: &[u8]) {
    let held = Stage::with(|stage| stage.feed(method, Role::Arguments, bytes)).usage.heap;
    assert!(held <= MOST_HEAP, "{} bytes held {held} bytes of heap", bytes.len());
}

#[test]
fn a_length_reserves_no_more_than_the_budget() {
    assert_frugal(Method::Tree, &[number(2), number(8 * MAX_LEN)].concat());
}

#[test]
fn boxes_count_against_the_budget() {
    assert_frugal(Method::Boxes, &[number(4000), vec![0; 4000]].concat());
}

#[test]
fn the_nodes_of_maps_count_against_the_budget() {
    let map = [number(1), vec![0], number(0)].concat();
    assert_frugal(Method::Maps, &[number(400), map.repeat(400)].concat());
}

/// A recursive type of about 4 KiB.
#[derive(Default, Serialize, Deserialize)]
struct Page {
    next: Option<Box<Page>>,
    keys: [[u64; 16]; 32],
}

#[service]
trait Book {
    fn read(&self, page: Page);
}

struct Reader;

impl Book for Reader {
    fn read(&self, _: Page) {}
}

#[test]
fn a_deep_value_of_a_large_type_fits_an_enclaves_stack() {
    let measure = || {
        let limits = Limits { max_buffer_len: 2 * MAX_LEN, ..SMALL };
        let world = World::new(&Layout::new(limits).unwrap());
        let [mut host, mut enclave] = [0, 1].map(|number| world.worker(Eid(number), Seat(number)));
        // Thirty pages that each have a next, then zeros for the last. The bytes end too soon.
        let pages = [vec![1; 30], vec![0; 1 + 4096]].concat();
        let read = BookClient(Eid(1)).read(Page::default());
        read.__send(|to, mid, good| host.try_notify(to, mid, &[&good[..8], &pages].concat()))
            .unwrap();
        let request = enclave.try_recv_request(None, None).unwrap().unwrap();
        let (outcome, usage) =
            heap::measure(|| BookDispatcher(Reader).dispatch(&mut enclave, request));
        assert!(outcome.is_err());
        usage.stack
    };
    let stack = thread::Builder::new().stack_size(64 << 20).spawn(measure).unwrap().join().unwrap();
    assert!(stack < 256 << 10, "it took {} KiB of stack", stack >> 10);
}
