//! What passes between signed enclaves, and what their image holds.

use std::process::Command;

use fastsgx_untrusted::Fault;
use test_support::{payload, succeed, Build, Idle, E1, E2};

use super::*;

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_stream_passes_that_neither_heap_could_hold() {
    const TIMES: u32 = 200;
    let (mut stage, block) = (Stage::linked::<2>(config()), payload(1, 100_003));
    let len = block.len() as u64 * u64::from(TIMES);
    assert!(stage.run(FIRST.has_room(len / 20)) && !stage.run(FIRST.has_room(len / 8)));
    let reading = stage.start(FIRST.recv_stream(&block));
    assert_eq!(stage.run(SECOND.send_stream(&block, TIMES)), Ok(()));
    assert_eq!(stage.finish(reading), Ok((len, true)));
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn each_member_of_a_group_gets_what_was_sent_until_its_removal() {
    let mut stage = Stage::linked::<3>(config());
    let messages = ["for both", "for one"].map(String::from);
    assert_eq!(stage.run(FIRST.publish(messages.to_vec())), Ok(()));
    assert_eq!(stage.run(SECOND.subscribe()), (messages[..1].into(), Fault::Closed.into()));
    assert_eq!(stage.run(THIRD.subscribe()), (messages.into(), Fault::Closed.into()));
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn a_reset_attests_again_and_the_channel_goes_on() {
    let mut stage = Stage::linked::<2>(config());
    let reversing = stage.start(FIRST.reverse());
    assert_eq!(stage.run(SECOND.reset()), Ok(()));
    assert_eq!(stage.finish(reversing), Err(Fault::Reset.into()));
    stage.talk(SECOND);
}

/// The rounds are few, since on a busy machine each may take spinning workers a time slice.
#[test]
#[ignore = "needs the Intel SGX SDK"]
fn spinning_workers_never_leave_their_enclaves() {
    let mut stage = Stage::linked::<2>(config().idle(Idle::Spin));
    let _reversing = stage.start(FIRST.reverse());
    assert_eq!(stage.run(SECOND.ping(&[7; 64], 300)), Ok(vec![7; 64]));
    for eid in [E1, E2] {
        let counters = stage.runtime.counters(eid).unwrap();
        assert!(counters.sent >= 300 && counters.exits == 0, "{counters:?}");
    }
}

#[test]
#[ignore = "needs the Intel SGX SDK"]
fn the_image_has_aes_instructions_and_the_handler_of_cpuid() {
    let image = Build::Channels.image();
    succeed(test_support::cargo("fastsgx check").arg(&image));
    let code = succeed(Command::new("objdump").args(["-d", "--no-show-raw-insn"]).arg(image));
    // The SDK's libraries have code for AES too, so only the functions of ring count.
    let is_rings =
        |function: &&str| function.lines().next().is_some_and(|it| it.contains("<ring_"));
    let rings = String::from_iter(code.split("\n\n").filter(is_rings));
    assert!(rings.contains("\taesenc") && rings.contains("\tpclmul"));
    assert!(code.contains("<sgx_register_exception_handler>:"));
}
