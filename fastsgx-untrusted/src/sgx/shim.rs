//! A shared library with no code, whose only job is to load another from its folder.
//!
//! The simulator needs a second library of the SDK by its bare name, and has no search path. That
//! library has no `SONAME`, so loading it first does not help, and `LD_LIBRARY_PATH` is read only
//! when a process starts. But the loader passes a `DT_RPATH` on to a library's own dependencies.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::elf::{
    DT_NEEDED, DT_NULL, DT_RPATH, DT_STRSZ, DT_STRTAB, DT_SYMENT, DT_SYMTAB, EM_X86_64, ET_DYN,
    PF_R, PF_W, PT_DYNAMIC, PT_GNU_STACK, PT_LOAD,
};

const FILE_HEADER: u16 = 64;
const PROGRAM_HEADER: u16 = 56;
const DYNAMIC: u64 = (FILE_HEADER + 3 * PROGRAM_HEADER) as u64;
const DYNAMIC_LEN: u64 = 7 * 16;
const SYMBOLS: u64 = DYNAMIC + DYNAMIC_LEN;
const SYMBOL_LEN: u64 = 24;
const STRINGS: u64 = SYMBOLS + SYMBOL_LEN;

/// The bytes of a library that needs `folder/name`, and searches `folder`.
pub(super) fn library_needing(folder: &Path, name: &str) -> Vec<u8> {
    let path = folder.join(name);
    let strings = [b"", folder.as_os_str().as_bytes(), path.as_os_str().as_bytes(), b""].join(&0);
    let (folder_at, path_at) = (1, folder.as_os_str().len() as u64 + 2);

    // 64-bit, little-endian, version 1.
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    file.extend([ET_DYN, EM_X86_64, 1, 0].map(u16::to_le_bytes).concat());
    // No entry point, the program headers next, and no sections.
    file.extend([0, FILE_HEADER.into(), 0].map(u64::to_le_bytes).concat());
    file.extend([0, 0, FILE_HEADER, PROGRAM_HEADER, 3, 0, 0, 0].map(u16::to_le_bytes).concat());

    let whole = STRINGS + strings.len() as u64;
    for (kind, start, len, align) in
        [(PT_LOAD, 0, whole, 4096), (PT_DYNAMIC, DYNAMIC, DYNAMIC_LEN, 8), (PT_GNU_STACK, 0, 0, 16)]
    {
        file.extend([kind, PF_R | PF_W].map(u32::to_le_bytes).concat());
        file.extend([start, start, start, len, len, align].map(u64::to_le_bytes).concat());
    }
    for (tag, value) in [
        (DT_NEEDED, path_at),
        (DT_RPATH, folder_at),
        (DT_STRTAB, STRINGS),
        (DT_STRSZ, strings.len() as u64),
        (DT_SYMTAB, SYMBOLS),
        (DT_SYMENT, SYMBOL_LEN),
        (DT_NULL, 0),
    ] {
        file.extend([tag.into(), value].map(u64::to_le_bytes).concat());
    }
    file.resize(STRINGS as usize, 0);
    file.extend(strings);
    file
}
