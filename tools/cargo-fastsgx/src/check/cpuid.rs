//! Fitting the enclave's handler for `cpuid` to the code that `check` finds.

use std::mem::offset_of;

use anyhow::{Context, Result};
use fastsgx_trusted::internal::cpuid::{CONSTRUCTOR_SYMBOL, FAULT_SYMBOL};
use object::elf::{SectionHeader64, Sym64, SHF_EXCLUDE, STB_WEAK, STT_OBJECT};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

use super::archive::{Archive, Roots};
use super::{image, scan};

/// The simulator passes on only SIGSEGV and SIGFPE. `hlt` raises the former, which reaches the
/// enclave as a page fault.
const STAND_IN: [u8; 2] = [0xf4, 0xf4];
const PAGE_FAULT: u8 = 14;

/// If a library's code has no `cpuid`, tells the linker to leave out the constructor that installs
/// the handler. Returns whether the handler stays.
pub fn keep_handler_if_needed(library: &mut [u8], roots: Roots) -> Result<bool> {
    let archive = Archive::parse(library)?;
    let Some([entry, header]) = archive.definition_of(CONSTRUCTOR_SYMBOL) else { return Ok(false) };
    let is_needed = archive.examine(roots)?.illegal.iter().any(|finding| finding.is_cpuid());
    if !is_needed {
        let flags = &mut library[header + offset_of!(SectionHeader64<LittleEndian>, sh_flags)..];
        flags.iter_mut().zip(SHF_EXCLUDE.to_le_bytes()).for_each(|(byte, flag)| *byte |= flag);
        // Debug information still names the symbol, and only a weak one may be missing.
        library[entry + offset_of!(Sym64<LittleEndian>, st_info)] = STB_WEAK << 4 | STT_OBJECT;
    }
    Ok(is_needed)
}

/// Replaces each `cpuid` of an image with an instruction that faults in the simulator, and makes
/// the handler expect that one instead.
pub fn make_it_fault_in_simulation(image: &mut [u8]) -> Result<()> {
    let fault = position_of_fault(image)?;
    image[fault..][..3].copy_from_slice(&[STAND_IN[0], STAND_IN[1], PAGE_FAULT]);
    for finding in image::examine(image)?.illegal.iter().filter(|finding| finding.is_cpuid()) {
        image[finding.position..][..2].copy_from_slice(&STAND_IN);
    }
    Ok(())
}

fn position_of_fault(image: &[u8]) -> Result<usize> {
    let elf = scan::parse(image)?;
    let is_fault = |name| format!("{:#}", rustc_demangle::demangle(name)) == FAULT_SYMBOL;
    let position = elf.symbols().find(|symbol| symbol.name().is_ok_and(is_fault)).and_then(|it| {
        let section = elf.section_by_index(it.section_index()?).ok()?;
        Some((section.file_range()?.0 + it.address() - section.address()) as usize)
    });
    position.with_context(|| {
        format!("the image lacks {FAULT_SYMBOL}; use the cargo-fastsgx of the same FastSGX version")
    })
}
