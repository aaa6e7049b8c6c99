//! Finding a name in code, and not a longer name that contains it.

fn is_of_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// What follows each `word` in `text` that does not continue a longer name.
fn after_each<'t>(text: &'t str, word: &'t str) -> impl Iterator<Item = &'t str> {
    let begins =
        move |(at, _): &(usize, &str)| !(word.starts_with(is_of_name) && text[..*at].ends_with(is_of_name));
    text.match_indices(word)
        .filter(begins)
        .map(move |(at, _)| &text[at + word.len()..])
}

pub(crate) fn has_word(text: &str, word: &str) -> bool {
    after_each(text, word).any(|after| !after.starts_with(is_of_name))
}

pub(crate) fn has_word_beginning(text: &str, beginning: &str) -> bool {
    after_each(text, beginning).next().is_some()
}
