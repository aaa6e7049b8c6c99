//! Which parts of a reply are its author's own words, and which are quoted, as CommonMark reads it.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// HTML elements whose content is quoted, deleted, or a model's thinking.
const QUOTING_ELEMENTS: [&str; 9] = [
    "blockquote",
    "q",
    "pre",
    "code",
    "del",
    "s",
    "think",
    "thinking",
    "reasoning",
];

/// The kind of Markdown that surrounds a piece of text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Setting {
    Prose,
    /// A block quote, a comment, struck-out text and the like.
    Quoted,
    /// The code block with this index.
    Code(usize),
}

pub(super) struct CodeBlock {
    /// Without its fences.
    pub(super) content: Range<usize>,
    pub(super) end: usize,
    pub(super) is_fenced: bool,
}

#[derive(Default)]
pub(super) struct Markdown {
    /// Each piece of text, in order.
    pieces: Vec<(Range<usize>, Setting)>,
    pub(super) code_blocks: Vec<CodeBlock>,
    /// Where the last fence that is never closed begins.
    unclosed_fence: Option<usize>,
}

impl Markdown {
    pub(super) fn parse(text: &str) -> Self {
        let mut markdown = Self::default();
        let mut quote_depth = 0usize;
        let mut setting = Setting::Prose;
        // For each quoting element that is open, the index of its first piece.
        let mut open_elements = [None; QUOTING_ELEMENTS.len()];
        for (event, range) in Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
            let source = &text[range.clone()];
            let present = if quote_depth > 0 { Setting::Quoted } else { setting };
            match event {
                Event::Start(Tag::BlockQuote(_) | Tag::Strikethrough | Tag::Image { .. }) => quote_depth += 1,
                Event::End(TagEnd::BlockQuote(_) | TagEnd::Strikethrough | TagEnd::Image) => quote_depth -= 1,
                Event::Start(Tag::CodeBlock(kind)) => {
                    setting = Setting::Code(markdown.code_blocks.len());
                    let is_fenced = matches!(kind, CodeBlockKind::Fenced(_));
                    markdown.code_blocks.push(CodeBlock {
                        content: 0..0,
                        end: range.end,
                        is_fenced,
                    });
                }
                Event::End(TagEnd::CodeBlock) => {
                    setting = Setting::Prose;
                    if markdown
                        .code_blocks
                        .last()
                        .is_some_and(|block| block.is_unclosed(text, range.start))
                    {
                        markdown.unclosed_fence = Some(range.start);
                    }
                }
                Event::Start(Tag::HtmlBlock) if source.trim_start().starts_with("<!") => {
                    setting = Setting::Quoted
                }
                Event::End(TagEnd::HtmlBlock) => setting = Setting::Prose,
                Event::Code(_) | Event::InlineHtml(_) if source.contains('\n') => {
                    markdown.pieces.push((range, Setting::Quoted))
                }
                Event::Html(_) | Event::InlineHtml(_) => {
                    markdown.pieces.push((range, present));
                    markdown.follow_tags(source, &mut open_elements);
                }
                Event::Text(_) | Event::Code(_) => {
                    if let Setting::Code(index) = setting {
                        let content = &mut markdown.code_blocks[index].content;
                        *content = if content.end == 0 {
                            range.start
                        } else {
                            content.start
                        }..range.end;
                    }
                    markdown.pieces.push((range, present));
                }
                _ => {}
            }
        }
        markdown
    }

    /// Marks an element's content once it closes, so that a tag which is only mentioned quotes nothing.
    fn follow_tags(&mut self, html: &str, open_elements: &mut [Option<usize>]) {
        for tag in html.split('<').skip(1) {
            let name = tag
                .trim_start_matches('/')
                .split(|c: char| !c.is_ascii_alphanumeric())
                .next();
            let is_named = |known: &&str| name.is_some_and(|name| name.eq_ignore_ascii_case(known));
            let Some(element) = QUOTING_ELEMENTS.iter().position(is_named) else {
                continue;
            };
            if !tag.starts_with('/') {
                open_elements[element].get_or_insert(self.pieces.len());
            } else if let Some(first) = open_elements[element].take() {
                for (_, setting) in &mut self.pieces[first..] {
                    *setting = Setting::Quoted;
                }
            }
        }
    }

    /// The setting of the last text in this range. Text that is not rendered, such as a link definition,
    /// counts as quoted.
    pub(super) fn setting(&self, bytes: &Range<usize>) -> Setting {
        let before_end = self.pieces.partition_point(|(piece, _)| piece.start < bytes.end);
        let last = self.pieces[..before_end]
            .last()
            .filter(|(piece, _)| piece.end > bytes.start);
        last.map_or(Setting::Quoted, |(_, setting)| *setting)
    }

    /// Whether an unclosed fence follows `offset`. If so, an earlier fence may have closed too early, and
    /// what looks like prose may be quoted code.
    pub(super) fn has_unclosed_fence_after(&self, offset: usize) -> bool {
        self.unclosed_fence.is_some_and(|start| start > offset)
    }
}

impl CodeBlock {
    fn is_unclosed(&self, text: &str, start: usize) -> bool {
        let after_opening = text[start..self.end]
            .find('\n')
            .map_or(self.end, |length| start + length);
        let after_content = &text[self.content.end.clamp(after_opening, self.end)..self.end];
        self.is_fenced && !after_content.contains(['`', '~'])
    }
}
