//! Finding JSON in a reply as models give it: bare, in a fence, after prose or after a thinking block.

use serde_json::Value;

const THINKING_TAGS: [&str; 3] = ["think", "thinking", "reasoning"];

/// A JSON value, and the line on which it begins.
pub(crate) struct Found {
    pub(crate) value: Value,
    pub(crate) line: u32,
}

/// Each value that stands apart, in order: an object that begins or ends a line, or a list that ends one and follows
/// nothing but a colon. What is inside a thinking block, a block quote or broken JSON does not count.
pub(crate) fn find_json(text: &str) -> Vec<Found> {
    let text = text.trim_start_matches('\u{feff}');
    if let Ok(value) = serde_json::from_str(text) {
        return vec![Found { value, line: 1 }];
    }
    let (mut found, mut at, mut lines) = (Vec::new(), 0, Lines { text, counted: 0, number: 1, start: 0 });
    while let Some(start) = text[at..].find(['{', '[', '<']).map(|offset| at + offset) {
        let rest = &text[start..];
        if rest.starts_with('<') {
            let (length, ends_thinking) = pass_tag(rest);
            if ends_thinking {
                found.clear();
            }
            at = start + length;
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let Some(Ok(value)) = values.next() else {
            at = start + broken_length(rest);
            continue;
        };
        at = start + values.byte_offset();
        let (line, before) = lines.reach(start);
        let bare = before.trim_end_matches([' ', '\t', '`', '*']);
        let begins = bare.is_empty() || bare.ends_with("```json") || bare.ends_with('>');
        let after = text[at..].trim_start_matches([' ', '\t', '\r', '`', '*', '.']);
        let ends = after.is_empty() || after.starts_with(['\n', '<']);
        let stands_apart =
            if value.is_object() { begins || ends } else { ends && (begins || bare.ends_with(':')) };
        if stands_apart && !before.trim_start().starts_with('>') {
            found.push(Found { value, line });
        }
    }
    found
}

/// How far to skip, and whether all before it was thinking. Some models leave the opening tag out.
fn pass_tag(rest: &str) -> (usize, bool) {
    for name in THINKING_TAGS {
        let is_tag = |after: Option<&str>| {
            after.and_then(|after| after.strip_prefix(name)).is_some_and(|end| end.starts_with('>'))
        };
        if is_tag(rest.strip_prefix("</")) {
            return (1, true);
        }
        if is_tag(rest.strip_prefix('<')) {
            return (rest.find(&format!("</{name}>")).map_or(rest.len(), |end| end + 1), false);
        }
    }
    (1, false)
}

/// How far what was meant as JSON reaches, so that no value inside it is taken for the whole.
fn broken_length(rest: &str) -> usize {
    let after_bracket = rest[1..].trim_start();
    if !after_bracket.starts_with(['"', '\'', '{', '[']) {
        return 1;
    }
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    for (index, byte) in rest.bytes().enumerate() {
        match byte {
            // A cut-off value ends with its fence or its paragraph, and no string spans lines.
            b'\n' if rest[index + 1..].starts_with("```") || rest[index + 1..].starts_with("\n{") => {
                return index;
            }
            b'\n' => (in_string, escaped) = (false, false),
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
            (self.number, self.start) = (self.number.saturating_add(1), self.counted + index + 1);
        }
        self.counted = offset;
        (self.number, &self.text[self.start..offset])
    }
}
