//! Parses a `.chat` file into messages. Directives such as `import` are not executed.

use std::collections::BTreeSet;

/// A block in which no line is parsed as a message header.
enum Region<'t> {
    Fence,
    Brackets,
    Tag(&'t str),
    Command,
}

#[derive(Default)]
struct Parser<'t> {
    messages: Vec<(&'t str, String)>,
    role: Option<&'t str>,
    block: String,
}

/// Each message's role and text. Empty blocks are left out.
pub(super) fn messages(text: &str) -> Vec<(&str, String)> {
    let closed_tags: BTreeSet<_> = text
        .split("</")
        .skip(1)
        .filter_map(|rest| rest.split_once('>'))
        .map(|(name, _)| name)
        .collect();
    let mut parser = Parser::default();
    let mut region = None::<Region>;
    for line in text.lines() {
        let trimmed = line.trim();
        if region.is_some() {
            region.take_if(|open| open.ends_with(trimmed));
            parser.keep(line);
        } else if let Some(opened) = Region::opened_by(trimmed, &closed_tags) {
            region = Some(opened);
            parser.keep(line);
        } else if let Some((role, rest)) = header(line) {
            parser.begin(role, rest.trim());
        } else {
            parser.keep(
                line.strip_prefix('\\')
                    .filter(|escaped| header(escaped).is_some())
                    .unwrap_or(line),
            );
        }
    }
    parser.end_block();
    parser.messages
}

fn header(line: &str) -> Option<(&str, &str)> {
    let is_role = |role: &str| {
        !role.is_empty()
            && role
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
    };
    line.split_once(':').filter(|(role, _)| is_role(role))
}

impl<'t> Region<'t> {
    /// The region that `line` opens and does not close. scout-ai leaves a one-line region open and so loses
    /// all later messages; this parser keeps them.
    fn opened_by(line: &'t str, closed_tags: &BTreeSet<&str>) -> Option<Self> {
        let tag = || {
            let (inside, rest) = line.strip_prefix('<')?.split_once('>')?;
            let name = inside.split_whitespace().next()?;
            (closed_tags.contains(name) && !rest.contains(&format!("</{name}>"))).then_some(Self::Tag(name))
        };
        let fence = || {
            line.strip_prefix("```")
                .filter(|rest| !rest.trim_start_matches('`').contains("```"))
                .map(|_| Self::Fence)
        };
        let brackets = || (line.starts_with("[[") && !line.ends_with("]]")).then_some(Self::Brackets);
        fence()
            .or_else(brackets)
            .or_else(tag)
            .or(is_command_edge(line, "{{{").then_some(Self::Command))
    }

    fn ends_with(&self, line: &str) -> bool {
        match self {
            Self::Fence => line.starts_with("```"),
            Self::Brackets => line.ends_with("]]"),
            Self::Tag(name) => line
                .split_once("</")
                .and_then(|(_, rest)| rest.split_once('>'))
                .is_some_and(|(closed, _)| closed == *name),
            Self::Command => is_command_edge(line, "}}}"),
        }
    }
}

fn is_command_edge(line: &str, braces: &str) -> bool {
    line.ends_with(braces)
        && line
            .split_once(":-- ")
            .is_some_and(|(word, _)| !word.contains(' '))
}

impl<'t> Parser<'t> {
    fn keep(&mut self, line: &str) {
        self.block.extend([line, "\n"]);
    }

    fn begin(&mut self, role: &'t str, inline: &str) {
        self.end_block();
        if inline.is_empty() {
            self.role = Some(role);
            return;
        }
        self.messages.push((role, inline.to_owned()));
        if matches!(role, "agent" | "previous_response_id") {
            self.role = None;
        }
    }

    fn end_block(&mut self) {
        let block = std::mem::take(&mut self.block);
        if !block.trim().is_empty() {
            self.messages
                .push((self.role.unwrap_or("user"), block.trim().to_owned()));
        }
    }
}
