//! Reading a `MARKER: value` verdict out of a reply.
//!
//! The reading is biased against passing. A pass must be in the agent's own words and be a sentence of its
//! own. Any failing verdict beats it, and a failing value anywhere invalidates it.

use std::borrow::Cow;
use std::ops::Range;

use super::markdown::{CodeBlock, Markdown, Setting};
use super::objection::Objections;
use super::repeated_key::has_repeated_key;
use super::values::{Value, Values, plain};
use super::{Gate, Reading, Unreadable};

pub(super) fn read(gate: &Gate, marker: &str, reply: &str) -> Reading {
    let values = Values::of(gate);
    let mut reader = Reader::new(&values, marker);
    let texts = Vec::from_iter(texts_of(reply).iter().map(|text| normalised(text)));
    for text in &texts {
        reader.read_text(text);
    }

    let is_disputed = |text: &str| {
        let objections = Objections::new(text, &values);
        objections.at_marker(&reader.marker) || objections.at_label(None).is_some()
    };
    Reading::Unreadable(match (reader.failing, reader.passing) {
        (Some((value, line)), _) => {
            return Reading::Verdict {
                value: value.clone(),
                line,
            };
        }
        // A value that the gate does not know may well be a refusal.
        _ if reader.unknown_value => Unreadable::UnknownValue,
        (_, None) if reader.mentioned => Unreadable::Misplaced,
        (_, None) => Unreadable::NoMarker,
        _ if texts.iter().any(|text| is_disputed(text)) => Unreadable::Contradictory,
        // The marker may be a JSON key, and `texts` has only the string values.
        _ if is_json(reply) && is_disputed(reply) => Unreadable::Contradictory,
        _ if is_json(reply) && has_repeated_key(reply) => Unreadable::RepeatedKey,
        (_, Some((value, line))) => {
            return Reading::Verdict {
                value: value.clone(),
                line,
            };
        }
    })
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

fn is_json(reply: &str) -> bool {
    serde_json::from_str::<serde_json::Value>(reply).is_ok()
}

/// The reply itself, or its string values if it is JSON.
fn texts_of(reply: &str) -> Vec<Cow<'_, str>> {
    if is_json(reply) {
        string_values(reply).map(Cow::from).collect()
    } else {
        vec![reply.into()]
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// Without terminal colours, and with `\n` after each line.
fn normalised(text: &str) -> String {
    lines(text)
        .flat_map(|line| [without_colours(line), "\n".into()])
        .collect()
}

/// The meaning of one occurrence of the marker.
#[derive(Clone, Copy)]
enum Found<'a> {
    Verdict(&'a Value<'a>),
    UnknownValue,
    Mention,
}

struct Reader<'a> {
    values: &'a Values<'a>,
    /// In plain form.
    marker: String,
    line: u32,
    passing: Option<(&'a String, u32)>,
    failing: Option<(&'a String, u32)>,
    unknown_value: bool,
    mentioned: bool,
}

impl<'a> Reader<'a> {
    fn new(values: &'a Values<'a>, marker: &str) -> Self {
        Self {
            values,
            marker: plain(marker),
            line: 0,
            passing: None,
            failing: None,
            unknown_value: false,
            mentioned: false,
        }
    }

    fn read_text(&mut self, text: &str) {
        let markdown = Markdown::parse(text);
        let holds_only_verdicts = |block: &CodeBlock| {
            let mut lines = text[block.content.clone()]
                .lines()
                .filter(|line| !line.trim().is_empty());
            lines.all(|line| self.is_verdict_line(&plain(line)))
        };
        let only_verdicts = Vec::from_iter(markdown.code_blocks.iter().map(holds_only_verdicts));
        let end_of_words = text.trim_end().len();
        let mut bytes: Range<usize> = 0..0;
        let mut was_indented = false;
        for line in text.split_inclusive('\n') {
            self.line = self.line.saturating_add(1);
            bytes = bytes.end..bytes.end + line.len();
            // CommonMark takes indented lines for part of the paragraph above them, but agents quote code that way.
            let is_indented = (line.starts_with("    ") || line.starts_with('\t')) && !line.trim().is_empty();
            let is_in_indented_block = std::mem::replace(&mut was_indented, is_indented) && is_indented;
            for found in self.scan(&plain(line.trim_end())) {
                let is_pass = matches!(found, Found::Verdict(value) if value.passes);
                let counts = match markdown.setting(&bytes) {
                    // A block with more words after it may be a quotation, as in "The report ends with".
                    Setting::Code(block) if is_pass => {
                        only_verdicts[block] && markdown.code_blocks[block].end >= end_of_words
                    }
                    Setting::Code(block) => only_verdicts[block] || !markdown.code_blocks[block].is_fenced,
                    Setting::Quoted => !is_pass,
                    Setting::Prose => {
                        !is_pass || !(is_in_indented_block || markdown.has_unclosed_fence_after(bytes.start))
                    }
                };
                self.note(if counts { found } else { Found::Mention });
            }
        }
    }

    fn is_verdict_line(&self, line: &str) -> bool {
        line.starts_with(&self.marker) && matches!(self.scan(line)[..], [Found::Verdict(_)])
    }

    /// Classifies each occurrence of the marker in `line`, which must be in plain form.
    fn scan(&self, line: &str) -> Vec<Found<'a>> {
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

    fn value(&self, said: &str) -> Found<'a> {
        match self.values.at_start(said) {
            None => Found::UnknownValue,
            Some((value, rest)) if !value.passes || matches!(rest.trim_start(), "" | "." | "!") => {
                Found::Verdict(value)
            }
            Some(_) => Found::Mention,
        }
    }

    fn note(&mut self, found: Found<'a>) {
        match found {
            Found::Verdict(value) if value.passes => self.passing = Some((value.declared, self.line)),
            Found::Verdict(value) => self.failing = self.failing.or(Some((value.declared, self.line))),
            Found::UnknownValue => self.unknown_value = true,
            Found::Mention => self.mentioned = true,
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

/// Strips bullets, heading marks and list numbers. Each must be followed by a space, so that `-x` in a diff
/// is not read as a list item.
fn without_list_marks(mut line: &str) -> &str {
    loop {
        line = line.trim_start();
        let Some((mark, rest)) = line.split_once(' ') else {
            return line;
        };
        let is_number = mark
            .strip_suffix(['.', ')'])
            .is_some_and(|digits| digits.parse::<u32>().is_ok());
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

fn begins_sentence(before: &str) -> bool {
    let words = before.trim_end();
    let abbreviated = ["e.g.", "i.e.", "vs.", ".."]
        .iter()
        .any(|short| words.ends_with(short));
    words.is_empty() || (before.ends_with(' ') && words.ends_with(['.', '!', '?']) && !abbreviated)
}
