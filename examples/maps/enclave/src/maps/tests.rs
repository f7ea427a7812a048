use std::collections::HashMap;
use std::sync::Barrier;
use std::thread;
use std::vec::Vec;

use super::*;

fn capacity(keys: usize) -> Capacity {
    Capacity::new(keys).unwrap()
}

/// Runs `check` on an empty map of each kind that takes any key.
fn for_each_map(keys: usize, check: impl Fn(&mut dyn Map<u64>)) {
    check(&mut ChainedMap::new(capacity(keys)));
    check(&mut TreeMap::new(capacity(keys)));
    check(&mut SharedMap::new(capacity(keys)).handle());
}

/// Keys that all fall in the first of `buckets` chains.
fn colliding(buckets: usize) -> impl Iterator<Item = Key> {
    (0..).filter(move |&key| bucket_of(key, buckets) == 0)
}

#[test]
fn capacity_is_bounded() {
    assert_eq!(Capacity::new(0), None);
    assert_eq!(Capacity::new(Capacity::MAX.get()), Some(Capacity::MAX));
    assert_eq!(Capacity::new(Capacity::MAX.get() + 1), None);
}

#[test]
fn maps_agree_with_a_plain_map() {
    for_each_map(256, |map| {
        let mut plain = HashMap::new();
        let mut state = 1u64;
        for step in 0..5_000 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let key = (state >> 56).wrapping_neg();
            if step % 3 == 0 {
                map.put(key, &step).unwrap();
                plain.insert(key, step);
            } else {
                assert_eq!(map.get(key), plain.get(&key));
            }
        }
    });
}

#[test]
fn a_full_map_refuses_new_keys_and_updates_old_ones() {
    for_each_map(2, |map| {
        for (key, value) in [(0, 1), (0, 2), (Key::MAX, 3)] {
            assert_eq!(map.put(key, &value), Ok(()));
        }
        assert_eq!(map.put(7, &4), Err(NoRoom));
        assert_eq!(map.get(7), None);
        assert_eq!(map.put(Key::MAX, &5), Ok(()));
        assert_eq!(map.get(Key::MAX), Some(&5));
        assert_eq!(map.get(0), Some(&2));
    });
}

#[test]
fn one_long_chain_works_and_drops_on_a_small_stack() {
    const KEYS: usize = 2_000;
    let keys: Vec<Key> = colliding(KEYS).take(KEYS).collect();
    let check = move || {
        for_each_map(KEYS, |map| {
            keys.iter().for_each(|&key| map.put(key, &!key).unwrap());
            for &key in &keys {
                assert_eq!(map.get(key), Some(&!key));
            }
        });
    };
    let small = thread::Builder::new().stack_size(32 << 10);
    small.spawn(check).unwrap().join().unwrap();
}

#[test]
fn slots_fill_in_order_up_to_their_capacity() {
    let mut slots = Slots::new(capacity(2));
    assert_eq!(slots.put(1, &'x'), Err(NoRoom));
    for (slot, value) in [(0, 'a'), (1, 'b'), (0, 'c')] {
        assert_eq!(slots.put(slot, &value), Ok(()));
    }
    for slot in [2, Key::MAX] {
        assert_eq!(slots.put(slot, &'x'), Err(NoRoom));
        assert_eq!(slots.get(slot), None);
    }
    assert_eq!(slots.get(0), Some(&'c'));
    assert_eq!(slots.get(1), Some(&'b'));
}

#[test]
fn racing_threads_add_each_key_once() {
    const THREADS: usize = 4;
    const KEYS: usize = 200;
    const ROOM: usize = KEYS + THREADS;
    let keys: Vec<Key> = colliding(ROOM).take(ROOM + 1).collect();
    let (raced, spare) = keys.split_at(KEYS);
    let map = SharedMap::new(capacity(ROOM));
    let start = Barrier::new(THREADS);
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                let mut handle = map.handle();
                start.wait();
                for key in raced {
                    handle.put(*key, key).unwrap();
                }
            });
        }
    });
    let mut handle = map.handle();
    for key in raced {
        assert_eq!(handle.get(*key), Some(key));
    }
    // A key that was linked twice, or room that a losing push kept, would leave less.
    let added = spare.iter().filter(|&&key| handle.put(key, &0).is_ok());
    assert_eq!(added.count(), THREADS);
}

#[test]
fn readers_see_whole_values_that_never_go_back() {
    const KEY: Key = 7;
    const LAST: u64 = 50_000;
    let map = SharedMap::new(capacity(1));
    let mut writer = map.handle();
    writer.put(KEY, &[0u64; 32]).unwrap();
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let mut reader = map.handle();
                let mut seen = 0;
                while seen < LAST {
                    let value = *reader.get(KEY).unwrap();
                    assert_eq!(value, [value[0]; 32]);
                    assert!((seen..=LAST).contains(&value[0]));
                    seen = value[0];
                }
            });
        }
        (1..=LAST).for_each(|version| writer.put(KEY, &[version; 32]).unwrap());
    });
}
