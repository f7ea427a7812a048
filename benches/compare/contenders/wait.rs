//! The ways in which a peer may wait for a message or for room.

use std::{fmt, hint};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// Tries again at once.
    Busy,
    /// Runs one `pause` between tries.
    Pause,
    /// Doubles the pauses between tries, up to 64, which lets the other side get ahead.
    Backoff,
    /// Runs 256 pauses between tries, so that a stream's two ends work on lines far apart.
    Rest,
    /// Uses the peer's own blocking calls, and backs off where it has none.
    Block,
}

impl Wait {
    pub const ALL: [Self; 5] = [Self::Busy, Self::Pause, Self::Backoff, Self::Rest, Self::Block];
    pub const SPINNING: [Self; 4] = [Self::Busy, Self::Pause, Self::Backoff, Self::Rest];
    pub const TIGHT: [Self; 2] = [Self::Busy, Self::Pause];

    /// Repeats `attempt` until it gives something.
    #[inline(always)]
    pub fn until<T>(self, mut attempt: impl FnMut() -> Option<T>) -> T {
        let mut pauses = 1;
        loop {
            if let Some(result) = attempt() {
                return result;
            }
            match self {
                Self::Busy => {}
                Self::Pause => hint::spin_loop(),
                Self::Rest => (0..256).for_each(|_| hint::spin_loop()),
                Self::Backoff | Self::Block => {
                    (0..pauses).for_each(|_| hint::spin_loop());
                    pauses = (pauses * 2).min(64);
                }
            }
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Busy => "spin",
            Self::Pause => "spin with pause",
            Self::Backoff => "spin with backoff",
            Self::Rest => "spin with long rests",
            Self::Block => "blocking",
        })
    }
}
