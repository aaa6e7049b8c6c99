//! Artifacts' names. They are rendered from agents' text, and become paths.

use crate::Hash;

/// The limit on an escaped text, which leaves room in a path component for the rest of the template.
const ESCAPED_BYTES: usize = 150;

/// Checks that `name` is a plain relative path. Names that begin with a dot are reserved for Gatefold.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |part: &str| {
        (1..=200).contains(&part.len())
            && !part.starts_with('.')
            && !part.contains(|c: char| c.is_control() || c == '\\')
    };
    if name.len() <= 500 && name.split('/').all(is_plain) {
        return Ok(());
    }
    let shown: String = name.chars().take(80).collect();
    Err(format!(
        "{shown:?} cannot name an artifact: each part needs 1 to 200 plain bytes and no leading dot"
    ))
}

/// Escapes any text as one safe path component. Different texts stay different.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for (index, c) in text.char_indices() {
        if c.is_control() || "/\\%".contains(c) || (index == 0 && ".-".contains(c)) {
            escaped.extend(c.to_string().bytes().map(|byte| format!("%{byte:02X}")));
        } else {
            escaped.push(c);
        }
    }
    if !(1..=ESCAPED_BYTES).contains(&escaped.len()) {
        escaped = format!(
            "{}%-{:.16}",
            &escaped[..escaped.floor_char_boundary(ESCAPED_BYTES - 18)],
            Hash::of(text.as_bytes())
        );
    }
    escaped
}
