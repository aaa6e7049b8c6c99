//! Finding JSON in a reply as models give it: bare, in a fence, after prose or after a thinking block.

use std::ops::Range;

use serde_json::Value;

use super::repeated_key::has_repeated_key;

/// The separator between a reply and its repair. Only the text after it is searched.
pub(crate) const CORRECTION: &str = "\n\n[Corrected on request]\n\n";
const THINKING_TAGS: [&str; 3] = ["think", "thinking", "reasoning"];

/// The JSON values of a reply, in order.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) values: Vec<Found>,
    /// Where something begins as JSON would, but is none.
    pub(crate) broken: Vec<Range<usize>>,
    /// The part of the reply that is not thinking.
    pub(crate) answer: Range<usize>,
}

pub(crate) struct Found {
    pub(crate) value: Value,
    pub(crate) span: Range<usize>,
    pub(crate) line: u32,
    /// The value only ends a sentence, so it may be an example.
    pub(crate) in_sentence: bool,
}

impl Found {
    /// `text` is the text in which the value was found.
    pub(crate) fn has_repeated_key(&self, text: &str) -> bool {
        has_repeated_key(&text[self.span.clone()])
    }
}

impl Findings {
    /// Removes and returns the last value that satisfies `is_meant`, preferring values that are not in a
    /// sentence.
    pub(crate) fn take_last(&mut self, is_meant: impl Fn(&Value) -> bool) -> Option<Found> {
        let meant = self
            .values
            .iter()
            .enumerate()
            .filter(|(_, found)| is_meant(&found.value));
        let (position, _) = meant.max_by_key(|(_, found)| !found.in_sentence)?;
        Some(self.values.remove(position))
    }
}

/// Each object that begins or ends a line, and each list that is all of a line or of a sentence. What is inside a
/// thinking block, a block quote or broken JSON does not count.
pub(crate) fn find_json(text: &str) -> Findings {
    let mut at = text.rfind(CORRECTION).map_or(0, |start| start + CORRECTION.len());
    at = text.len() - text[at..].trim_start_matches('\u{feff}').len();
    let mut found = Findings {
        answer: at..text.len(),
        ..Findings::default()
    };
    let mut lines = Lines {
        text,
        counted: at,
        number: 1,
        start: at,
    };
    if let Ok(value) = serde_json::from_str(&text[at..]) {
        found.values.push(Found {
            value,
            span: at..text.len(),
            line: 1,
            in_sentence: false,
        });
        return found;
    }
    while let Some(start) = text[at..].find(['{', '[', '<']).map(|offset| at + offset) {
        let rest = &text[start..];
        let (line, before) = lines.reach(start);
        if rest.starts_with('<') {
            at = start + 1;
            if let Some(length) = thinking_length(before, rest) {
                at = start + length;
                found.values = Vec::new();
                found.broken = Vec::new();
                found.answer.start = at;
            }
            continue;
        }
        let bare = before.trim_end_matches([' ', '\t', '`', '*']);
        let begins = bare.is_empty() || bare.ends_with("```json") || bare.ends_with('>');
        let is_set_off = begins || bare.ends_with([':', '.', '!']);
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let Some(Ok(value)) = values.next() else {
            at = start + broken_length(rest, is_set_off);
            found.broken.push(start..at);
            continue;
        };
        at = start + values.byte_offset();
        let after = text[at..].trim_start_matches([' ', '\t', '\r', '`', '*', '.']);
        let ends = after.is_empty() || after.starts_with(['\n', '<']);
        let counts = if value.is_object() {
            begins || ends
        } else {
            ends && (begins || bare.ends_with(':'))
        };
        if counts && !before.trim_start().starts_with('>') {
            found.values.push(Found {
                value,
                span: start..at,
                line,
                in_sentence: !is_set_off,
            });
        }
    }
    found
}

/// The length of the thinking block, if `rest` starts with a tag that opens or closes one. Some models omit
/// the opening tag.
fn thinking_length(before: &str, rest: &str) -> Option<usize> {
    THINKING_TAGS.into_iter().find_map(|name| {
        let after_tag = |opening: &str| rest.strip_prefix(opening)?.strip_prefix(name)?.strip_prefix('>');
        if let Some(after) = after_tag("</") {
            let next = after.trim_start_matches([' ', '\r']);
            return (next.is_empty() || next.starts_with(['\n', '{', '[']))
                .then_some(rest.len() - after.len());
        }
        if after_tag("<").is_none() || !before.trim_end().is_empty() {
            return None;
        }
        let closing = format!("</{name}>");
        Some(rest.find(&closing).map_or(rest.len(), |end| end + closing.len()))
    })
}

/// The length of broken JSON, so that a value nested in it is not mistaken for the whole. A bracket inside a
/// sentence extends only to the end of its line.
fn broken_length(rest: &str, is_set_off: bool) -> usize {
    let mut depth = 0usize;
    let mut in_string = false;
    let mut escaped = false;
    for (index, byte) in rest.bytes().enumerate() {
        match byte {
            // A cut-off value ends with its fence, or where another begins after an empty line.
            b'\n'
                if !is_set_off
                    || rest[index + 1..].starts_with("```")
                    || rest[index + 1..].trim_start_matches('\r').starts_with("\n{") =>
            {
                return index;
            }
            b'\n' => {
                in_string = false;
                escaped = false;
            }
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string && depth == 1 => return index + 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
    }
    rest.len()
}

/// Counts lines as the search moves on, so that it stays linear.
struct Lines<'a> {
    text: &'a str,
    counted: usize,
    number: u32,
    start: usize,
}

impl<'a> Lines<'a> {
    /// The number of the line that `offset` is on, and that line up to it.
    fn reach(&mut self, offset: usize) -> (u32, &'a str) {
        for (index, _) in self.text[self.counted..offset].match_indices('\n') {
            self.number = self.number.saturating_add(1);
            self.start = self.counted + index + 1;
        }
        self.counted = offset;
        (self.number, &self.text[self.start..offset])
    }
}
