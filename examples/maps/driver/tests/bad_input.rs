//! The enclave refuses malformed requests and start-up bytes, and goes on serving.

use std::num::NonZeroUsize;
use std::time::Duration;

use fastsgx_untrusted::{initialize, Eid, Enclave, HostError, Mid};
use maps_driver::Layout;
use maps_enclave::maps::Capacity;
use maps_enclave::protocol::{
    APPLIED, COUNT, FOUND, GET, MISSING, PUT, PUT_AND_ACK, REFUSED, STORED, VALUE_LEN,
};
use maps_enclave::{start_routine, Role, Setup, Structure, BAD_SETUP};

/// The start-up bytes of an enclave with room for one key.
fn setup(role: Role) -> Vec<u8> {
    let capacity = Capacity::new(1).unwrap();
    Setup { role, capacity }.encode().to_vec()
}

fn enclave(startup_bytes: Vec<u8>) -> Enclave {
    Enclave::native(start_routine).startup_bytes(startup_bytes)
}

#[test]
fn malformed_requests_are_refused_and_change_nothing() -> Result<(), HostError> {
    // Each is a mid, a key, the length of the buffer and the answer.
    let exchanges = [
        (Mid(0), 1, None, REFUSED),
        (Mid(u32::MAX), u64::MAX, Some(VALUE_LEN), REFUSED),
        (FOUND, 1, Some(VALUE_LEN), REFUSED),
        (PUT, 1, None, REFUSED),
        (PUT, 1, Some(0), REFUSED),
        (PUT, 1, Some(VALUE_LEN - 1), REFUSED),
        (PUT_AND_ACK, 1, Some(VALUE_LEN + 1), REFUSED),
        (PUT_AND_ACK, 1, Some(1 << 20), REFUSED),
        (GET, 1, Some(3), MISSING),
        (PUT_AND_ACK, u64::MAX, Some(VALUE_LEN), STORED),
        (PUT, 2, Some(VALUE_LEN), REFUSED),
        (GET, 2, None, MISSING),
        (GET, u64::MAX, None, FOUND),
        (COUNT, 0, None, APPLIED),
    ];
    for layout in [
        Layout::OneEnclave(Structure::Hashmap),
        Layout::OneEnclave(Structure::Treemap),
        Layout::TwoEnclaves(Structure::Hashmap),
        Layout::TwoEnclaves(Structure::Treemap),
        Layout::SharedHashmap(NonZeroUsize::MIN),
    ] {
        let roles = layout.roles();
        let last = Eid(roles.len() as u32);
        let (runtime, mut host) = initialize(roles.into_iter().map(setup).map(enclave))?;
        for eid in 1..=last.0 {
            runtime.new_worker(Eid(eid))?;
        }
        for (step, (mid, key, len, expected)) in exchanges.into_iter().enumerate() {
            match len {
                Some(len) => host.send_bytes(Eid(1), mid, key, &vec![7; len])?,
                None => host.send(Eid(1), mid, key)?,
            }
            let answer = host.recv_timeout(last, None, Duration::from_secs(30))?;
            assert_eq!(answer.mid, expected, "{layout:?}, step {step}");
            if expected == APPLIED {
                assert_eq!(answer.value, 1, "{layout:?}");
            }
        }
        assert_eq!(runtime.shutdown()?.unreceived, 0);
    }
    Ok(())
}

#[test]
fn bad_startup_bytes_end_the_worker_with_an_error() -> Result<(), HostError> {
    let structure = Structure::Hashmap;
    for bytes in [
        vec![],
        vec![0; 10],
        vec![7, 1, 0, 0, 0, 0, 0, 0, 0],         // no such role
        vec![0, 0, 0, 0, 0, 0, 0, 0, 0],         // no capacity
        vec![0, 255, 255, 255, 255, 0, 0, 0, 0], // too much
    ]
    .into_iter()
    .chain([Eid::HOST, Eid(1)].map(|values| setup(Role::Keys { structure, values })))
    {
        let (runtime, _host) = initialize([enclave(bytes.clone())])?;
        let outcome = runtime.new_worker(Eid(1))?.join();
        let refused =
            matches!(outcome, Err(HostError::Returned { error, .. }) if error == BAD_SETUP);
        assert!(refused, "{bytes:?} gave {outcome:?}");
    }
    Ok(())
}
