//! The numbers of an `sgx_uswitchless_config_t`.

/// The most calls in flight in one direction, as in Intel's libraries.
pub const MAX_POOL: usize = 512;

/// From this many retries on, which take milliseconds on any CPU, an OCALL waits for a sleeper.
const LONG_WAIT: u64 = 1_000_000;

/// The settings of one enclave, with the defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The calls that can be in flight in each direction.
    pub pool: u64,
    /// Host threads that run OCALLs.
    pub untrusted_workers: u64,
    /// Enclave threads that run ECALLs.
    pub trusted_workers: u64,
    /// The pauses for which a caller waits for a worker to accept its call.
    pub retries_before_fallback: u64,
    /// The polls that find no call, after which a worker sleeps.
    pub retries_before_sleep: u64,
}

impl Settings {
    /// Whether an OCALL that finds the workers asleep waits for one, which a host thread must then
    /// watch for. Otherwise it falls back at once, which is sooner and costs an idle host nothing.
    pub fn ocalls_await_sleepers(&self) -> bool {
        self.untrusted_workers != 0 && self.retries_before_fallback >= LONG_WAIT
    }

    pub(crate) fn to_words(self) -> [u64; 5] {
        [
            self.pool,
            self.untrusted_workers,
            self.trusted_workers,
            self.retries_before_fallback,
            self.retries_before_sleep,
        ]
    }

    pub(crate) fn from_words([pool, untrusted, trusted, fallback, sleep]: [u64; 5]) -> Self {
        Settings {
            pool,
            untrusted_workers: untrusted,
            trusted_workers: trusted,
            retries_before_fallback: fallback,
            retries_before_sleep: sleep,
        }
    }
}

/// The bits in each number of an `sgx_uswitchless_config_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// Up to SDK 2.17.1, and in Teaclave.
    Narrow = 32,
    /// From SDK 2.18.
    Wide = 64,
}

impl Width {
    /// The width in the SDK whose version begins with these bytes, such as `2.17.`.
    pub fn of_sdk(version: impl IntoIterator<Item = u8>) -> Option<Self> {
        let mut version = version.into_iter();
        let mut number = || {
            version.by_ref().take_while(|&byte| byte != b'.').try_fold(0u32, |number, byte| {
                number.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?)
            })
        };
        Some(if (number()?, number()?) < (2, 18) { Width::Narrow } else { Width::Wide })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_width_changes_with_sdk_2_18() {
        let of = |version: &str| Width::of_sdk(version.bytes());
        assert_eq!(["2.9.100", "2.17.101.1"].map(of), [Some(Width::Narrow); 2]);
        assert_eq!(["2.18.100", "2.26.100.0", "3.0.1"].map(of), [Some(Width::Wide); 3]);
        assert_eq!(["2\0", "x.1.", "99999999999.1."].map(of), [None; 3]);
    }
}
