//! What kind of memory a `sem_t` is in.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};

use fastsgx_semaphore::internal::Undisturbed;

use crate::failure::report;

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
    /// Where `/proc` is missing, all memory counts as shared.
    pub(crate) fn of(address: usize) -> Self {
        let _undisturbed = Undisturbed::begin();
        let find = || {
            let lines = BufReader::new(File::open("/proc/thread-self/maps").ok()?).split(b'\n');
            lines.map_while(Result::ok).find_map(|line| Mapping::parse(&line, address))
        };
        let found = report("sem_init", || Ok(find())).flatten();
        found.unwrap_or(Mapping::Shared { place: 0, is_anonymous: false })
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
