//! What the tests share. The services' benchmarks start their servers with it too.

mod builds;
#[cfg(feature = "dbus")]
pub mod dbus;
mod fork;
mod heap;
#[cfg(feature = "keystore")]
pub mod keystore;
mod process;
mod programs;
mod regions;
#[cfg(feature = "runtime")]
mod runtime;
#[cfg(feature = "semaphore")]
pub mod semaphore;
#[cfg(feature = "tls")]
pub mod tls;
mod wait;

#[cfg(feature = "runtime")]
pub use runtime::*;
pub use rustix::process::Signal;
pub use {builds::*, fork::*, heap::*, process::*, programs::*, regions::*, wait::*};

/// Checks that a value matches a pattern, and prints the value if it does not.
#[macro_export]
macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)? $(,)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            ref other => panic!("{other:?} does not match {}", stringify!($pattern)),
        }
    };
}

/// Checks that `text` contains each of `words`.
#[track_caller]
pub fn assert_mentions(text: impl std::fmt::Display, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "{text:?} does not mention {word:?}");
    }
}

/// Returns the test `name::label`, which makes its backend only if it runs.
#[cfg(any(feature = "keystore", feature = "semaphore", feature = "tls"))]
pub fn trial<B: 'static>(
    (name, label): (&str, &str),
    is_ignored: bool,
    backend: fn() -> B,
    test: impl FnOnce(&B) + Send + 'static,
) -> libtest_mimic::Trial {
    let run = move || {
        test(&backend());
        Ok(())
    };
    libtest_mimic::Trial::test(format!("{name}::{label}"), run).with_ignored_flag(is_ignored)
}
