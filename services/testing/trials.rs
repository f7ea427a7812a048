//! Tests that run once for each backend, under libtest-mimic.

use libtest_mimic::Trial;

/// `test` on one backend, which is made only if it runs.
pub fn trial<B: 'static>(
    (name, label): (&str, &str),
    is_ignored: bool,
    backend: fn() -> B,
    test: impl FnOnce(&B) + Send + 'static,
) -> Trial {
    let run = move || {
        test(&backend());
        Ok(())
    };
    Trial::test(format!("{name}::{label}"), run).with_ignored_flag(is_ignored)
}
