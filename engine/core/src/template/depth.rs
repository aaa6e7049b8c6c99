//! The template library recurses over a chain of operators or of `elif`s, and a long one would overflow the stack.

use crate::Problem;

const TAG_BYTES: usize = 1000;
const ELIFS: usize = 200;

pub(super) fn check_depth(source: &str) -> Result<(), Problem> {
    let (mut rest, mut elifs, mut is_raw) = (source, 0, false);
    while let Some(start) = rest.find('{') {
        rest = &rest[start + 1..];
        let words = rest
            .strip_prefix('%')
            .map(|inside| inside.trim_start_matches(['-', '+']).trim_start());
        let begins_with = |word| words.is_some_and(|words| words.starts_with(word));
        if is_raw {
            is_raw = !begins_with("endraw");
        } else if rest.starts_with('#') {
            rest = rest.split_once("#}").map_or("", |(_, after)| after);
        } else if rest.starts_with(['{', '%']) {
            elifs += usize::from(begins_with("elif"));
            is_raw = begins_with("raw");
            let length = tag_length(rest);
            if length > TAG_BYTES || elifs > ELIFS {
                return Err(Problem::new(
                    format!(
                        "a template may have {TAG_BYTES} bytes in one pair of braces, and {ELIFS} `elif`s"
                    ),
                    "close the braces, or split the expression with {% set %}",
                ));
            }
            rest = &rest[length..];
        }
    }
    Ok(())
}

/// `tag` lacks its first brace. Closing braces count only outside strings and brackets.
fn tag_length(tag: &str) -> usize {
    let close = if tag.starts_with('{') { "}}" } else { "%}" };
    let (mut quote, mut depth) = (None, 0usize);
    let mut characters = tag.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (Some(_), '\\') => _ = characters.next(),
            (Some(own), _) if own == character => quote = None,
            (Some(_), _) => {}
            _ if depth == 0 && tag[at..].starts_with(close) => return at,
            (_, '"' | '\'') => quote = Some(character),
            (_, '(' | '[' | '{') => depth += 1,
            (_, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    tag.len()
}
