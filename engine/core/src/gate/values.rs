//! Comparing what a reply says with a gate's values, whatever the letter case and the Markdown emphasis.

use super::Gate;

pub(super) struct Values<'g>(Vec<Value<'g>>);

pub(super) struct Value<'g> {
    plain: String,
    pub(super) declared: &'g String,
    pub(super) passes: bool,
}

impl<'g> Values<'g> {
    pub(super) fn of(gate: &'g Gate) -> Self {
        let value = |declared: &'g String| Value {
            plain: plain(declared),
            declared,
            passes: gate.pass.contains(declared),
        };
        Self(gate.values().map(value).collect())
    }

    /// The longest value that `said`, which is in plain form, begins with, and the text after it.
    pub(super) fn at_start<'t>(&self, said: &'t str) -> Option<(&Value<'g>, &'t str)> {
        let matches = self.0.iter().filter_map(|value| Some((value, said.strip_prefix(&value.plain)?)));
        matches
            .filter(|(_, rest)| !rest.starts_with(char::is_alphanumeric))
            .min_by_key(|(_, rest)| rest.len())
    }

    /// Whether `said` begins with a value that does not pass.
    pub(super) fn objects(&self, said: &str) -> bool {
        self.at_start(said).is_some_and(|(value, _)| !value.passes)
    }
}

/// Lower case, without Markdown emphasis, code marks, escapes or invisible characters. Markers and values get the
/// same treatment, so their own underscores need no exception.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = text.to_ascii_lowercase();
    // Most lines need no more than that, which a look at all their bytes at once shows.
    if text
        .bytes()
        .fold(false, |found, byte| found | !matches!(byte, b' '..=b')' | b'+'..=b'[' | b'a'..=b'~'))
    {
        let kept = plain
            .chars()
            .filter(|c| !matches!(c, '*' | '_' | '`' | '\\' | '\u{200b}'..='\u{200d}' | '\u{2060}'));
        plain = kept.map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
    }
    if plain.trim().len() == plain.len() { plain } else { plain.trim().to_owned() }
}
