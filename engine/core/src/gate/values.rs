//! Comparing what a reply says with a gate's values, whatever the letter case and the Markdown emphasis.

use super::Gate;

/// The separators allowed between a value's words. The plain form has no underscores.
const JOINERS: [char; 2] = [' ', '-'];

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
        let matches = self
            .0
            .iter()
            .filter_map(|value| Some((value, said.strip_prefix(&value.plain)?)));
        matches
            .filter(|(_, rest)| !rest.starts_with(char::is_alphanumeric))
            .min_by_key(|(_, rest)| rest.len())
    }

    /// The failing value that `said` begins with, whatever separates its words, and the text after it.
    pub(super) fn objection_at_start<'t>(&self, said: &'t str) -> Option<(&'g String, &'t str)> {
        if let Some((value, rest)) = self.at_start(said) {
            return (!value.passes).then_some((value.declared, rest));
        }
        let after = |value: &Value| {
            let mut letters = value.plain.chars().filter(|c| !JOINERS.contains(c));
            letters.try_fold(said, |rest, letter| {
                rest.strip_prefix(JOINERS).unwrap_or(rest).strip_prefix(letter)
            })
        };
        let mut matches = self
            .0
            .iter()
            .filter(|value| !value.passes)
            .filter_map(|value| Some((value.declared, after(value)?)));
        matches.find(|(_, rest)| !rest.starts_with(char::is_alphanumeric))
    }

    pub(super) fn objects(&self, said: &str) -> bool {
        self.objection_at_start(said).is_some()
    }
}

/// Lower case, without Markdown emphasis, code marks, escapes or invisible characters. Markers and values get the
/// same treatment, so their own underscores need no exception.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = text.to_ascii_lowercase();
    // Fast path: most lines have nothing to strip. `fold` avoids the early exit of `any`, so it can be
    // vectorised.
    if text.bytes().fold(false, |found, byte| {
        found | !matches!(byte, b' '..=b')' | b'+'..=b'[' | b'a'..=b'~')
    }) {
        let kept = plain
            .chars()
            .filter(|c| !matches!(c, '*' | '_' | '`' | '\\' | '\u{200b}'..='\u{200d}' | '\u{2060}'));
        plain = kept.map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
    }
    if plain.trim().len() == plain.len() {
        plain
    } else {
        plain.trim().to_owned()
    }
}
