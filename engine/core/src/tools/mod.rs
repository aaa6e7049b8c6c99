//! The texts of the workflow tools: reading a call's input, and answering it. Whether a call is allowed, and what it
//! does, is the machine's business.

mod answer;
mod briefing;
mod inputs;
mod read;
mod report;
mod tasks;

pub(crate) use briefing::briefing;
pub use read::{Needs, ToolCall};
pub(crate) use tasks::TaskRef;

use crate::{CollectedFile, Hash};

const BUNDLE_PREFIX: &str = "art_";
const BUNDLE_DIGITS: usize = 16;
/// Fewer are taken for an ordinary word, such as `art_deco`.
const FEWEST_DIGITS: usize = 6;

/// By the names and the contents of its files, and nothing else.
pub(crate) fn bundle_name(files: &[CollectedFile]) -> String {
    let mut listed = Vec::from_iter(files.iter().map(|file| (&file.name, file.text, file.binary)));
    listed.sort();
    let mut bytes = Vec::new();
    crate::event::encode_into(&mut bytes, &listed);
    format!("{BUNDLE_PREFIX}{:.BUNDLE_DIGITS$}", Hash::of(&bytes))
}

/// Each word of a text that looks like the reference of a bundle.
pub(crate) fn cited(text: &str) -> impl DoubleEndedIterator<Item = String> {
    let is_digest = |digits: &str| {
        (FEWEST_DIGITS..=64).contains(&digits.len()) && digits.chars().all(|c| c.is_ascii_hexdigit())
    };
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words
        .filter(move |word| word.strip_prefix(BUNDLE_PREFIX).is_some_and(is_digest))
        .map(str::to_owned)
}
