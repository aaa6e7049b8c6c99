//! Finding where an expression compares a phase's outcome with a literal. The template library keeps its syntax tree to itself.

#[derive(Clone, Debug, PartialEq)]
enum Token {
    /// A name with its attributes and literal subscripts.
    Path(Vec<String>),
    Literal(String),
    Sign(char),
}

/// Each phase and literal in `phases.NAME.outcome == "LITERAL"`. It also knows `!=`, `is eq`, `in` with a list, the
/// reverse order, and the outcome of a part.
pub(crate) fn outcomes_compared(expression: &str) -> Vec<(String, String)> {
    let tokens = tokens_of(expression);
    let mut found = Vec::new();
    for (position, token) in tokens.iter().enumerate() {
        let Token::Path(path) = token else { continue };
        let phase = match &Vec::from_iter(path.iter().map(String::as_str))[..] {
            ["phases", name, "outcome"] | ["phases", name, "parts", _, "outcome"] => (*name).to_owned(),
            _ => continue,
        };
        let before = Vec::from_iter(tokens[..position].iter().rev().take(4).cloned());
        let literals = literals_after(&tokens[position + 1..]).into_iter().chain(
            literals_after(&before)
                .into_iter()
                .filter(|_| matches!(before.first(), Some(Token::Sign('=')))),
        );
        found.extend(literals.map(|literal| (phase.clone(), literal)));
    }
    found
}

/// The literals of a comparison that `tokens` begin with.
fn literals_after(tokens: &[Token]) -> Vec<String> {
    use Token::{Literal, Path, Sign};
    let is_word =
        |token: &Token, words: &[&str]| matches!(token, Path(path) if words.contains(&path[0].as_str()));
    let is_operator =
        |token: &&Token| matches!(token, Sign('=' | '!')) || is_word(token, &["is", "not", "eq", "ne", "in"]);
    let (operator, rest) = tokens.split_at(tokens.iter().take_while(is_operator).count());
    let is_in = operator.last().is_some_and(|last| is_word(last, &["in"]));
    match rest {
        _ if operator.is_empty() => Vec::new(),
        // The literal is only a part of the operand.
        [Literal(_), Sign('~' | '+' | '|' | '.' | '*'), ..] => Vec::new(),
        [Literal(literal), ..] if !is_in && !is_word(&operator[0], &["not"]) => vec![literal.clone()],
        [Sign('['), list @ ..] | list @ [Literal(_), Sign(','), ..] if is_in => {
            let list = list
                .iter()
                .take_while(|token| matches!(token, Literal(_) | Sign(',')));
            let literals = list.filter_map(|token| {
                if let Literal(literal) = token {
                    Some(literal.clone())
                } else {
                    None
                }
            });
            literals.collect()
        }
        _ => Vec::new(),
    }
}

/// It drops spaces and round brackets.
fn tokens_of(expression: &str) -> Vec<Token> {
    use Token::{Literal, Path, Sign};
    let is_in_name = |c: &char| c.is_alphanumeric() || *c == '_';
    let mut tokens = Vec::new();
    let mut chars = expression.chars().peekable();
    while let Some(first) = chars.next() {
        tokens.push(match first {
            '(' | ')' => continue,
            _ if first.is_whitespace() => continue,
            '"' | '\'' => Literal(chars.by_ref().take_while(|c| *c != first).collect()),
            _ if is_in_name(&first) => Path(vec![
                [first]
                    .into_iter()
                    .chain(std::iter::from_fn(|| chars.next_if(is_in_name)))
                    .collect(),
            ]),
            _ => Sign(first),
        });
        let (step, length) = match &tokens[..] {
            [.., Path(_), Sign('.'), Path(attribute)] => (attribute[0].clone(), 2),
            [.., Path(path), Sign('['), Literal(key), Sign(']')] if path[0] == "phases" => (key.clone(), 3),
            _ => continue,
        };
        tokens.truncate(tokens.len() - length);
        if let Some(Path(path)) = tokens.last_mut() {
            path.push(step);
        }
    }
    tokens
}
