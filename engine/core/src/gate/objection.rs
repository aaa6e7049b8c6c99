//! Finding a value that does not pass wherever it stands: in a sentence, a table, a quotation or a block of code.
//!
//! Such a value is no verdict, since it may only be quoted. It voids a pass, so that the agent is asked again.

use super::values::{Values, plain};

/// Words that an agent may put before its verdict in place of the gate's own marker or field.
const LABELS: [&str; 5] = ["verdict", "status", "result", "decision", "conclusion"];
/// A value counts if it is among this many words after the marker, as in `MARKER should be blocking`.
const WORDS_AFTER_MARKER: usize = 3;
/// How far a value may stand from its marker or label. It keeps the search linear.
const NEARBY_BYTES: usize = 256;

/// A reply in [plain] form, line by line.
pub(super) struct Objections<'a> {
    text: String,
    values: &'a Values<'a>,
}

impl<'a> Objections<'a> {
    pub(super) fn new(text: &str, values: &'a Values<'a>) -> Self {
        Self { text: text.lines().map(|line| plain(line) + "\n").collect(), values }
    }

    /// Whether the marker, which is in plain form, is anywhere given a value that does not pass.
    pub(super) fn at_marker(&self, marker: &str) -> bool {
        self.after_each(marker).any(|rest| self.follows_marker(rest)) || self.in_table_with(marker)
    }

    /// The first value that does not pass and is all that follows a label, as in `Verdict: blocking`. `field` is one
    /// more label.
    pub(super) fn at_label(&self, field: Option<&str>) -> Option<&'a String> {
        let mut labelled = field.into_iter().chain(LABELS).flat_map(|label| self.after_each(label));
        labelled.find_map(|rest| {
            let (value, after) = self.values.at_start(words(first_line(rest)).next()?)?;
            let is_all = words(until_quote(after)).next().is_none();
            (is_all && !value.passes).then_some(value.declared)
        })
    }

    /// The text after each place where `name` is a word of its own.
    fn after_each<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s str> {
        let is_letter = |c: char| c.is_ascii_alphanumeric();
        self.text.match_indices(name).filter_map(move |(start, _)| {
            let rest = &self.text[start + name.len()..];
            let is_word = !self.text[..start].ends_with(is_letter) && !rest.starts_with(is_letter);
            is_word.then(|| &rest[..rest.floor_char_boundary(NEARBY_BYTES)])
        })
    }

    fn follows_marker(&self, rest: &str) -> bool {
        let line = first_line(rest);
        let Some(first) = words(line).next() else {
            let is_symbol = line.split_once(':').is_some_and(|(_, said)| !said.trim().is_empty());
            return is_symbol || words(rest).next().is_some_and(|below| self.values.objects(below));
        };
        let is_assigned = line[..line.len() - first.len()].contains([':', '=']);
        let others = match self.values.at_start(first) {
            Some((value, after)) if value.passes => after,
            Some(_) => return true,
            None if is_assigned => return true,
            None => first,
        };
        words(until_quote(others)).take(WORDS_AFTER_MARKER).any(|word| self.values.objects(word))
    }

    /// Whether a cell is such a value, in or below a row that has the marker.
    fn in_table_with(&self, marker: &str) -> bool {
        let mut has_marker = false;
        self.text.lines().any(|line| {
            let cells = || line.split('|').map(str::trim);
            has_marker = line.contains('|') && (has_marker || cells().any(|cell| cell == marker));
            has_marker && cells().filter_map(|cell| words(cell).next()).any(|cell| self.values.objects(cell))
        })
    }
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default()
}

/// In JSON, what follows a string's closing quote belongs to another value.
fn until_quote(text: &str) -> &str {
    text.split('"').next().unwrap_or_default()
}

/// The text from the start of each word on.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices(char::is_alphanumeric).map(|(start, _)| start);
    starts.filter(|start| !text[..*start].ends_with(char::is_alphanumeric)).map(|start| &text[start..])
}
