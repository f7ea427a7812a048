//! Serving OCALLs, and the per-thread state that they keep during an ECALL.

use std::cell::RefCell;
use std::thread;
use std::time::UNIX_EPOCH;

use fastsgx_common::internal::{Cpu, Platform};
use fastsgx_trusted::internal::{Ocall, Outcome, Words};

use crate::platform::HostPlatform;

/// The maximum length of a panic's message.
const MAX_TEXT: usize = 4096;

/// Blocks a thread that must not return into the enclave. It takes the panic's message, and the
/// address in `Ocall::Stack`.
type Hold = Box<dyn FnOnce(Option<String>, Option<u64>)>;

#[derive(Default)]
struct EcallState {
    text: Vec<u8>,
    registers: Option<u64>,
    outcome: Option<Outcome>,
    hold: Option<Hold>,
}

thread_local! {
    static ECALL: RefCell<EcallState> = RefCell::default();
}

/// Runs `ecall` on this thread, and returns its result and the outcome that the enclave reported.
pub(super) fn during<T>(hold: Hold, ecall: impl FnOnce() -> T) -> (T, Option<Outcome>) {
    ECALL.set(EcallState { hold: Some(hold), ..EcallState::default() });
    let result = ecall();
    (result, ECALL.take().outcome)
}

/// Answers one OCALL. It may come from any thread of an adopted enclave, not only from a worker.
pub(super) fn serve(platform: Option<&HostPlatform>, words: Words) -> u64 {
    match (Ocall::decode(words), platform) {
        (Some(Ocall::Sleep(index, timeout)), Some(platform)) => {
            return (platform.sleep(index, timeout) == Cpu::Crowded).into()
        }
        (Some(Ocall::Now), Some(platform)) => return platform.now().as_nanos() as u64,
        (Some(Ocall::Wake(index)), Some(platform)) => platform.wake(index),
        (Some(Ocall::Yield), _) => thread::yield_now(),
        #[cfg(target_arch = "x86_64")]
        (Some(Ocall::Cpuid { leaf, subleaf, register }), _) => {
            #[allow(unsafe_code, unused_unsafe)]
            // SAFETY: every x86-64 processor has the instruction. Newer compilers know that.
            let answer = unsafe { std::arch::x86_64::__cpuid_count(leaf, subleaf) };
            return [answer.eax, answer.ebx, answer.ecx, answer.edx][usize::from(register % 4)]
                .into();
        }
        (Some(Ocall::WallTime), _) => {
            return UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
        }
        (Some(Ocall::Cores), _) => {
            return thread::available_parallelism().map_or(1, |cores| cores.get() as u64)
        }
        (Some(Ocall::End(outcome)), _) => {
            ECALL.with_borrow_mut(|state| state.outcome = Some(outcome))
        }
        (Some(Ocall::Text(bytes)), _) => ECALL.with_borrow_mut(|state| {
            let room = MAX_TEXT - state.text.len();
            state.text.extend(bytes.into_iter().filter(|&byte| byte != 0).take(room));
        }),
        (Some(Ocall::Stack(registers)), _) => {
            ECALL.with_borrow_mut(|state| state.registers = Some(registers))
        }
        (Some(Ocall::Abandon), _) => {
            if let EcallState { text, registers, hold: Some(hold), .. } = ECALL.take() {
                let text = (!text.is_empty()).then(|| String::from_utf8_lossy(&text).into_owned());
                hold(text, registers);
            }
        }
        _ => {}
    }
    0
}
