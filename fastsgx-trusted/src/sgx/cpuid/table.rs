//! What `cpuid` answers in an enclave.
//!
//! The host chooses only the model number and the optional instruction sets below. If it hides one,
//! code takes a slower path, and if it claims one falsely, the enclave faults. Everything else is
//! fixed, and what is not listed is zero: caches, topology, the hypervisor and the time stamp
//! counter. Code learns which vector registers the enclave has from `xgetbv`, which is no fault.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const EAX: u8 = 0;
const EBX: u8 = 1;
const ECX: u8 = 2;
const EDX: u8 = 3;
const EXTENDED: u32 = 0x8000_0000;
const BMI1: u32 = 1 << 3;
const LZCNT: u32 = 1 << 5;

/// One register of one leaf.
struct Row {
    leaf: u32,
    subleaf: u32,
    register: u8,
    /// The bits that are set on every SGX processor.
    fixed: u32,
    /// The bits that the host may set.
    optional: u32,
}

const fn row(leaf: u32, subleaf: u32, register: u8, fixed: u32, optional: u32) -> Row {
    Row { leaf, subleaf, register, fixed, optional }
}

const fn bits(numbers: &[u8]) -> u32 {
    match numbers {
        [] => 0,
        [first, rest @ ..] => 1 << *first | bits(rest),
    }
}

static ROWS: [Row; 16] = [
    // The highest leaf, and the vendor.
    row(0, 0, EAX, 7, 0),
    row(0, 0, EBX, u32::from_le_bytes(*b"Genu"), 0),
    row(0, 0, EDX, u32::from_le_bytes(*b"ineI"), 0),
    row(0, 0, ECX, u32::from_le_bytes(*b"ntel"), 0),
    // The family, model and stepping.
    row(1, 0, EAX, 0, 0x0fff_0fff),
    // One logical processor, and cache lines of eight words.
    row(1, 0, EBX, 1 << 16 | 8 << 8, 0),
    // SSE3, PCLMULQDQ, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, AES-NI, XSAVE, OSXSAVE and
    // RDRAND. FMA, AVX and F16C are optional.
    row(1, 0, ECX, bits(&[0, 1, 9, 13, 19, 20, 22, 23, 25, 26, 27, 30]), bits(&[12, 28, 29])),
    // x87, CMPXCHG8B, CMOV, CLFLUSH, MMX, FXSR, SSE and SSE2.
    row(1, 0, EDX, bits(&[0, 8, 15, 19, 23, 24, 25, 26]), 0),
    // The highest subleaf.
    row(7, 0, EAX, 1, 0),
    // RDSEED. BMI1, AVX2, BMI2, ERMS, ADX, SHA and AVX-512 F, DQ, IFMA, CD, BW and VL are optional.
    row(7, 0, EBX, bits(&[18]), BMI1 | bits(&[5, 8, 9, 19, 29, 16, 17, 21, 28, 30, 31])),
    // GFNI, VAES, VPCLMULQDQ, and AVX-512 VBMI, VBMI2, VNNI, BITALG and VPOPCNTDQ.
    row(7, 0, ECX, 0, bits(&[8, 9, 10, 1, 6, 11, 12, 14])),
    // Fast short `rep movsb`, and AVX-512 FP16.
    row(7, 0, EDX, 0, bits(&[4, 23])),
    // SHA-512, AVX-VNNI, AVX-512 BF16 and AVX-IFMA.
    row(7, 1, EAX, 0, bits(&[0, 4, 5, 23])),
    // The highest extended leaf.
    row(EXTENDED, 0, EAX, EXTENDED + 1, 0),
    // LAHF and PREFETCHW. LZCNT is optional.
    row(EXTENDED + 1, 0, ECX, bits(&[0, 8]), LZCNT),
    // No-execute pages and 64-bit mode.
    row(EXTENDED + 1, 0, EDX, bits(&[20, 29]), 0),
];

/// The value of each row. The SDK lets no other thread in until the constructors have filled it.
pub(super) struct Table([AtomicU32; 16]);

impl Table {
    pub(super) const fn new() -> Self {
        #[allow(clippy::declare_interior_mutable_const)]
        const ZERO: AtomicU32 = AtomicU32::new(0);
        Table([ZERO; 16])
    }

    /// Takes the optional bits from `host`, whose arguments are a leaf, a subleaf and a register.
    /// BMI1 and LZCNT also need `counts_zeros`.
    pub(super) fn fill(&self, host: impl Fn(u32, u32, u8) -> u32, counts_zeros: bool) {
        for (row, value) in ROWS.iter().zip(&self.0) {
            let optional = match (row.leaf, row.register) {
                (7, EBX) if !counts_zeros => row.optional & !BMI1,
                (0x8000_0001, ECX) if !counts_zeros => row.optional & !LZCNT,
                _ => row.optional,
            };
            let claimed = if optional == 0 { 0 } else { host(row.leaf, row.subleaf, row.register) };
            value.store(row.fixed | claimed & optional, Relaxed);
        }
    }

    /// One register of the answer: 0 to 3 stand for EAX, EBX, ECX and EDX.
    #[inline]
    pub(super) fn get(&self, leaf: u32, subleaf: u32, register: u8) -> u32 {
        // For the other leaves, callers leave any value in ECX.
        let subleaf = if leaf == 7 { subleaf } else { 0 };
        let is_asked =
            |row: &Row| row.leaf == leaf && row.subleaf == subleaf && row.register == register;
        ROWS.iter().zip(&self.0).find(|(row, _)| is_asked(row)).map_or(0, |(_, v)| v.load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tables from hosts that deny everything, claim everything, and answer with noise.
    fn hostile_tables() -> impl Iterator<Item = Table> {
        let noise = (1..500u32).map(|seed| seed.wrapping_mul(0x9e37_79b9));
        [0, u32::MAX].into_iter().chain(noise).map(|lie| {
            let table = Table::new();
            table.fill(|leaf, _, register| lie.rotate_left(leaf % 9 + u32::from(register)), true);
            table
        })
    }

    fn answer(table: &Table, leaf: u32, subleaf: u32) -> [u32; 4] {
        [EAX, EBX, ECX, EDX].map(|register| table.get(leaf, subleaf, register))
    }

    #[test]
    fn no_host_hides_what_constant_time_code_and_random_numbers_need() {
        for table in hostile_tables() {
            let [_, _, ecx, edx] = answer(&table, 1, 0xdead);
            for (name, bit) in [("AES", 25), ("PCLMULQDQ", 1), ("SSSE3", 9), ("RDRAND", 30)] {
                assert_eq!(ecx >> bit & 1, 1, "{name}");
            }
            assert_eq!(edx >> 24 & 7, 7, "FXSR, SSE and SSE2");
            assert_eq!(table.get(7, 0, EBX) >> 18 & 1, 1, "RDSEED");
            // AWS-LC distrusts the RDRAND of some other vendors.
            assert_eq!(answer(&table, 0, 0)[1..], [0x756e_6547, 0x6c65_746e, 0x4965_6e69]);
        }
    }

    #[test]
    fn no_host_chooses_a_count_or_a_size() {
        for table in hostile_tables() {
            assert_eq!([0, 7, EXTENDED].map(|leaf| table.get(leaf, 0, EAX)), [7, 1, EXTENDED + 1]);
            assert_eq!(table.get(1, 0, EBX), 0x1_0800);
            // Caches, topology, the XSAVE area, frequencies, the hypervisor, and no leaf at all.
            for leaf in [2, 4, 0xb, 0xd, 0x15, 0x1f, 0x4000_0000, EXTENDED + 6, u32::MAX] {
                for subleaf in [0, 1, 2, u32::MAX] {
                    assert_eq!(answer(&table, leaf, subleaf), [0; 4]);
                }
            }
            assert_eq!(answer(&table, 7, 2), [0; 4]);
        }
    }

    #[test]
    fn no_host_offers_what_an_enclave_must_not_use() {
        for table in hostile_tables() {
            for (name, leaf, register, bit) in [
                ("a hypervisor", 1, ECX, 31),
                ("RDTSC", 1, EDX, 4),
                ("RTM", 7, EBX, 11),
                ("RDPID", 7, ECX, 22),
                ("SYSCALL", EXTENDED + 1, EDX, 11),
                ("RDTSCP", EXTENDED + 1, EDX, 27),
            ] {
                assert_eq!(table.get(leaf, 0, register) >> bit & 1, 0, "{name}");
            }
        }
    }

    #[test]
    fn instructions_that_would_not_fault_need_the_processors_word() {
        for counts_zeros in [false, true] {
            let table = Table::new();
            table.fill(|_, _, _| u32::MAX, counts_zeros);
            assert_eq!(table.get(7, 0, EBX) >> 3 & 1 == 1, counts_zeros, "BMI1");
            assert_eq!(table.get(EXTENDED + 1, 0, ECX) >> 5 & 1 == 1, counts_zeros, "LZCNT");
        }
    }

    #[test]
    fn the_fast_instructions_are_as_the_host_says() {
        // AVX; AVX2, BMI2, AVX-512 F, DQ, IFMA, BW and VL, ADX and SHA; VAES and VPCLMULQDQ.
        for (leaf, register, mask) in [(1, ECX, 1 << 28), (7, EBX, 0xe02b_0120), (7, ECX, 0x600)] {
            for claim in [0, u32::MAX] {
                let table = Table::new();
                table.fill(|_, _, _| claim, true);
                assert_eq!(table.get(leaf, 0, register) & mask, claim & mask);
            }
        }
    }
}
