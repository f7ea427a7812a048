//! The backtrace of a debug enclave's panic.
//!
//! The enclave only says where its registers are. The host reads its stack as a debugger does,
//! which the processor allows in debug mode alone, and takes the rest from the image's file.

use std::fmt::Write;
use std::fs::File;
use std::os::unix::fs::FileExt;

use addr2line::gimli::{
    BaseAddresses, CfaRule, Dwarf, EhFrame, EndianSlice, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};
use addr2line::{demangle_auto, Context};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol};

/// The most calls that a backtrace follows.
const MAX_DEPTH: usize = 64;
/// The function whose address the enclave gives, which tells where the image was loaded.
const ANCHOR: &str = "sgx_self_report";

type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

/// Lists the calls of a thread that is in an OCALL of the enclave loaded from `image`. `registers`
/// is the address in `Ocall::Stack`. Returns `None` if the image or the stack cannot be read.
pub(super) fn capture(image: &[u8], registers: u64) -> Option<String> {
    let elf = Elf::parse(image).ok()?;
    let memory = File::open("/proc/self/mem").ok()?;
    let read = |address| {
        let mut word = [0; 8];
        memory.read_exact_at(&mut word, address).ok().map(|()| u64::from_le_bytes(word))
    };
    describe(&elf, &unwind(&elf, registers, read)?)
}

/// Returns the offset in the image of each call, innermost first.
fn unwind(elf: &Elf<'_>, registers: u64, read: impl Fn(u64) -> Option<u64>) -> Option<Vec<u64>> {
    let [anchor, ip, sp, bp] = [0, 8, 16, 24].map(|at| read(registers.wrapping_add(at)));
    let base = anchor?.wrapping_sub(elf.symbol_by_name(ANCHOR)?.address());
    let section = elf.section_by_name(".eh_frame")?;
    let tables = EhFrame::new(section.data().ok()?, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let mut context = UnwindContext::new();

    let caller = |&(offset, sp, bp): &(u64, u64, u64)| {
        let row = tables
            .unwind_info_for_address(&bases, &mut context, offset, EhFrame::cie_from_offset)
            .ok()?;
        // This is the caller's stack pointer, from which the saved registers are found.
        let frame = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => {
                sp.checked_add_signed(offset)?
            }
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
                bp.checked_add_signed(offset)?
            }
            _ => return None,
        };
        let saved = |register| match row.register(register) {
            RegisterRule::Offset(offset) => read(frame.checked_add_signed(offset)?),
            _ => None,
        };
        // A return address is just past its call.
        let call = saved(X86_64::RA)?.checked_sub(base)?.checked_sub(1)?;
        Some((call, frame, saved(X86_64::RBP).unwrap_or(bp)))
    };
    let frames = std::iter::successors(Some((ip?.wrapping_sub(base), sp?, bp?)), caller);
    Some(frames.take(MAX_DEPTH).map(|(offset, ..)| offset).collect())
}

/// Names each call's function. With debug information it adds lines and inlined functions.
fn describe(elf: &Elf<'_>, calls: &[u64]) -> Option<String> {
    let dwarf = Dwarf::load(|id| {
        let data = elf.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, ()>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
    });
    let lines = Context::from_dwarf(dwarf.ok()?).ok();
    let mut functions = Vec::new();
    for &call in calls {
        let holds = |start: u64, len| call.wrapping_sub(start) < len;
        // The SDK's entry code is where the calls leave the enclave.
        let Some(symbol) = elf.symbols().find(|it| holds(it.address(), it.size())) else { break };
        let known = functions.len();
        let mut inlined = lines.as_ref().and_then(|it| it.find_frames(call).skip_all_loads().ok());
        while let Some(frame) = inlined.as_mut().and_then(|frames| frames.next().ok()?) {
            let name = frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned()));
            let place = frame.location.and_then(|at| Some(format!("{}:{}", at.file?, at.line?)));
            functions.extend(name.map(|name| (name, place)));
        }
        if functions.len() == known {
            functions.push((demangle_auto(symbol.name().ok()?.into(), None).into_owned(), None));
        }
    }
    let mut text = String::new();
    for (depth, (name, place)) in functions.iter().enumerate() {
        writeln!(text, "{depth:4}: {}", printable(name)).ok()?;
        if let Some(place) = place {
            writeln!(text, "          at {}", printable(place)).ok()?;
        }
    }
    text.pop().map(|_| text)
}

/// Escapes what a terminal would not print as it is.
fn printable(text: &str) -> String {
    let mut printable = String::new();
    for letter in text.chars() {
        match letter {
            ' '..='~' => printable.push(letter),
            _ => printable.extend(letter.escape_debug()),
        }
    }
    printable
}
