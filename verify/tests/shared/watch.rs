//! Watches every write, and fails when a segment is reused while something still names it, or
//! when a free buffer is freed.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::layout::{block, Blocks, Layout};
use crate::queue::Cursor;
use crate::raw::LEN;

/// A buffer's state is its second word, and has this value once it is freed.
const FREE: u64 = 2;

/// What names the segments of one queue.
struct Watch {
    base: usize,
    segments: Blocks,
    hazards: Blocks,
    /// The head's segment and the tail's.
    ends: [u64; 2],
    /// The hazards that were set while an end still named their segment. One that was set later
    /// protects nothing, and its worker finds that out.
    pins: BTreeMap<usize, u64>,
    reuses: usize,
    /// The state of each buffer of every domain, by its place.
    buffers: BTreeMap<usize, u64>,
}

thread_local! {
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

/// Starts to watch the new queue of the domain at `base`.
pub(crate) fn start(layout: &Layout, base: usize) {
    let (segments, hazards) = (layout.segments.offset_by(base), layout.hazards.offset_by(base));
    let places = |blocks: Blocks| (0..blocks.count).map(move |index| blocks.at(index));
    let pools = places(layout.domains).flat_map(|base| layout.buffers.map(|pool| pool.offset_by(base)));
    let buffers = pools.flat_map(places).map(|at| (at + 1, 0)).collect();
    WATCH.set(Some(Watch { base, segments, hazards, ends: [0; 2], pins: BTreeMap::new(), reuses: 0, buffers }));
}

/// Stops watching, and gives the number of segments that were reused.
pub(crate) fn stop() -> usize {
    WATCH.take().map_or(0, |watch| watch.reuses)
}

pub(crate) fn wrote(at: usize, value: u64) {
    assert!(at < LEN.get(), "a write relies on the mask to stay in the region");
    WATCH.with_borrow_mut(|watch| {
        let Some(watch) = watch else { return };
        if let Some(end) = [block::HEAD, block::TAIL].iter().position(|end| watch.base + end == at) {
            watch.ends[end] = u64::from(Cursor(value).slot()) / (watch.segments.stride as u64 / 2);
        } else if (watch.hazards.start..watch.hazards.at(watch.hazards.count)).contains(&at) {
            match value.checked_sub(1).filter(|segment| (watch.ends).contains(segment)) {
                Some(segment) => watch.pins.insert(at, segment),
                None => watch.pins.remove(&at),
            };
        } else if let Some(state) = watch.buffers.get_mut(&at) {
            assert!(std::mem::replace(state, value) != FREE || value != FREE, "a buffer was freed twice");
        }
    });
}

/// The segment that starts at `at` is about to be cleared.
pub(crate) fn reuses(at: usize) {
    WATCH.with_borrow_mut(|watch| {
        let Some(watch) = watch else { return };
        let segment = (at.wrapping_sub(watch.segments.start) / watch.segments.stride) as u64;
        assert!(!watch.ends.contains(&segment), "segment reused while the head or the tail names it");
        assert!(!watch.pins.values().any(|&pin| pin == segment), "segment reused while a hazard names it");
        watch.reuses += usize::from(segment < watch.segments.count.into());
    });
}
