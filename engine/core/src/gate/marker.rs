//! Reading a `MARKER: value` verdict out of a reply.
//!
//! The reading is lopsided on purpose: a passing verdict must stand clear of other words, and loses to any
//! verdict that does not pass.

use std::borrow::Cow;

use super::{Gate, Reading, Unreadable};

pub(super) fn read(gate: &Gate, marker: &str, reply: &str) -> Reading {
    let mut reader = Reader::new(gate, marker);
    texts_of(reply).iter().for_each(|text| reader.read_text(text));
    reader.conclude()
}

pub(super) fn line_of(reply: &str, line: u32) -> String {
    let texts = texts_of(reply);
    texts
        .iter()
        .flat_map(|text| lines(text))
        .nth(line.saturating_sub(1) as usize)
        .unwrap_or_default()
        .to_owned()
}

/// The reply itself, or its string values if it is JSON.
fn texts_of(reply: &str) -> Vec<Cow<'_, str>> {
    match serde_json::from_str::<serde_json::Value>(reply) {
        Ok(_) => string_values(reply).map(Cow::from).collect(),
        Err(_) => vec![reply.into()],
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// What one line holds. Values are indexes into [`Reader::values`].
#[derive(Clone, Copy)]
enum Found {
    Verdict(usize),
    UnknownValue,
    Mention,
}

struct Fence {
    symbol: char,
    width: usize,
    found: Vec<(Found, u32)>,
    holds_more: bool,
}

struct Reader<'a> {
    gate: &'a Gate,
    marker: String,
    /// Each value in plain form, and as declared. The passing ones come first.
    values: Vec<(String, &'a str)>,
    line: u32,
    passing: Option<(usize, u32)>,
    failing: Option<(usize, u32)>,
    unknown_value: bool,
    mentioned: bool,
}

impl<'a> Reader<'a> {
    fn new(gate: &'a Gate, marker: &str) -> Self {
        Self {
            gate,
            marker: plain(marker),
            values: gate.values().map(|value| (plain(value), value.as_str())).collect(),
            line: 0,
            passing: None,
            failing: None,
            unknown_value: false,
            mentioned: false,
        }
    }

    fn read_text(&mut self, text: &str) {
        let mut fence: Option<Fence> = None;
        let mut was_indented = false;
        for raw in lines(text) {
            self.line = self.line.saturating_add(1);
            let raw = without_colours(raw);
            // Indented lines in a row are a block of code as well.
            let is_indented = (raw.starts_with("    ") || raw.starts_with('\t')) && !raw.trim().is_empty();
            let is_code = std::mem::replace(&mut was_indented, is_indented) && is_indented;
            match (&mut fence, fence_edge(&raw)) {
                (None, Some((symbol, width, _))) => {
                    fence = Some(Fence { symbol, width, found: Vec::new(), holds_more: false });
                }
                (Some(open), Some((symbol, width, ""))) if symbol == open.symbol && width >= open.width => {
                    self.close(fence.take());
                }
                (Some(open), _) => {
                    let line = plain(&raw);
                    let found = self.scan(&line);
                    let is_verdict =
                        line.starts_with(&self.marker) && matches!(found[..], [Found::Verdict(_)]);
                    open.holds_more |= !is_verdict && !raw.trim().is_empty();
                    open.found.extend(found.into_iter().map(|found| (found, self.line)));
                }
                (None, None) => {
                    for found in self.scan(&plain(&raw)) {
                        let is_quoted_pass =
                            is_code && matches!(found, Found::Verdict(index) if index < self.gate.pass.len());
                        self.note(if is_quoted_pass { Found::Mention } else { found }, self.line);
                    }
                }
            }
        }
        self.close(fence);
    }

    fn close(&mut self, fence: Option<Fence>) {
        let Some(fence) = fence else { return };
        for (found, line) in fence.found {
            self.note(if fence.holds_more { Found::Mention } else { found }, line);
        }
    }

    /// Judges each place where the marker stands in a line that is in plain form.
    fn scan(&self, line: &str) -> Vec<Found> {
        if !line.contains(&self.marker) {
            return Vec::new();
        }
        let line = without_list_marks(line);
        let quoted = line.starts_with('>');
        let judge = |(start, _)| {
            let said = line[start + self.marker.len()..].trim_start().strip_prefix(':');
            match said {
                Some(said) if !quoted && begins_sentence(&line[..start]) => self.value(said.trim_start()),
                _ => Found::Mention,
            }
        };
        line.match_indices(&self.marker).map(judge).collect()
    }

    fn value(&self, said: &str) -> Found {
        let rest_after = |(index, (value, _)): (usize, &(String, &str))| {
            let rest = said.strip_prefix(value.as_str())?;
            (!rest.starts_with(char::is_alphanumeric)).then_some((index, rest))
        };
        let longest =
            self.values.iter().enumerate().filter_map(rest_after).min_by_key(|(_, rest)| rest.len());
        match longest {
            None => Found::UnknownValue,
            Some((index, _)) if index >= self.gate.pass.len() => Found::Verdict(index),
            Some((index, rest)) if matches!(rest.trim_start(), "" | "." | "!") => Found::Verdict(index),
            Some(_) => Found::Mention,
        }
    }

    fn note(&mut self, found: Found, line: u32) {
        match found {
            Found::Verdict(index) if index < self.gate.pass.len() => self.passing = Some((index, line)),
            Found::Verdict(index) => self.failing = self.failing.or(Some((index, line))),
            Found::UnknownValue => self.unknown_value = true,
            Found::Mention => self.mentioned = true,
        }
    }

    fn conclude(self) -> Reading {
        // A value that the gate does not know may well be a refusal, so it voids a pass.
        match self.failing.or(self.passing.filter(|_| !self.unknown_value)) {
            Some((index, line)) => Reading::Verdict { value: self.values[index].1.to_owned(), line },
            None if self.unknown_value => Reading::Unreadable(Unreadable::UnknownValue),
            None if self.mentioned => Reading::Unreadable(Unreadable::Misplaced),
            None => Reading::Unreadable(Unreadable::NoMarker),
        }
    }
}

/// Each string value of valid JSON, in order. Parsing it into a map would drop those under a repeated key.
fn string_values(mut json: &str) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        loop {
            json = &json[json.find('"')?..];
            let mut strings = serde_json::Deserializer::from_str(json).into_iter::<String>();
            let text = strings.next()?.ok()?;
            json = json[strings.byte_offset()..].trim_start();
            if !json.starts_with(':') {
                return Some(text);
            }
        }
    })
}

/// Without its bullets, heading marks and list numbers. Each needs a space after it, or `-x` in a diff would pass
/// for an item.
fn without_list_marks(mut line: &str) -> &str {
    loop {
        line = line.trim_start();
        let Some((mark, rest)) = line.split_once(' ') else { return line };
        let is_number = mark.strip_suffix(['.', ')']).is_some_and(|digits| digits.parse::<u32>().is_ok());
        if !is_number && !matches!(mark, "-" | "+" | "*" | "•") && !mark.bytes().all(|byte| byte == b'#') {
            return line;
        }
        line = rest;
    }
}

fn without_colours(line: &str) -> Cow<'_, str> {
    // The stripper drops tabs too, and they separate words.
    if line.contains('\x1b') {
        strip_ansi_escapes::strip_str(line.replace('\t', " ")).into()
    } else {
        line.into()
    }
}

/// Lower case, without Markdown emphasis, code marks or escapes. Markers and values get the same treatment,
/// so their own underscores need no exception.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = text.to_ascii_lowercase();
    // Most lines need no more than that, which a look at all their bytes at once shows.
    if text
        .bytes()
        .fold(false, |found, byte| found | !matches!(byte, b' '..=b')' | b'+'..=b'[' | b'a'..=b'~'))
    {
        let kept = plain.chars().filter(|c| !matches!(c, '*' | '_' | '`' | '\\'));
        plain = kept.map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
    }
    if plain.trim().len() == plain.len() { plain } else { plain.trim().to_owned() }
}

/// The symbol, the width and the trailing words of a line that can open or close a code fence.
fn fence_edge(line: &str) -> Option<(char, usize, &str)> {
    let line = without_list_marks(line.trim_end());
    let symbol = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let rest = line.trim_start_matches(symbol);
    let width = line.len() - rest.len();
    (width >= 3 && !rest.contains('`')).then_some((symbol, width, rest))
}

fn begins_sentence(before: &str) -> bool {
    let words = before.trim_end();
    let abbreviated = ["e.g.", "i.e.", "vs.", ".."].iter().any(|short| words.ends_with(short));
    words.is_empty() || (before.ends_with(' ') && words.ends_with(['.', '!', '?']) && !abbreviated)
}
