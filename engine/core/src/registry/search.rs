//! Finding agents and notes by the words of a query.

use std::collections::BTreeSet;

/// Words are compared by this many letters, so that `forecasts` finds `forecast`.
const STEM_CHARS: usize = 6;
const MOST_MATCHES: usize = 10;

fn words(text: &str) -> BTreeSet<String> {
    // Chinese and Japanese put no spaces between words, so each character counts as one.
    let is_word = |c: char| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}');
    let words = text
        .split(|c: char| !c.is_alphanumeric() || is_word(c))
        .filter(|word| !word.is_empty())
        .chain(text.matches(is_word));
    let stem = |word: &str| {
        word.to_lowercase()
            .trim_end_matches('s')
            .chars()
            .take(STEM_CHARS)
            .collect()
    };
    words.map(stem).collect()
}

/// The candidates whose text shares a word with `query`, the best first. A word counts for less the more of them have it.
pub(crate) fn best_matches<T>(query: &str, candidates: impl IntoIterator<Item = (T, String)>) -> Vec<T> {
    let wanted = words(query);
    let shared = |(candidate, text): (T, String)| (candidate, &words(&text) & &wanted);
    let found = Vec::from_iter(
        candidates
            .into_iter()
            .map(shared)
            .filter(|(_, shared)| !shared.is_empty()),
    );
    let mut counts = std::collections::BTreeMap::<String, u32>::new();
    for word in found.iter().flat_map(|(_, shared)| shared) {
        *counts.entry(word.clone()).or_default() += 1;
    }
    let score = |shared: BTreeSet<String>| {
        shared
            .iter()
            .map(|word| 1.0 / f64::from(counts[word]))
            .sum::<f64>()
    };
    let mut scored = Vec::from_iter(
        found
            .into_iter()
            .map(|(candidate, shared)| (candidate, score(shared))),
    );
    scored.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    scored
        .into_iter()
        .take(MOST_MATCHES)
        .map(|(candidate, _)| candidate)
        .collect()
}
