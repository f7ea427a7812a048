//! What kind of memory a `sem_t` is in.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::failure::report;
use crate::glibc::errno;
use crate::heap::PAGE;

pub(crate) type Inode = u64;

const MAPS: &str = "/proc/thread-self/maps";

#[derive(Clone, Copy)]
pub(crate) enum Mapping {
    /// No other process can see it, and a fork copies it.
    Private,
    Shared {
        /// A hash of its file and its offset, which is the same in every process. Zero if that is unknown.
        place: u64,
        /// The kernel's number for it if it has no file, so that only a fork can share it.
        anonymous: Option<Inode>,
    },
}

impl Mapping {
    pub(crate) fn of(address: usize) -> Self {
        let find = || Line::all(&fs::read(MAPS).ok()?).find_map(|line| line.at(address));
        let found = report("sem_init", || Ok(find().or_else(|| Mapping::probe(address))));
        found.flatten().unwrap_or(Mapping::Shared { place: 0, anonymous: None })
    }

    /// Recognizes private memory where `/proc` is missing, as after `chroot`: the kernel refuses to map it
    /// a second time. It refuses that for huge pages too, which `MADV_COLD` tells apart.
    fn probe(address: usize) -> Option<Self> {
        let page = (address & !(PAGE - 1)) as *mut libc::c_void;
        // SAFETY: this advice changes no contents.
        if unsafe { libc::madvise(page, PAGE, libc::MADV_COLD) } != 0 {
            return None;
        }
        // SAFETY: with an old size of zero, it adds a mapping and changes none.
        let copy = unsafe { libc::mremap(page, 0, PAGE, libc::MREMAP_MAYMOVE) };
        if copy == libc::MAP_FAILED {
            return (errno().get() == libc::EINVAL).then_some(Mapping::Private);
        }
        // SAFETY: nothing uses the copy.
        unsafe { libc::munmap(copy, PAGE) };
        None
    }
}

/// Lists this process's anonymous shared memory. Returns `None` without `/proc`.
pub(crate) fn anonymous_memory() -> Option<Vec<Inode>> {
    Some(Line::all(&fs::read(MAPS).ok()?).filter_map(|line| line.anonymous()).collect())
}

/// The fields of a line of [`MAPS`].
struct Line<'a> {
    range: &'a str,
    is_private: bool,
    offset: &'a str,
    device: &'a str,
    inode: &'a str,
    name: &'a [u8],
}

impl<'a> Line<'a> {
    fn all(maps: &'a [u8]) -> impl Iterator<Item = Self> {
        maps.split(|&byte| byte == b'\n').filter_map(|line| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let mut next = || str::from_utf8(fields.next()?).ok();
            let (range, is_private) = (next()?, next()?.ends_with('p'));
            let (offset, device, inode) = (next()?, next()?, next()?);
            let name = fields.next().unwrap_or_default().trim_ascii_start();
            Some(Line { range, is_private, offset, device, inode, name })
        })
    }

    fn anonymous(&self) -> Option<Inode> {
        let is_anonymous =
            matches!(self.name, b"/dev/zero (deleted)" | b"/anon_hugepage (deleted)");
        is_anonymous.then(|| self.inode.parse().ok())?
    }

    /// Returns `None` unless the line is that of `address`.
    fn at(&self, address: usize) -> Option<Mapping> {
        let hex = |digits: &str| usize::from_str_radix(digits, 16).ok();
        let (start, end) = self.range.split_once('-')?;
        let within = address.checked_sub(hex(start)?).filter(|_| hex(end) > Some(address))?;
        if self.is_private {
            return Some(Mapping::Private);
        }
        let mut place = DefaultHasher::new();
        (hex(self.offset)? + within, self.device, self.inode).hash(&mut place);
        Some(Mapping::Shared { place: place.finish(), anonymous: self.anonymous() })
    }
}
