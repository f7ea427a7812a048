//! A static library, of which only the code that a linker would keep counts.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::iter;

use anyhow::{ensure, Context, Result};
use fastsgx_trusted::internal::cpuid::CONSTRUCTOR_SYMBOL;
use object::elf::{Sym64, SHF_EXCLUDE};
use object::read::archive::ArchiveFile;
use object::read::elf::{ElfSection64, FileHeader, SectionHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SymbolScope,
};

use super::scan::{self, Elf, Findings};

/// A section of a member: the unit that a linker keeps or drops.
type Piece = (usize, SectionIndex);

/// Sections that run although nothing names them.
const CONSTRUCTORS: [&str; 4] = [".init_array", ".fini_array", ".ctors", ".dtors"];

/// Where the rest of an enclave enters the library.
#[derive(Clone, Copy)]
pub enum Roots {
    /// At any `#[no_mangle]` item, as a C enclave may.
    Exports,
    /// At the table of ECALLs, as the SDK does in a standalone image.
    Image,
}

/// A function or a variable, on the way to an undefined symbol.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub symbol: &'a str,
    /// A global symbol of the same object, if that was written in C or assembly.
    pub c_object: Option<&'a str>,
}

struct Member<'a> {
    elf: Elf<'a>,
    /// Where it starts in the library.
    position: u64,
    is_rust: bool,
}

pub struct Archive<'a> {
    members: Vec<Member<'a>>,
    /// Where each global symbol is defined.
    globals: HashMap<&'a str, Piece>,
    /// The unmangled symbols that other code can name.
    exports: Vec<Piece>,
}

/// What a linker would keep.
#[derive(Default)]
struct Reached<'a> {
    /// Each piece, and the one that first named it.
    pieces: HashMap<Piece, Option<Piece>>,
    /// The symbols that the library does not define, and the pieces that need each.
    undefined: BTreeMap<&'a str, Vec<Piece>>,
}

fn is_excluded(section: &ElfSection64<LittleEndian>) -> bool {
    section.elf_section_header().sh_flags(LittleEndian) & u64::from(SHF_EXCLUDE) != 0
}

impl<'a> Archive<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let damaged = "it is not a whole static library";
        let mut archive =
            Archive { members: Vec::new(), globals: HashMap::new(), exports: Vec::new() };
        for member in ArchiveFile::parse(bytes).context(damaged)?.members() {
            let member = member.context(damaged)?;
            let name = String::from_utf8_lossy(member.name());
            let elf = scan::parse(member.data(bytes).context(damaged)?);
            let elf = elf.with_context(|| format!("its member {name}"))?;
            let (position, is_rust) = (member.file_range().0, name.ends_with(".rcgu.o"));
            archive.add(Member { elf, position, is_rust })?;
        }
        // The C objects that a crate bundles count only as far as Rust calls them.
        let members = &archive.members;
        if members.iter().any(|member| member.is_rust) {
            archive.exports.retain(|&(member, _)| members[member].is_rust);
        }
        Ok(archive)
    }

    fn add(&mut self, member: Member<'a>) -> Result<()> {
        for symbol in member.elf.symbols().filter(ObjectSymbol::is_global) {
            let Some(section) = symbol.section_index() else { continue };
            if is_excluded(&member.elf.section_by_index(section)?) {
                continue;
            }
            let (name, piece) = (symbol.name()?, (self.members.len(), section));
            if !symbol.is_weak() || !self.globals.contains_key(name) {
                self.globals.insert(name, piece);
            }
            // The compiler's own routines are unmangled too, but hidden.
            if symbol.scope() == SymbolScope::Dynamic && rustc_demangle::try_demangle(name).is_err()
            {
                self.exports.push(piece);
            }
        }
        self.members.push(member);
        Ok(())
    }

    pub fn exports(&self, symbol: &str) -> bool {
        self.globals.contains_key(symbol)
    }

    /// Every name that it defines, local ones too.
    pub fn names(&self) -> impl Iterator<Item = &'a str> + '_ {
        let symbols = self.members.iter().flat_map(|member| member.elf.symbols());
        symbols.filter(|symbol| !symbol.is_undefined()).filter_map(|symbol| symbol.name().ok())
    }

    /// Where a global symbol's entry and the header of its section start in the library.
    pub fn definition_of(&self, symbol: &str) -> Option<[usize; 2]> {
        let &(member, section) = self.globals.get(symbol)?;
        let Member { elf, position, .. } = &self.members[member];
        let symbols = elf.section_by_index(elf.elf_symbol_table().section()).ok()?.file_range()?.0;
        let entry = elf.symbol_by_name(symbol)?.index().0 * size_of::<Sym64<LittleEndian>>();
        let sections = elf.elf_header().e_shoff(LittleEndian);
        let header = section.0 * usize::from(elf.elf_header().e_shentsize(LittleEndian));
        Some([(position + symbols) as usize + entry, (position + sections) as usize + header])
    }

    pub fn examine(&self, roots: Roots) -> Result<Findings> {
        let reached = self.reach(roots)?.pieces;
        let has_handler = self.exports(CONSTRUCTOR_SYMBOL);
        let mut findings = Findings { has_handler, ..Findings::default() };
        for (index, member) in self.members.iter().enumerate() {
            findings.scan(&member.elf, |section| reached.contains_key(&(index, section)))?;
        }
        ensure!(
            findings.functions > 0,
            "it exports no code, so it has no symbols to judge by; build it from a crate with \
             enclave_main! by `cargo fastsgx build --lib`, and do not strip it"
        );
        Ok(findings)
    }

    /// The symbols that the rest of the enclave must define.
    pub fn undefined(&self, roots: Roots) -> Result<BTreeSet<&'a str>> {
        Ok(self.reach(roots)?.undefined.into_keys().collect())
    }

    /// For each use of one of `symbols`, the symbol and the shortest way back from there to a root.
    pub fn uses(
        &self,
        roots: Roots,
        symbols: &BTreeSet<&str>,
    ) -> Result<Vec<(&'a str, Vec<Place<'a>>)>> {
        let Reached { pieces, undefined } = self.reach(roots)?;
        let mut uses = Vec::new();
        for (symbol, users) in undefined.into_iter().filter(|(name, _)| symbols.contains(name)) {
            for user in users {
                let way = iter::successors(Some(user), |piece| pieces[piece]);
                uses.push((symbol, way.filter_map(|piece| self.place(piece)).collect()));
            }
        }
        Ok(uses)
    }

    fn place(&self, (member, section): Piece) -> Option<Place<'a>> {
        let Member { elf, is_rust, .. } = &self.members[member];
        let defined = || elf.symbols().filter(ObjectSymbol::is_definition);
        let mut here = defined().filter(|symbol| symbol.section_index() == Some(section));
        let symbol = here.find_map(|s| s.name().ok().filter(|name| !name.starts_with('.')))?;
        let c_object = defined().find(|symbol| !is_rust && symbol.is_global() && !symbol.is_weak());
        Some(Place { symbol, c_object: c_object.and_then(|symbol| symbol.name().ok()) })
    }

    /// The roots, and the constructors of each member that a linker would load for them.
    fn starts(&self, roots: Roots) -> Result<Vec<Piece>> {
        let mut starts = match roots {
            Roots::Exports => self.exports.clone(),
            Roots::Image => self.globals.get("g_ecall_table").copied().into_iter().collect(),
        };
        let mut pending: Vec<_> = starts.iter().map(|&(member, _)| member).collect();
        let mut loaded = HashSet::new();
        while let Some(member) = pending.pop() {
            if !loaded.insert(member) {
                continue;
            }
            let elf = &self.members[member].elf;
            for symbol in elf.symbols().filter(|s| s.is_undefined() && !s.is_weak()) {
                pending.extend(self.globals.get(symbol.name()?).map(|&(member, _)| member));
            }
            for section in elf.sections().filter(|section| !is_excluded(section)) {
                let name = section.name()?;
                if CONSTRUCTORS.iter().any(|prefix| name.starts_with(prefix)) {
                    starts.push((member, section.index()));
                }
            }
        }
        Ok(starts)
    }

    /// Follows relocations from the roots, through data too, where function pointers are.
    fn reach(&self, roots: Roots) -> Result<Reached<'a>> {
        let mut reached = Reached::default();
        let mut pending: VecDeque<_> = self.starts(roots)?.into_iter().map(|p| (p, None)).collect();
        while let Some((piece @ (member, section), from)) = pending.pop_front() {
            let Entry::Vacant(entry) = reached.pieces.entry(piece) else { continue };
            entry.insert(from);
            let elf = &self.members[member].elf;
            for (_, relocation) in elf.section_by_index(section)?.relocations() {
                let RelocationTarget::Symbol(index) = relocation.target() else { continue };
                let symbol = elf.symbol_by_index(index)?;
                let target = if symbol.is_local() {
                    symbol.section_index().map(|section| (member, section))
                } else {
                    self.globals.get(symbol.name()?).copied()
                };
                if let Some(target) = target {
                    pending.push_back((target, Some(piece)));
                } else if symbol.is_undefined() && !symbol.is_weak() {
                    let users = reached.undefined.entry(symbol.name()?).or_default();
                    if users.last() != Some(&piece) {
                        users.push(piece);
                    }
                }
            }
        }
        Ok(reached)
    }
}
