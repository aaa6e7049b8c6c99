//! Syntax highlighting, as a few kinds of token that the page colours.

use std::path::Path;
use std::sync::LazyLock;

use two_face::re_exports::syntect::easy::ScopeRegionIterator;
use two_face::re_exports::syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::markup::{Piece, element};

/// The grammars' regular expressions are slow on long lines, and highlighting as a whole on long texts.
const MOST_LINE_BYTES: usize = 400;
pub(super) const MOST_LINES: usize = 3000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
static KINDS: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let kinds = [
        ("comment", "comment"),
        ("string", "string"),
        ("constant", "constant"),
        ("keyword.operator", ""),
        ("keyword", "keyword"),
        ("storage", "keyword"),
        ("entity.name", "name"),
        ("support", "name"),
    ];
    kinds
        .into_iter()
        .filter_map(|(scope, kind)| Some((Scope::new(scope).ok()?, kind)))
        .collect()
});

/// Highlights one line after another. The default leaves them plain.
#[derive(Clone, Default)]
pub(super) struct Highlighter(Option<(ParseState, ScopeStack)>);

impl Highlighter {
    fn new(syntax: Option<&SyntaxReference>) -> Self {
        Self(syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new())))
    }

    /// `info` is what follows a code fence.
    pub(super) fn for_language(info: &str) -> Self {
        let name = info.split([' ', ',']).next().filter(|name| !name.is_empty());
        Self::new(name.and_then(|name| SYNTAXES.find_syntax_by_token(name)))
    }

    pub(super) fn for_file(path: &str) -> Self {
        let path = Path::new(path);
        let mut names = path.file_name().into_iter().chain(path.extension());
        Self::new(names.find_map(|name| SYNTAXES.find_syntax_by_extension(name.to_str()?)))
    }

    pub(super) fn text(&mut self, text: &str) -> Vec<Piece> {
        if self.0.is_none() || text.lines().count() > MOST_LINES {
            return vec![Piece::Text(text.to_owned())];
        }
        text.split_inclusive('\n')
            .flat_map(|line| self.line(line))
            .collect()
    }

    /// `line` has its line end.
    pub(super) fn line(&mut self, line: &str) -> Vec<Piece> {
        self.tokens(line)
            .unwrap_or_else(|| vec![Piece::Text(line.to_owned())])
    }

    fn tokens(&mut self, line: &str) -> Option<Vec<Piece>> {
        let (parser, scopes) = self.0.as_mut().filter(|_| line.len() <= MOST_LINE_BYTES)?;
        let changes = parser.parse_line(line, &SYNTAXES).ok()?;
        let mut tokens = Vec::<(&str, String)>::new();
        for (text, change) in ScopeRegionIterator::new(&changes, line) {
            scopes.apply(change).ok()?;
            let known = |scope: &Scope| KINDS.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
            let kind = scopes
                .as_slice()
                .iter()
                .rev()
                .find_map(known)
                .map_or("", |(_, kind)| *kind);
            match tokens.last_mut() {
                Some((last, joined)) if *last == kind || text.is_empty() => *joined += text,
                _ => tokens.push((kind, text.to_owned())),
            }
        }
        let pieces = |(kind, text)| match kind {
            "" => vec![Piece::Text(text)],
            kind => element(kind, text).to_vec(),
        };
        Some(tokens.into_iter().flat_map(pieces).collect())
    }
}
