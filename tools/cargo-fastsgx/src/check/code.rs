//! Finding the instructions of a code section, in which assembly may keep data too.
//!
//! Whatever a function or a global symbol leads to, by falling through or by a direct branch, is
//! code. So is all of a function that has a jump table. The other bytes may be reached through a
//! pointer or by unwinding, so they count too, unless they cannot be decoded as a program.

use std::collections::BTreeMap;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind};

use super::illegal::is_likely_data;

/// A symbol in a code section. Assembly may give it neither a type nor a size.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub size: u64,
}

/// If symbols share an address, the last kind in this list counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Unknown,
    Data,
    Code,
}

/// Calls `visit` with each instruction. Addresses are offsets into `bytes`.
pub fn instructions(bytes: &[u8], labels: &BTreeMap<u64, Label>, visit: impl FnMut(&Instruction)) {
    let decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
    let mut section = Section { decoder, labels, lengths: vec![0; bytes.len()], visit };
    section.follow_branches();
    section.search_the_rest();
}

struct Section<'a, V> {
    decoder: Decoder<'a>,
    labels: &'a BTreeMap<u64, Label<'a>>,
    /// The length of the instruction that was found at each address, or zero.
    lengths: Vec<u8>,
    visit: V,
}

impl<V: FnMut(&Instruction)> Section<'_, V> {
    fn len(&self) -> u64 {
        self.lengths.len() as u64
    }

    fn decode(&mut self, at: u64) -> Instruction {
        self.decoder.set_position(at as usize).expect("the address is in the section");
        self.decoder.set_ip(at);
        self.decoder.decode()
    }

    fn is_new(&self, at: u64) -> bool {
        self.lengths.get(at as usize) == Some(&0)
    }

    fn accept(&mut self, instruction: &Instruction) {
        self.lengths[instruction.ip() as usize] = instruction.len() as u8;
        (self.visit)(instruction);
    }

    /// The end of the function that holds `at`, if its symbol has a size.
    fn end_of_function(&self, at: u64) -> Option<u64> {
        let mut before = self.labels.range(..=at).rev();
        let (start, label) = before.find(|(_, label)| label.kind != Kind::Unknown)?;
        let end = start.saturating_add(label.size);
        (label.kind == Kind::Code && at < end).then_some(end.min(self.len()))
    }

    fn follow_branches(&mut self) {
        let entries = self.labels.iter().filter(|(_, label)| label.kind == Kind::Code);
        let mut pending: Vec<u64> = entries.map(|(&at, _)| at).collect();
        while let Some(at) = pending.pop() {
            if !self.is_new(at) {
                continue;
            }
            let instruction = self.decode(at);
            self.accept(&instruction);
            let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
            // Before linking, a branch to another section seems to lead to the next instruction.
            if instruction.op0_kind() == OpKind::NearBranch64 && target != next {
                pending.push(target);
            }
            match instruction.flow_control() {
                FlowControl::IndirectBranch if !instruction.is_ip_rel_memory_operand() => {
                    pending.extend(self.whole_function(at));
                }
                // A call that ends a function does not return.
                FlowControl::Call | FlowControl::IndirectCall
                    if self.end_of_function(at) == Some(next) => {}
                _ if ends_a_run(&instruction) => {}
                _ => pending.push(next),
            }
        }
    }

    /// Where each instruction starts in the function that holds `at`, if its size is known.
    fn whole_function(&mut self, at: u64) -> Vec<u64> {
        let Some(end) = self.end_of_function(at) else { return Vec::new() };
        let start = self.labels.range(..=at).rfind(|(_, label)| label.kind == Kind::Code);
        let (mut at, mut starts) = (start.map_or(end, |(&start, _)| start), Vec::new());
        while at < end {
            starts.push(at);
            at = self.decode(at).next_ip();
        }
        starts
    }

    fn search_the_rest(&mut self) {
        let (mut at, mut is_data) = (0, false);
        while at < self.len() {
            if let Some(label) = self.labels.get(&at) {
                is_data = label.kind == Kind::Data;
            }
            if self.is_new(at) && !is_data {
                let run = self.plausible_run(at);
                is_data = run.is_none();
                run.iter().flatten().for_each(|instruction| self.accept(instruction));
            }
            // Data lasts until the next symbol or the next known instruction.
            let length = self.lengths[at as usize];
            is_data &= length == 0;
            at += u64::from(length.max(1));
        }
    }

    /// The instructions from `at` to a return, a jump, known code or the end of their function.
    fn plausible_run(&mut self, mut at: u64) -> Option<Vec<Instruction>> {
        let (end, mut run) = (self.end_of_function(at), Vec::new());
        while at < self.len() {
            let instruction = self.decode(at);
            let next = instruction.next_ip();
            let overlaps = (at..next).any(|inside| !self.is_new(inside));
            let is_named_data = self.labels.range(at..next).any(|(_, l)| l.kind == Kind::Data);
            if overlaps || is_named_data || is_likely_data(&instruction) {
                return None;
            }
            run.push(instruction);
            let joins_code = next < self.len() && !self.is_new(next);
            if ends_a_run(&instruction) || joins_code || end == Some(next) {
                return Some(run);
            }
            at = next;
        }
        None
    }
}

/// Whether the next instruction does not follow this one. One that the decoder does not know may
/// be new, so it ends nothing.
fn ends_a_run(instruction: &Instruction) -> bool {
    use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
    let flow = instruction.flow_control();
    matches!(flow, UnconditionalBranch | IndirectBranch | Return | Exception)
        && !instruction.is_invalid()
}
