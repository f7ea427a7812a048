//! What kind of memory a `sem_t` is in.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};

use fastsgx_semaphore::internal::Undisturbed;

use crate::failure::{errno, report};
use crate::heap::PAGE;

pub(crate) enum Mapping {
    /// No other process can see it, and a fork copies it.
    Private,
    Shared {
        /// A hash of its file and its offset, which is the same in every process. Zero if that is unknown.
        place: u64,
        /// Whether it has no file, so that only a fork can share it.
        is_anonymous: bool,
    },
}

impl Mapping {
    pub(crate) fn of(address: usize) -> Self {
        let _undisturbed = Undisturbed::begin();
        let find = || {
            let lines = BufReader::new(File::open("/proc/thread-self/maps").ok()?).split(b'\n');
            lines.map_while(Result::ok).find_map(|line| Mapping::parse(&line, address))
        };
        let found = report("sem_init", || Ok(find().or_else(|| Mapping::probe(address))));
        found.flatten().unwrap_or(Mapping::Shared { place: 0, is_anonymous: false })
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

    /// Returns `None` unless the line is that of `address`.
    fn parse(line: &[u8], address: usize) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let hex = |digits: &str| usize::from_str_radix(digits, 16).ok();
        let (start, end) = next()?.split_once('-')?;
        let within = address.checked_sub(hex(start)?).filter(|_| hex(end) > Some(address))?;
        if next()?.ends_with('p') {
            return Some(Mapping::Private);
        }
        let mut place = DefaultHasher::new();
        (hex(next()?)? + within, next()?, next()?).hash(&mut place);
        let name = next().unwrap_or_default().trim_start();
        let is_anonymous = ["/dev/zero (deleted)", "/anon_hugepage (deleted)"].contains(&name);
        Some(Mapping::Shared { place: place.finish(), is_anonymous })
    }
}
