//! A static library, of which only the code that a linker would keep counts.

use std::collections::{HashMap, HashSet};

use anyhow::{ensure, Context, Result};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SymbolScope};

use super::scan::{self, Elf, Findings};

/// A section of a member: the unit that a linker keeps or drops.
type Piece = (usize, SectionIndex);

/// Sections that run although nothing names them.
const CONSTRUCTORS: [&str; 4] = [".init_array", ".fini_array", ".ctors", ".dtors"];

pub struct Archive<'a> {
    members: Vec<Elf<'a>>,
    /// Where each global symbol is defined.
    globals: HashMap<&'a str, Piece>,
    /// What the rest of an enclave can name: `#[no_mangle]` items, and constructors.
    roots: Vec<Piece>,
}

impl<'a> Archive<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let damaged = "it is not a whole static library";
        let mut archive =
            Archive { members: Vec::new(), globals: HashMap::new(), roots: Vec::new() };
        for member in ArchiveFile::parse(bytes).context(damaged)?.members() {
            let member = member.context(damaged)?;
            let name = String::from_utf8_lossy(member.name());
            let elf = scan::parse(member.data(bytes).context(damaged)?);
            archive.add(elf.with_context(|| format!("its member {name}"))?)?;
        }
        Ok(archive)
    }

    fn add(&mut self, elf: Elf<'a>) -> Result<()> {
        let member = self.members.len();
        for symbol in elf.symbols().filter(ObjectSymbol::is_global) {
            let Some(section) = symbol.section_index() else { continue };
            let (name, piece) = (symbol.name()?, (member, section));
            if !symbol.is_weak() || !self.globals.contains_key(name) {
                self.globals.insert(name, piece);
            }
            // The compiler's own routines are unmangled too, but hidden.
            if symbol.scope() == SymbolScope::Dynamic && rustc_demangle::try_demangle(name).is_err()
            {
                self.roots.push(piece);
            }
        }
        for section in elf.sections() {
            let name = section.name()?;
            if CONSTRUCTORS.iter().any(|prefix| name.starts_with(prefix)) {
                self.roots.push((member, section.index()));
            }
        }
        self.members.push(elf);
        Ok(())
    }

    pub fn exports(&self, symbol: &str) -> bool {
        self.globals.contains_key(symbol)
    }

    /// Every name that it defines, local ones too.
    pub fn names(&self) -> impl Iterator<Item = &'a str> + '_ {
        let symbols = self.members.iter().flat_map(|member| member.symbols());
        symbols.filter(|symbol| !symbol.is_undefined()).filter_map(|symbol| symbol.name().ok())
    }

    pub fn examine(&self) -> Result<Findings> {
        let reachable = self.reachable()?;
        let mut findings = Findings::default();
        for (member, elf) in self.members.iter().enumerate() {
            for function in scan::functions(elf)? {
                if reachable.contains(&(member, function.section)) {
                    findings.scan(&function);
                }
            }
        }
        ensure!(
            findings.functions > 0,
            "it exports no code, so it has no symbols to judge by; build it from a crate with \
             enclave_main! by `cargo fastsgx build --lib`, and do not strip it"
        );
        Ok(findings)
    }

    /// Follows relocations from the roots, through data too, where function pointers are.
    fn reachable(&self) -> Result<HashSet<Piece>> {
        let (mut reached, mut pending) = (HashSet::new(), self.roots.clone());
        while let Some(piece @ (member, section)) = pending.pop() {
            if !reached.insert(piece) {
                continue;
            }
            let elf = &self.members[member];
            for (_, relocation) in elf.section_by_index(section)?.relocations() {
                let RelocationTarget::Symbol(index) = relocation.target() else { continue };
                let symbol = elf.symbol_by_index(index)?;
                pending.extend(if symbol.is_local() {
                    symbol.section_index().map(|section| (member, section))
                } else {
                    self.globals.get(symbol.name()?).copied()
                });
            }
        }
        Ok(reached)
    }
}
