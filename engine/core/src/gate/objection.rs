//! Finding a failing value anywhere in a reply: in a sentence, a table, a quotation or a code block.
//!
//! Such a value may only be quoted, so it is not a verdict. It invalidates a pass, so that the agent is asked
//! again.

use super::values::{Values, plain};

/// Words that an agent may put before its verdict in place of the gate's own marker or field.
const LABELS: [&str; 5] = ["verdict", "status", "result", "decision", "conclusion"];
/// A value counts if it is among this many words after the marker, as in `MARKER should be blocking`.
const WORDS_AFTER_MARKER: usize = 3;
/// The maximum distance of a value from its marker or label, which keeps the search linear.
const NEARBY_BYTES: usize = 256;

/// A reply in [plain] form, line by line.
pub(super) struct Objections<'a> {
    text: String,
    values: &'a Values<'a>,
}

impl<'a> Objections<'a> {
    pub(super) fn new(text: &str, values: &'a Values<'a>) -> Self {
        Self {
            text: text
                .lines()
                .map(|line| without_markup(&plain(line)) + "\n")
                .collect(),
            values,
        }
    }

    /// Whether the marker, which is in plain form, is anywhere given a value that does not pass.
    pub(super) fn at_marker(&self, marker: &str) -> bool {
        self.after_each(marker).any(|rest| self.follows_marker(rest)) || self.in_table_with(marker).is_some()
    }

    /// The first failing value that follows a label, as in `Verdict: blocking` or in a table. `field` is an
    /// extra label.
    pub(super) fn at_label(&self, field: Option<&str>) -> Option<&'a String> {
        let labels = || field.into_iter().chain(LABELS);
        let in_line = labels()
            .flat_map(|label| self.after_each(label))
            .find_map(|rest| {
                let said = words(rest).next()?;
                let between = &rest[..rest.len() - said.len()];
                let (value, after) = self.values.objection_at_start(said)?;
                let is_all = words(until_quote(first_line(after))).next().is_none();
                let is_given = between.contains([':', '=', '|']) && !between.contains(['\n', ',', '}']);
                (is_all || is_given).then_some(value)
            });
        in_line.or_else(|| labels().find_map(|label| self.in_table_with(label)))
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
            let is_symbol = line
                .split_once(':')
                .is_some_and(|(_, said)| !said.trim().is_empty());
            return is_symbol || words(rest).next().is_some_and(|below| self.values.objects(below));
        };
        let is_assigned = line[..line.len() - first.len()].contains([':', '=']);
        let others = match self.values.at_start(first) {
            Some((value, after)) if value.passes => after,
            Some(_) => return true,
            None if is_assigned => return true,
            None => first,
        };
        words(until_quote(others))
            .take(WORDS_AFTER_MARKER)
            .any(|word| self.values.objects(word))
    }

    /// A failing value in a table cell, in or below a row that has the cell `name`.
    fn in_table_with(&self, name: &str) -> Option<&'a String> {
        let mut has_name = false;
        self.text.lines().find_map(|line| {
            let cells = || line.split('|').map(str::trim);
            has_name = line.contains('|') && (has_name || cells().any(|cell| cell == name));
            if !has_name {
                return None;
            }
            let said = cells().filter_map(|cell| words(cell).next());
            said.filter_map(|said| self.values.objection_at_start(said))
                .map(|(value, _)| value)
                .next()
        })
    }
}

/// Removes HTML tags such as `<b>` and emoji codes such as `:x:`, so that they are not read as words.
fn without_markup(line: &str) -> String {
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_emoji = |word: &&str| {
        word.strip_prefix(':')
            .and_then(|rest| rest.strip_suffix(':'))
            .is_some_and(is_name)
    };
    let line = ["b", "i", "em", "strong", "code", "td"]
        .iter()
        .fold(line.to_owned(), |line, tag| {
            if line.contains('<') {
                line.replace(&format!("<{tag}>"), "")
                    .replace(&format!("</{tag}>"), " ")
            } else {
                line
            }
        });
    if line.contains(" :") {
        Vec::from_iter(line.split(' ').filter(|word| !is_emoji(word))).join(" ")
    } else {
        line
    }
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default()
}

/// In JSON, what follows a string's closing quote belongs to another value.
fn until_quote(text: &str) -> &str {
    text.split('"').next().unwrap_or_default()
}

/// The suffixes of `text` that begin at the start of a word.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices(char::is_alphanumeric).map(|(start, _)| start);
    starts
        .filter(|start| !text[..*start].ends_with(char::is_alphanumeric))
        .map(|start| &text[start..])
}
