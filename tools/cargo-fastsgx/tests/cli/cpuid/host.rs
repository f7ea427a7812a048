//! Compares the enclave's `cpuid` with the processor's, over several generations of workers.

use std::arch::x86_64::__cpuid_count;
use std::error::Error;

use fastsgx_untrusted::{initialize, Eid, Enclave, Mid};

fn main() -> Result<(), Box<dyn Error>> {
    let image = std::env::args().nth(1).unwrap();
    let (runtime, mut main) = initialize([Enclave::signed(image).debug(true)])?;
    // A leaf, a register, the bits to compare and their value. Every real processor has more than
    // 7 leaves and a time stamp counter, so only the handler gives the first two answers.
    let (one, seven) = (__cpuid_count(1, 0), __cpuid_count(7, 0));
    let cases = [
        (0, 0, u32::MAX, 7),
        (1, 3, 1 << 4, 0),
        (1, 2, 1 << 25 | 1 << 28, one.ecx),
        (7, 1, 0xe02b_0128, seven.ebx),
        (7, 2, 0x600, seven.ecx),
    ];
    for _ in 0..3 {
        let workers = [(); 4].map(|()| runtime.new_worker(Eid(1)).unwrap());
        for (leaf, register, mask, expected) in cases {
            (0..40).try_for_each(|_| main.send(Eid(1), Mid(register), leaf))?;
            for _ in 0..40 {
                let Ok(answer) = main.recv(Eid(1), Mid(register)) else { break };
                assert_eq!(answer.value as u32 & mask, expected & mask, "leaf {leaf}");
            }
        }
        for worker in workers {
            worker.stop();
            worker.join()?;
        }
    }
    runtime.shutdown()?;
    println!("done");
    Ok(())
}
