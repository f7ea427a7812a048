//! The instructions that an enclave may not run.

use iced_x86::{Code, Instruction, Mnemonic, Register};

/// The instruction's name, if the processor refuses it in an enclave.
pub fn name(instruction: &Instruction) -> Option<String> {
    use Mnemonic::*;
    let mnemonic = instruction.mnemonic();
    let name = || format!("{mnemonic:?}").to_lowercase();
    let is_segment = (Register::ES..=Register::GS).contains(&instruction.op0_register());
    let is_far = matches!(
        instruction.code(),
        Code::Call_m1616
            | Code::Call_m1632
            | Code::Call_m1664
            | Code::Jmp_m1616
            | Code::Jmp_m1632
            | Code::Jmp_m1664
    );
    match mnemonic {
        // The handler knows only the plain form.
        Cpuid if instruction.len() > 2 => Some("prefixed cpuid".into()),
        // Instructions that a hypervisor may intercept, or that reveal kernel state.
        Cpuid | Getsec | Rdpmc | Sgdt | Sidt | Sldt | Smsw | Str | Vmcall | Vmfunc => Some(name()),
        // Only the later generation of SGX allows these.
        Rdtsc | Rdtscp => Some(name()),
        In | Insb | Insw | Insd | Out | Outsb | Outsw | Outsd => Some(name()),
        // What changes privilege or loads a segment register.
        Syscall | Sysenter | Int | Iret | Iretd | Iretq | Retf | Lfs | Lgs | Lss => Some(name()),
        Mov | Pop if is_segment => Some(format!("{} to a segment register", name())),
        Call | Jmp if is_far => Some(format!("far {}", name())),
        _ => None,
    }
}

/// Whether bytes that no branch leads to are data, if they decode to this. Text and tables are full
/// of the illegal instructions that have a one-byte opcode, which programs do not use.
pub fn is_likely_data(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    match instruction.mnemonic() {
        INVALID | In | Insb | Insw | Insd | Out | Outsb | Outsw | Outsd => true,
        Int => instruction.immediate8() != 0x80,
        Iret | Iretd | Iretq | Retf | Mov | Call | Jmp => name(instruction).is_some(),
        _ => false,
    }
}
