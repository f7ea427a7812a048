//! Finding and reporting the illegal instructions of an ELF file.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use anyhow::{ensure, Context, Result};
use object::read::elf::ElfFile64;
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, SectionIndex, SectionKind,
    SymbolKind,
};

use super::code::{self, Kind, Label};
use super::illegal;

pub type Elf<'a> = ElfFile64<'a, LittleEndian>;

pub fn parse(bytes: &[u8]) -> Result<Elf<'_>> {
    let elf = Elf::parse(bytes).context("it is not whole 64-bit ELF")?;
    ensure!(elf.architecture() == Architecture::X86_64, "it is not for x86-64");
    Ok(elf)
}

/// The symbols of each section, by their offset in it.
fn labels<'a>(elf: &Elf<'a>) -> Result<HashMap<SectionIndex, BTreeMap<u64, Label<'a>>>> {
    let mut sections = HashMap::<_, BTreeMap<_, Label>>::new();
    for symbol in elf.symbols() {
        let name = symbol.name()?;
        let (Some(section), false) = (symbol.section_index(), name.is_empty()) else { continue };
        let kind = match symbol.kind() {
            SymbolKind::Data => Kind::Data,
            SymbolKind::Text => Kind::Code,
            _ if symbol.is_global() => Kind::Code,
            _ => Kind::Unknown,
        };
        let label = Label { name, kind, size: symbol.size() };
        let offset = symbol.address().wrapping_sub(elf.section_by_index(section)?.address());
        let known = sections.entry(section).or_default().entry(offset).or_insert(label);
        if (label.kind, label.size) > (known.kind, known.size) {
            *known = label;
        }
    }
    Ok(sections)
}

/// One illegal instruction.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub symbol: String,
    offset: u64,
    instruction: String,
    /// Where it is in its ELF file.
    pub position: usize,
}

impl Finding {
    pub fn is_cpuid(&self) -> bool {
        self.instruction == "cpuid"
    }
}

#[derive(Default)]
pub struct Findings {
    /// How many functions were read.
    pub functions: usize,
    pub illegal: BTreeSet<Finding>,
    /// Whether the file has the handler that answers `cpuid`.
    pub has_handler: bool,
    /// Why some of them may be false.
    pub doubt: Option<String>,
}

impl Findings {
    /// Reads the code sections that `counts` accepts.
    pub fn scan(&mut self, elf: &Elf, counts: impl Fn(SectionIndex) -> bool) -> Result<()> {
        let mut labels = labels(elf)?;
        for section in elf.sections() {
            if section.kind() != SectionKind::Text || !counts(section.index()) {
                continue;
            }
            let mut labels = labels.remove(&section.index()).unwrap_or_default();
            self.functions += labels.values().filter(|label| label.kind == Kind::Code).count();
            // What precedes the first symbol goes by the section's name.
            let name = section.name()?;
            labels.entry(0).or_insert(Label { name, kind: Kind::Unknown, size: 0 });
            let (start, _) = section.file_range().unwrap_or_default();
            code::instructions(section.data()?, &labels, |instruction| {
                let Some(name) = illegal::name(instruction) else { return };
                let at = instruction.ip();
                let (offset, label) = labels.range(..=at).next_back().expect("one is at zero");
                self.illegal.insert(Finding {
                    symbol: label.name.into(),
                    offset: at - offset,
                    instruction: name,
                    position: (start + at) as usize,
                });
            });
        }
        Ok(())
    }

    pub fn is_clean(&self) -> bool {
        self.illegal.is_empty()
    }
}

const HINTS: [(&str, &str); 3] = [
    (
        "cpuid",
        "this file lacks the handler that answers it; `cargo fastsgx build` adds that to a crate \
         with enclave_main! if the crate or one of its dependencies has the instruction",
    ),
    ("rdtsc", "use `Instant` or `host_time`, and treat the time as a hint from the host"),
    (
        "syscall",
        "make the crate call the C library instead (for rustix, turn on its feature `use-libc`), \
         or send the request to a host worker",
    ),
];

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("has instructions that fault in a hardware enclave:")?;
        for Finding { symbol, offset, instruction, .. } in &self.illegal {
            write!(
                f,
                "\n  {instruction} in {:#} (+{offset:#x})",
                rustc_demangle::demangle(symbol)
            )?;
        }
        for (name, hint) in HINTS {
            if self.illegal.iter().any(|finding| finding.instruction.starts_with(name)) {
                write!(f, "\nFor {name}: {hint}.")?;
            }
        }
        f.write_str(
            "\nThe instruction may come from a function that was inlined into the one named.",
        )?;
        self.doubt.iter().try_for_each(|doubt| write!(f, "\n{doubt}"))
    }
}
