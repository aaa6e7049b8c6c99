//! Finding the tokens of well-known services in any text, where no name says what they are.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

/// How each kind begins, how many characters follow, and which of them may be other than letters and digits.
const KINDS: [(&str, RangeInclusive<usize>, &str); 24] = [
    ("ghp_", 36..=255, ""),
    ("gho_", 36..=255, ""),
    ("ghs_", 36..=255, ""),
    ("ghu_", 36..=255, ""),
    ("ghr_", 36..=255, ""),
    ("github_pat_", 50..=255, "_"),
    ("glpat-", 20..=255, "-_"),
    ("gldt-", 20..=255, "-_"),
    ("glrt-", 20..=255, "-_"),
    ("xapp-", 30..=255, "-"),
    ("xoxb-", 30..=255, "-"),
    ("xoxp-", 30..=255, "-"),
    ("sk-", 32..=255, "-_"),
    ("sk_live_", 24..=255, ""),
    ("rk_live_", 24..=255, ""),
    ("whsec_", 24..=255, ""),
    ("hf_", 34..=40, ""),
    ("npm_", 36..=36, ""),
    ("pypi-AgE", 50..=1000, "-_"),
    ("AKIA", 16..=16, ""),
    ("ASIA", 16..=16, ""),
    ("AIza", 35..=35, "-_"),
    ("GOCSPX-", 28..=28, "-_"),
    ("ya29.", 50..=2048, "-_"),
];
/// A placeholder has fewer.
const FEWEST_DIFFERENT_CHARACTERS: usize = 8;

/// Their places, from first to last.
pub fn tokens_in(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (prefix, lengths, marks) in &KINDS {
        for (start, _) in text
            .match_indices(prefix)
            .filter(|(start, _)| ends_word(&text.as_bytes()[..*start]))
        {
            let rest = &text[start + prefix.len()..];
            let is_inside = |c: &char| c.is_ascii_alphanumeric() || marks.contains(*c);
            let length = rest.chars().take(lengths.end() + 1).take_while(is_inside).count();
            if lengths.contains(&length) && is_random(&rest[..length], prefix) {
                found.push(start..start + prefix.len() + length);
            }
        }
    }
    found.sort_by_key(|token| token.start);
    found.dedup_by(|later, earlier| later.start < earlier.end);
    found
}

/// A word also begins after an escape such as `\n` or `%20`, and after a terminal's colour code.
fn ends_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', _] | [.., b'%', _, _] | [.., b'0'..=b'9' | b'[', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

fn is_random(body: &str, prefix: &str) -> bool {
    let has_both_cases = body.contains(char::is_lowercase) && body.contains(char::is_uppercase);
    let has_right_letters = match prefix {
        "AKIA" => !body.contains(char::is_lowercase),
        // Words begin like this too.
        "ASIA" => !body.contains(char::is_lowercase) && body.contains(char::is_numeric),
        "hf_" => has_both_cases,
        _ => {
            (has_both_cases || body.chars().all(|c| c.is_ascii_hexdigit() || c == '-'))
                && body.contains(char::is_numeric)
        }
    };
    has_right_letters
        && !body.contains("EXAMPLE")
        && BTreeSet::from_iter(body.bytes()).len() >= FEWEST_DIFFERENT_CHARACTERS
}
