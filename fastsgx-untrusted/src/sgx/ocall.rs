//! Serving OCALLs, and the per-thread state that they keep during an ECALL.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Instant, UNIX_EPOCH};

use fastsgx_common::internal::{Cpu, Platform};
use fastsgx_trusted::internal::{Ocall, Outcome, Words};

use super::output::{self, Output};
use super::storage;
use crate::platform::HostPlatform;
use crate::Eid;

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
    /// The enclave, and where it keeps its log buffer.
    output: Option<(Eid, Arc<OnceLock<Arc<Output>>>)>,
}

thread_local! {
    static ECALL: RefCell<EcallState> = RefCell::default();
}

/// Runs `ecall` on this thread, and returns its result and the outcome that the enclave reported.
pub(super) fn during<T>(
    hold: Hold,
    output: (Eid, Arc<OnceLock<Arc<Output>>>),
    ecall: impl FnOnce() -> T,
) -> (T, Option<Outcome>) {
    ECALL.set(EcallState { hold: Some(hold), output: Some(output), ..EcallState::default() });
    let result = ecall();
    (result, ECALL.take().outcome)
}

/// Answers one OCALL. It may come from any thread of an adopted enclave, not only from a worker.
pub(super) fn serve(platform: Option<&HostPlatform>, words: Words) -> u64 {
    match (Ocall::decode(words), platform) {
        (Some(Ocall::Sleep(index, timeout)), Some(platform)) => {
            return (platform.sleep(index, timeout) == Cpu::Crowded).into()
        }
        (Some(Ocall::Now), _) => {
            static EPOCH: OnceLock<Instant> = OnceLock::new();
            return EPOCH.get_or_init(Instant::now).elapsed().as_nanos() as u64;
        }
        (Some(Ocall::OpenLog), _) => return open_log(),
        (Some(Ocall::DrainLog), _) => output::drain_all(),
        (Some(Ocall::Wake(index)), Some(platform)) => platform.wake(index),
        (Some(Ocall::StorageBuffer(len)), _) => return storage::buffer(len),
        (Some(Ocall::Storage(len)), Some(platform)) => return storage::serve(platform, len),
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
            output::drain_all();
            if let EcallState { text, registers, hold: Some(hold), .. } = ECALL.take() {
                let text = (!text.is_empty()).then(|| String::from_utf8_lossy(&text).into_owned());
                hold(text, registers);
            }
        }
        _ => {}
    }
    0
}

/// Returns the address of the calling enclave's log buffer.
fn open_log() -> u64 {
    ECALL.with_borrow(|state| match &state.output {
        Some((eid, output)) => output.get_or_init(|| Output::open(Some(*eid))).address(),
        // Only the application knows how long this enclave lives.
        None => std::mem::ManuallyDrop::new(Output::open(None)).address(),
    })
}
