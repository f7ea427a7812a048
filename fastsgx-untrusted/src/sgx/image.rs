//! Reading an enclave's image, to name what is wrong with it before the SDK returns a bare status.

use std::path::Path;
use std::{env, fs};

use fastsgx_trusted::internal::STANDALONE_SYMBOL;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

use super::sdk::Mode;

/// Offsets in the SDK's `metadata_t`, which follows a note header of 25 bytes.
const NOTE_HEADER: usize = 25;
const MAGIC: u64 = 0x86a8_0294_635d_0e4c;
const SIGSTRUCT: usize = 64;
const LAYOUT_DIRECTORY: usize = 1880;
/// The size of a row of its layout table, and the rows that add threads.
const ROW: usize = 32;
const TCS: u64 = 4;
const THREAD_GROUP: u64 = 0x1009;

/// The place of `MRENCLAVE` in a `SIGSTRUCT`.
const MRENCLAVE: usize = 960;

/// The variable in which `cargo fastsgx run --debug` lists the `MRENCLAVE` of each image that it
/// built. It names builds and is no switch, so a value that is left over affects no other image.
pub const DEBUG_BUILDS: &str = "FASTSGX_DEBUG_BUILDS";

const NOT_SIGNED: &str = "it is not signed; use the .signed.so that `cargo fastsgx build` makes";

/// What an image file says about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    /// What it was linked for.
    pub mode: Mode,
    /// Whether `sgx_sign` has filled in its metadata.
    pub is_signed: bool,
    /// Whether its ECALL 0 is the one of `enclave_main!`.
    pub is_standalone: bool,
    /// Its `TCSNum`, if the metadata has one.
    pub threads: Option<u64>,
}

/// Reads a little-endian number of `len` bytes.
fn number(bytes: &[u8], at: usize, len: usize) -> Option<u64> {
    let bytes = bytes.get(at..)?.get(..len)?;
    Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn count_threads(metadata: &[u8]) -> Option<u64> {
    let start = number(metadata, LAYOUT_DIRECTORY, 4)? as usize;
    let len = number(metadata, LAYOUT_DIRECTORY + 4, 4)? as usize;
    let threads = |row| match number(row, 0, 2)? {
        TCS => Some(1),
        THREAD_GROUP => number(row, 4, 4),
        _ => Some(0),
    };
    metadata.get(start..start + len)?.chunks(ROW).map(threads).sum()
}

impl Image {
    /// Reads an image. The error says what is wrong and how to fix it.
    pub fn read(path: &Path) -> Result<Self, String> {
        Self::read_with_metadata(path).map(|(image, _)| image)
    }

    /// Reads the `SIGSTRUCT` of a signed image.
    pub fn signature(path: &Path) -> Result<[u8; 1808], String> {
        let (image, metadata) = Self::read_with_metadata(path)?;
        let bytes = metadata.get(SIGSTRUCT..SIGSTRUCT + 1808).filter(|_| image.is_signed);
        bytes.and_then(|bytes| bytes.try_into().ok()).ok_or_else(|| NOT_SIGNED.into())
    }

    /// Reads the `MRENCLAVE` of a signed image, in hex.
    pub fn measurement(path: &Path) -> Result<String, String> {
        let signature = Self::signature(path)?;
        Ok(signature[MRENCLAVE..][..32].iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// Whether `cargo fastsgx run --debug` built this image, and started this process.
    pub(super) fn is_run_for_debugging(path: &Path) -> bool {
        let Ok(builds) = env::var(DEBUG_BUILDS) else { return false };
        Self::measurement(path).is_ok_and(|own| builds.split(' ').any(|build| build == own))
    }

    fn read_with_metadata(path: &Path) -> Result<(Self, Vec<u8>), String> {
        const HINT: &str = "`cargo fastsgx build` makes one, and prints its path";
        match fs::metadata(path) {
            Ok(file) if file.is_file() => {}
            Ok(_) => return Err(format!("it is not a file; {HINT}")),
            Err(error) => return Err(format!("{error}; {HINT}")),
        }
        let bytes = fs::read(path).map_err(|error| error.to_string())?;
        let elf = ElfFile64::<LittleEndian>::parse(&*bytes)
            .map_err(|error| format!("it is not a whole enclave image ({error}); {HINT}"))?;
        let note = elf.section_by_name(".note.sgxmeta").and_then(|section| section.data().ok());
        let metadata = note
            .and_then(|note| note.get(NOTE_HEADER..))
            .ok_or_else(|| format!("it is not linked as an enclave; {HINT}"))?;
        let exports = |name| elf.dynamic_symbols().any(|symbol| symbol.name() == Ok(name));
        let image = Image {
            mode: if exports("g_global_data_sim") { Mode::Simulation } else { Mode::Hardware },
            is_signed: number(metadata, 0, 8) == Some(MAGIC),
            is_standalone: exports(STANDALONE_SYMBOL),
            threads: count_threads(metadata).filter(|&threads| threads != 0),
        };
        Ok((image, metadata.into()))
    }

    /// Checks that `Enclave::signed` can run it in `mode`.
    pub(super) fn check(&self, mode: Mode) -> Result<(), &'static str> {
        if !self.is_signed {
            Err(NOT_SIGNED)
        } else if !self.is_standalone {
            Err("it lacks the entry point; build it from a crate with enclave_main! by `cargo fastsgx build`, \
                 or, if it has its own EDL, create it yourself and pass it to Enclave::adopt")
        } else if self.mode == mode {
            Ok(())
        } else if mode == Mode::Hardware {
            Err("it was built for simulation, which protects nothing; set SGX_MODE=SIM to allow that, or build it without --sim")
        } else {
            Err("it was built for hardware, but the mode is simulation; set SGX_MODE=HW, or build it with --sim")
        }
    }
}
