//! Markdown as a list of pieces, from which the page makes elements. No HTML, link or image gets through.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde::Serialize;

use super::highlight::Highlighter;
use crate::text::printable;

/// A longer text is shown as it is.
const MOST_BYTES: usize = 1 << 20;
/// Deeper elements are left out, and their text is kept.
const MOST_DEPTH: usize = 24;

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Piece {
    Text(String),
    /// `number` is that of an item in a numbered list, as it is written.
    Open {
        open: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        number: Option<u64>,
    },
    Close,
}

pub(super) fn element(name: &'static str, text: impl Into<String>) -> [Piece; 3] {
    [
        Piece::Open {
            open: name,
            number: None,
        },
        Piece::Text(text.into()),
        Piece::Close,
    ]
}

pub fn of_markdown(text: &str) -> Vec<Piece> {
    let source = printable(text.trim_start_matches('\u{feff}'));
    if source.len() > MOST_BYTES || serde_json::from_str::<serde::de::IgnoredAny>(&source).is_ok() {
        let language = if source.len() > MOST_BYTES { "" } else { "json" };
        let code = Highlighter::for_language(language).text(&source);
        return [Piece::Open {
            open: "pre",
            number: None,
        }]
        .into_iter()
        .chain(code)
        .collect();
    }
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut writer = Writer {
        source: &source,
        shown_up_to: 0,
        depth: 0,
        code: None,
        pieces: Vec::new(),
    };
    for (event, place) in Parser::new_ext(&source, options).into_offset_iter() {
        writer.add(event, place);
    }
    writer.show_skipped(source.len());
    writer.pieces
}

struct Writer<'s> {
    source: &'s str,
    shown_up_to: usize,
    depth: usize,
    /// Set inside a block of code.
    code: Option<Highlighter>,
    pieces: Vec<Piece>,
}

impl Writer<'_> {
    fn add(&mut self, event: Event, place: Range<usize>) {
        match event {
            Event::Start(tag) => {
                self.show_skipped(place.start);
                self.open(&tag, place);
            }
            Event::End(tag) => {
                self.show_skipped(place.end);
                self.close(tag, place);
            }
            leaf => {
                self.show_skipped(place.start);
                self.shown_up_to = self.shown_up_to.max(place.end);
                self.leaf(leaf);
            }
        }
    }

    /// Markdown can hide words, as in a link's address or a table's extra cell. A person who decides must see them all.
    fn show_skipped(&mut self, end: usize) {
        let Some(skipped) = self.source.get(self.shown_up_to..end) else {
            return;
        };
        self.shown_up_to = end;
        let is_list_number = |word: &str| {
            word.strip_suffix(['.', ')'])
                .is_some_and(|number| number.parse::<u32>().is_ok())
        };
        if skipped
            .split_whitespace()
            .any(|word| word.contains(char::is_alphanumeric) && !is_list_number(word))
        {
            let words = skipped.trim().trim_start_matches([']', '`', '~']);
            self.pieces.extend(element("small", words));
        }
    }

    /// The marks of an emphasis that is more likely code, as in `__init__` or `a*b*c`. They are shown as they are.
    fn literal_marks(&self, tag: TagEnd, place: Range<usize>) -> Option<String> {
        let length = match tag {
            TagEnd::Emphasis => 1,
            TagEnd::Strong => 2,
            _ => return None,
        };
        let marks = self.source.get(place.start..place.start + length)?;
        (marks.starts_with('_') || self.source[..place.start].ends_with(char::is_alphanumeric))
            .then(|| marks.to_owned())
    }

    fn open(&mut self, tag: &Tag, place: Range<usize>) {
        if let Some(marks) = self.literal_marks(tag.to_end(), place.clone()) {
            return self.pieces.push(Piece::Text(marks));
        }
        let open = match tag {
            Tag::Paragraph | Tag::HtmlBlock => "p",
            Tag::Heading { level, .. } => ["h3", "h4", "h5"][(*level as usize - 1).min(2)],
            Tag::BlockQuote(_) => "blockquote",
            Tag::CodeBlock(kind) => {
                let language = if let CodeBlockKind::Fenced(info) = kind {
                    &**info
                } else {
                    ""
                };
                self.code = Some(Highlighter::for_language(language));
                "pre"
            }
            Tag::List(Some(_)) => "ol",
            Tag::List(None) => "ul",
            Tag::Item => "li",
            Tag::Table(_) => "table",
            Tag::TableHead | Tag::TableRow => "tr",
            Tag::TableCell => "td",
            Tag::Emphasis => "em",
            Tag::Strong => "strong",
            Tag::Strikethrough => "del",
            _ => "span",
        };
        self.depth += 1;
        if self.depth <= MOST_DEPTH {
            let digits = self
                .source
                .get(place)
                .filter(|_| *tag == Tag::Item)
                .and_then(|item| item.trim_start().split(['.', ')']).next());
            self.pieces.push(Piece::Open {
                open,
                number: digits.and_then(|digits| digits.parse().ok()),
            });
        }
    }

    fn close(&mut self, tag: TagEnd, place: Range<usize>) {
        if let Some(marks) = self.literal_marks(tag, place) {
            return self.pieces.push(Piece::Text(marks));
        }
        if tag == TagEnd::CodeBlock {
            self.code = None;
        }
        if self.depth <= MOST_DEPTH {
            self.pieces.push(Piece::Close);
        }
        self.depth -= 1;
    }

    fn leaf(&mut self, event: Event) {
        match (event, &mut self.code) {
            (Event::Text(text), Some(code)) => self.pieces.extend(code.text(&text)),
            (Event::Text(text) | Event::Html(text) | Event::InlineHtml(text), _) => {
                // An entity may have stood for a control character.
                self.pieces.push(Piece::Text(printable(&text)))
            }
            (Event::Code(text), _) => self.pieces.extend(element("code", text)),
            (Event::TaskListMarker(is_ticked), _) => self
                .pieces
                .push(Piece::Text(if is_ticked { "☑ " } else { "☐ " }.into())),
            (Event::Rule, _) => self.pieces.extend(element("hr", "")),
            _ => self.pieces.push(Piece::Text("\n".into())),
        }
    }
}
