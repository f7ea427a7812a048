//! Keeping an enclave's text from acting on a terminal or a log.

/// Escapes each character that controls a terminal, breaks a line or reorders text, but for those
/// in `allowed`.
pub(super) fn escape(text: &str, allowed: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        let acts = letter.is_control()
            || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if acts && !allowed.contains(letter) {
            escaped.extend(letter.escape_default());
        } else {
            escaped.push(letter);
        }
    }
    escaped
}
