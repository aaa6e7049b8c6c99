//! The `key=value` pairs of a `meta` message.

use std::collections::BTreeMap;

/// Parses the pairs. An unquoted value may contain spaces, and ends before the next key. A value that
/// contains `=` is quoted.
pub(super) fn fields(mut rest: &str) -> BTreeMap<String, String> {
    let mut fields = BTreeMap::new();
    while let Some((before, after)) = rest.split_once('=') {
        let key = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        let (value, length) = after
            .strip_prefix('"')
            .and_then(quoted)
            .unwrap_or_else(|| bare(after));
        fields.insert(key.to_ascii_lowercase(), value);
        rest = &after[length..];
    }
    fields
}

/// The value, and its length with both quotes. None if it is never closed.
fn quoted(inside: &str) -> Option<(String, usize)> {
    let mut value = String::new();
    let mut characters = inside.char_indices();
    loop {
        match characters.next()? {
            (end, '"') => return Some((value, end + 2)),
            (_, '\\') => value.push(characters.next()?.1),
            (_, other) => value.push(other),
        }
    }
}

fn bare(rest: &str) -> (String, usize) {
    let next_key = rest.match_indices('=').scan(0, |from, (sign, _)| {
        let start = std::mem::replace(from, sign);
        Some(
            rest[start..sign]
                .rfind(char::is_whitespace)
                .map(|space| start + space),
        )
    });
    let end = next_key.flatten().next().unwrap_or(rest.len());
    (rest[..end].trim().to_owned(), end)
}
