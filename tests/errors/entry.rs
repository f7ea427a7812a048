//! An enclave checks what the host says on entry. The same cases meet an `Instance`, which needs
//! no SDK, and ECALL 0 of a signed image.

use std::ops::Range;
use std::sync::Arc;

use fastsgx_common::internal::{Control, Layout, Limits, WorkerIndex, VERSION};
use fastsgx_trusted::internal::{Ecall, Entry, Instance, Outcome, Refusal};
use fastsgx_untrusted::internal::map_region;
use test_support::NoExits;
use test_support::*;

use crate::simulator::{enclave_range, take_outcome, Simulated};

const LIMITS: Limits = Limits {
    enclaves: 2,
    max_workers: 2,
    queue_capacity: 4,
    segment_slots: 4,
    max_buffer_len: 64,
    buffer_quota: 64,
    ..Limits::DEFAULT
};

/// The entry to a new, valid region that stays mapped. Its worker indices are not prepared, so a worker
/// finds itself stopped.
fn valid_entry() -> Entry {
    let layout = Layout::new(LIMITS).unwrap();
    let len = layout.bytes();
    let (memory, region) = map_region(len).unwrap();
    std::mem::forget(memory.clone());
    Control::format(memory, layout, Arc::new(NoExits));
    Entry { region, len, eid: E1, worker_index: WorkerIndex(0) }
}

/// An enclave that has not been entered yet.
struct Subject {
    range: Range<usize>,
    enter: Box<dyn Fn(Entry) -> Result<(), Refusal>>,
}

impl Subject {
    /// Its memory holds a valid region, so nothing but the check keeps it from using that.
    fn instance() -> Self {
        let (instance, Entry { region: start, len, .. }) = (Instance::new(), valid_entry());
        let is_outside = move |at, count| start + len <= at || at + count <= start;
        let enter = move |entry| {
            // SAFETY: each entry is malformed, inside, or within a mapping of `valid_entry`.
            unsafe { instance.enter(entry, is_outside, Arc::new(NoExits)) }.map(drop)
        };
        Subject { range: start..start + len, enter: Box::new(enter) }
    }

    fn signed() -> Self {
        let enclave = Simulated::create();
        let enter = move |entry| {
            assert_eq!(enclave.ecall(Ecall { host: 0, entry }.encode()), Ok(VERSION));
            match take_outcome() {
                Some(Outcome::Returned(Err(Error::Stopped))) => Ok(()),
                Some(Outcome::Refused(refusal)) => Err(refusal),
                other => panic!("{entry:x?} ended with {other:?}"),
            }
        };
        Subject { range: enclave_range(), enter: Box::new(enter) }
    }

    #[track_caller]
    fn assert_refuses(&self, refusal: Refusal, regions: &[(usize, usize)]) {
        for &(region, len) in regions {
            let entry = Entry { region, len, eid: E1, worker_index: WorkerIndex(0) };
            assert_eq!((self.enter)(entry), Err(refusal), "{len:#x} bytes at {region:#x}");
        }
    }
}

/// Makes each check a test on an `Instance` and on signed images. The subject must then still
/// accept a valid entry, which shows that a refusal leaves nothing behind.
macro_rules! checks {
    ($($check:ident),*) => {$(
        mod $check {
            use super::*;

            fn run(subject: Subject) {
                let valid = valid_entry();
                super::$check(&subject, valid);
                assert_eq!((subject.enter)(valid), Ok(()));
            }

            #[test]
            fn instance() {
                run(Subject::instance());
            }

            #[on_signed_enclaves(alone)]
            fn signed() {
                run(Subject::signed());
            }
        }
    )*};
}

checks!(null, misaligned, wrapping, wrong_size, inside, across_the_edge);
checks!(another_version, wrong_eid_or_worker_index, second_region);

fn null(subject: &Subject, valid: Entry) {
    subject.assert_refuses(Refusal::Malformed, &[(0, valid.len), (0, PAGE), (0, 0)]);
}

fn misaligned(subject: &Subject, valid: Entry) {
    let regions = [1, 8, PAGE / 2].map(|offset| (valid.region + offset, valid.len / 2));
    subject.assert_refuses(Refusal::Malformed, &regions);
}

fn wrapping(subject: &Subject, Entry { region, len, .. }: Entry) {
    let last_page = PAGE.wrapping_neg();
    let regions = [(last_page, PAGE), (last_page, len), (region, usize::MAX), (1 << 63, 1 << 63)];
    subject.assert_refuses(Refusal::Malformed, &regions);
}

fn wrong_size(subject: &Subject, Entry { region, len, .. }: Entry) {
    subject
        .assert_refuses(Refusal::Malformed, &[0, 8, len - 8, len - PAGE].map(|len| (region, len)));
    let too_short =
        (subject.enter)(Entry { region, len: len / 2, eid: E1, worker_index: WorkerIndex(0) });
    assert!(matches!(too_short, Err(Refusal::Invalid(Error::Corrupt { .. }))), "{too_short:?}");
}

fn inside(subject: &Subject, _: Entry) {
    let Range { start, end } = subject.range;
    let regions = [(start, end - start), (start, PAGE), (start + PAGE, PAGE), (end - PAGE, PAGE)];
    subject.assert_refuses(Refusal::NotOutside, &regions);
}

fn across_the_edge(subject: &Subject, _: Entry) {
    let Range { start, end } = subject.range;
    let (below, around) = (start - PAGE, 2 * (end - start));
    let across = [(below, 2 * PAGE), (end - PAGE, 2 * PAGE), (below, around)];
    subject.assert_refuses(Refusal::NotOutside, &across);
    // The edge is exact. These sizes are impossible, so whatever counts as outside is not read.
    subject.assert_refuses(Refusal::NotOutside, &[(start - 24, 25), (end - 1, 24)]);
    subject.assert_refuses(Refusal::Malformed, &[(start - 24, 24), (end, 24)]);
}

fn another_version(subject: &Subject, _: Entry) {
    let Entry { region, len, .. } = valid_entry();
    // SAFETY: the region is mapped and aligned, and nothing else uses it.
    unsafe { (region as *mut u64).write(VERSION + 1) };
    subject.assert_refuses(Refusal::Version(VERSION), &[(region, len)]);
}

fn wrong_eid_or_worker_index(subject: &Subject, valid: Entry) {
    for eid in [HOST, E3, Eid(u32::MAX)] {
        let refusal = Refusal::Invalid(Error::NoSuchEnclave(eid));
        assert_eq!((subject.enter)(Entry { eid, ..valid }), Err(refusal));
    }
    for worker_index in [LIMITS.max_workers as u32, u32::MAX].map(WorkerIndex) {
        let result = (subject.enter)(Entry { worker_index, ..valid });
        assert!(matches!(result, Err(Refusal::Invalid(Error::Corrupt { .. }))), "{result:?}");
    }
}

fn second_region(subject: &Subject, valid: Entry) {
    assert_eq!((subject.enter)(valid), Ok(()));
    for other in [valid_entry(), Entry { len: valid.len / 2, ..valid }, Entry { eid: E2, ..valid }]
    {
        assert_eq!((subject.enter)(other), Err(Refusal::SecondRegion), "{other:x?}");
    }
    assert_eq!((subject.enter)(Entry { worker_index: WorkerIndex(1), ..valid }), Ok(()));
}

#[on_signed_enclaves]
fn an_ecall_of_another_version_only_gives_the_enclaves_own() {
    let mut arguments = Ecall { host: 0, entry: valid_entry() }.encode();
    arguments[0] += 1;
    assert_eq!(Simulated::create().ecall(arguments), Ok(VERSION));
    assert_eq!(take_outcome(), None);
}

#[on_signed_enclaves(alone)]
fn the_ecalls_own_frame_is_checked_too() {
    const INVALID_PARAMETER: u32 = 2;
    let (enclave, Range { start, end }) = (Simulated::create(), enclave_range());
    let outside = valid_entry().region + PAGE;
    for frame in [0, outside + 4, 8usize.wrapping_neg(), start, start - 40, end - 8] {
        assert_eq!(enclave.ecall_with_frame_at(frame), INVALID_PARAMETER, "{frame:#x}");
    }
    assert_eq!(enclave.ecall_with_frame_at(outside), 0);
}
