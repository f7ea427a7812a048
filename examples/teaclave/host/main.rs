//! Creates two instances of the Teaclave enclave, adopts both, and checks each result.
//!
//! Its argument is the signed image, which needs a `TCSNum` of 3 or more.

#[path = "../protocol.rs"]
mod protocol;

use std::ffi::{c_char, CString};

use fastsgx_untrusted::{initialize, Eid, Enclave, Error, HostError, Mid};
use protocol::{COUNT, CRASH, DONE, SHARE};
use sgx_types::error::SgxStatus;
use sgx_urts::enclave::SgxEnclave;

const FIRST: Eid = Eid(1);
const SECOND: Eid = Eid(2);
const ROUNDS: u64 = 10_000;

extern "C" {
    fn ecall_count_of(enclave: u64, count: *mut u64, word: *const c_char) -> SgxStatus;
}

/// Makes the enclave's ordinary ECALL.
fn count_of(enclave: &SgxEnclave, word: &str) -> u64 {
    let (word, mut count) = (CString::new(word).expect("a word has no NUL"), 0);
    // SAFETY: the generated stub reads the C string, and writes only `count`.
    let status = unsafe { ecall_count_of(enclave.eid(), &mut count, word.as_ptr()) };
    assert_eq!(status, SgxStatus::Success);
    count
}

fn main() -> Result<(), HostError> {
    let image = std::env::args_os().nth(1).expect("the argument is the signed image");
    let create = || SgxEnclave::create(&image, false).expect("cannot create the enclave");
    // Declared before the runtime, so that they are destroyed after it on every path.
    let (first, second) = (create(), create());

    let (runtime, mut main) = initialize([first.eid(), second.eid()].map(Enclave::adopt))?;
    runtime.new_worker(FIRST)?;
    runtime.new_worker(FIRST)?;
    let second_worker = runtime.new_worker(SECOND)?;

    for round in 1..=ROUNDS {
        main.send_bytes(FIRST, COUNT, 0, b"to be or not to be")?;
        assert_eq!(main.recv(FIRST, DONE)?.value, 4);
        assert_eq!(count_of(&first, "be"), 2 * round);
    }
    println!("host: {ROUNDS} messages, and an ordinary ECALL saw the effect of each");

    assert_eq!(count_of(&second, "be"), 0);
    main.send(FIRST, SHARE, SECOND.0.into())?;
    assert_eq!(main.recv(FIRST, DONE)?.value, 4);
    assert_eq!(count_of(&second, "be"), 1);
    println!("host: {SECOND} has counted the words of {FIRST}");

    main.send(SECOND, CRASH, 0)?;
    let error = second_worker.join().expect_err("the worker panics");
    assert!(matches!(error, HostError::Panicked { message: None, .. }), "{error}");
    assert_eq!(main.send(SECOND, CRASH, 0), Err(Error::PeerGone(SECOND)));
    assert!(matches!(runtime.new_worker(SECOND), Err(HostError::Runtime(Error::PeerGone(_)))));
    main.send_bytes(FIRST, COUNT, 0, b"question")?;
    assert_eq!(main.recv(FIRST, DONE)?.value, 5);
    println!("host: {error}, and {FIRST} goes on");

    runtime.shutdown()?;
    assert_eq!(count_of(&first, "question"), 1);
    Ok(())
}
