//! No key is left in memory that a session gives back to the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use fastsgx_trusted::channel::Session;
use ring::aead::{LessSafeKey, UnboundKey, AES_256_GCM};

use crate::foreign::Foreign;
use crate::pair::{policy, responder, ALICE, BOB};

/// What was in the blocks that this thread freed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Freed {
    with_a_secret: usize,
    ciphers: usize,
    ciphers_not_all_zeros: usize,
}

thread_local! {
    /// The secrets to look for.
    static WATCH: Cell<Option<([[u8; 32]; 3], Freed)>> = const { Cell::new(None) };
    static LARGEST: Cell<usize> = const { Cell::new(0) };
}

struct Searching;

// SAFETY: `System` does the work, with the arguments unchanged.
unsafe impl GlobalAlloc for Searching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps this method's contract, which is `System`'s too.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LARGEST.set(LARGEST.get().max(layout.size()));
        if let Some((secrets, mut freed)) = WATCH.get() {
            // SAFETY: the block is still allocated, and was zeroed when it was.
            let bytes = unsafe { std::slice::from_raw_parts(block, layout.size()) };
            let has = |secret: &[u8; 32]| bytes.windows(16).any(|window| *window == secret[..16]);
            let is_cipher = layout == Layout::new::<LessSafeKey>();
            freed.with_a_secret += usize::from(secrets.iter().any(has));
            freed.ciphers += usize::from(is_cipher);
            freed.ciphers_not_all_zeros +=
                usize::from(is_cipher && bytes.iter().any(|&byte| byte != 0));
            WATCH.set(Some((secrets, freed)));
        }
        // SAFETY: `block` came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Searching = Searching;

pub fn largest_freed_by(work: impl FnOnce()) -> usize {
    LARGEST.set(0);
    work();
    LARGEST.get()
}

/// Opens a session, and watches the heap while `end` runs.
fn freed_by(end: impl FnOnce(Session, [[u8; 32]; 3])) -> Freed {
    let mut session = responder(Some(BOB), &policy(), 1);
    let (foreign, last) = Foreign::connect(&mut session, [ALICE, BOB], None);
    let secrets = [foreign.keys[0], foreign.keys[1], last.secret];
    WATCH.set(Some((secrets, Freed::default())));
    end(session, secrets);
    WATCH.take().unwrap().1
}

const BOTH_WIPED: Freed = Freed { with_a_secret: 0, ciphers: 2, ciphers_not_all_zeros: 0 };

#[test]
fn a_drop_wipes_the_keys() {
    assert_eq!(freed_by(|session, _| drop(session)), BOTH_WIPED);
}

#[test]
fn a_fault_wipes_the_keys_at_once() {
    let freed = freed_by(|mut session, _| {
        session.open(b"", &mut [8; 40]).unwrap_err();
        std::mem::forget(session);
    });
    assert_eq!(freed, BOTH_WIPED);
}

#[test]
fn a_reset_that_is_given_up_leaves_no_secret() {
    assert_eq!(freed_by(|mut session, _| session.reset().unwrap()), BOTH_WIPED);
}

#[test]
fn the_search_finds_a_cipher_that_is_not_wiped() {
    let freed = freed_by(|session, [key, ..]| {
        let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).unwrap());
        drop(std::hint::black_box(Box::new(cipher)));
        std::mem::forget(session);
    });
    assert_eq!((freed.ciphers, freed.ciphers_not_all_zeros), (1, 1));
    let freed = freed_by(|_, [.., secret]| drop(std::hint::black_box(Box::new(secret))));
    assert_eq!(freed.with_a_secret, 1);
}
