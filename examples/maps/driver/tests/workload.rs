//! Every layout gives the plain map's answers, and the workload notices a map that does not.

use std::num::NonZeroUsize;

use maps_driver::{Direct, Failure, Layout, Mix, Operation, Puts, Remote, Store, Workload};
use maps_enclave::maps::{Capacity, Key, Map, NoRoom, TreeMap};
use maps_enclave::protocol::{Value, VALUE_LEN};
use maps_enclave::Structure::{Hashmap, Treemap};

fn exercise(store: &mut impl Store, capacity: Capacity) -> Result<(), Failure> {
    let mut workload = Workload::load(store, capacity)?;
    for mix in Mix::ALL {
        for operation in workload.plan(mix, 500) {
            operation.run(store)?;
        }
        store.settle()?;
    }
    workload.verify(store)
}

#[test]
fn every_layout_agrees_with_the_plain_map() -> Result<(), Failure> {
    let layouts = [
        Layout::OneEnclave(Hashmap),
        Layout::OneEnclave(Treemap),
        Layout::TwoEnclaves(Hashmap),
        Layout::TwoEnclaves(Treemap),
        Layout::TwoEnclavesOneVisited(Hashmap),
        Layout::SharedHashmap(NonZeroUsize::MIN),
        Layout::SharedHashmap(NonZeroUsize::new(4).unwrap()),
    ];
    // With three keys most requests follow a put of the same key. Loading 1,500 fills the window.
    let cases = [(3, Puts::Wait), (3, Puts::DoNotWait), (1_500, Puts::DoNotWait)];
    for layout in layouts {
        for (keys, puts) in cases {
            let capacity = Capacity::new(keys).unwrap();
            let mut remote = Remote::start(layout, capacity, puts)?;
            exercise(&mut remote, capacity)?;
            remote.finish()?;
        }
    }
    Ok(())
}

#[test]
fn gets_in_flight_are_checked_in_order() -> Result<(), Failure> {
    let capacity = Capacity::new(20).unwrap();
    for layout in [Layout::OneEnclave, Layout::TwoEnclaves, Layout::TwoEnclavesOneVisited] {
        let mut remote = Remote::start(layout(Hashmap), capacity, Puts::DoNotWait)?;
        let mut workload = Workload::load(&mut remote, capacity)?;
        // More puts follow this get than two enclaves have buffers.
        let mut plan = workload.plan(Mix::GETS, 1);
        plan.extend(workload.plan(Mix::PUTS, 40_000));
        plan.extend(workload.plan(Mix::EVEN, 2_000));
        Operation::run_all(&plan, &mut remote, 16)?;
        remote.settle()?;
        workload.plan(Mix::PUTS, 200);
        let outcome = Operation::run_all(&workload.plan(Mix::GETS, 20), &mut remote, 16);
        assert!(matches!(outcome, Err(Failure::WrongAnswer(_))), "the map missed 200 puts");
    }
    Ok(())
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    IgnoresUpdates,
    ChangesTheLastByte,
    LosesKeys,
    InventsKeys,
}

struct Faulty(TreeMap<Value>, Fault);

impl Map<Value> for Faulty {
    fn get(&mut self, key: Key) -> Option<&Value> {
        match self.1 {
            Fault::LosesKeys => None,
            Fault::InventsKeys => self.0.get(key).or(Some(&[0; VALUE_LEN])),
            _ => self.0.get(key),
        }
    }

    fn put(&mut self, key: Key, value: &Value) -> Result<(), NoRoom> {
        let mut value = *value;
        match self.1 {
            Fault::IgnoresUpdates if self.0.get(key).is_some() => return Ok(()),
            Fault::ChangesTheLastByte => value[VALUE_LEN - 1] ^= 1,
            _ => {}
        }
        self.0.put(key, &value)
    }
}

#[test]
fn a_faulty_map_is_caught() {
    let capacity = Capacity::new(50).unwrap();
    for fault in
        [Fault::IgnoresUpdates, Fault::ChangesTheLastByte, Fault::LosesKeys, Fault::InventsKeys]
    {
        let mut store = Direct::new(Faulty(TreeMap::new(capacity), fault));
        let outcome = exercise(&mut store, capacity);
        assert!(matches!(outcome, Err(Failure::WrongAnswer(_))), "{fault:?}");
    }
}
