//! The text side of the workflow tools: parsing a call's input and writing its response. The state machine
//! decides whether a call is allowed and what it does.

mod answer;
mod briefing;
mod inputs;
mod outside;
mod read;
mod report;
mod tasks;

pub(crate) use briefing::briefing;
pub use outside::Outside;
pub use read::{Needs, ToolCall};
pub(crate) use tasks::TaskRef;

use crate::{CollectedFile, Hash};

const BUNDLE_PREFIX: &str = "art_";
const BUNDLE_DIGITS: usize = 16;
/// A word with fewer digits, such as `art_deco`, is not treated as a reference.
const FEWEST_DIGITS: usize = 6;

/// A bundle's reference, which is a hash of its files' names and contents.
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

/// The artifact that has the plan of this task, for a person to edit.
pub fn plan_artifact(task: &str) -> String {
    format!("plans/{task}.md")
}
