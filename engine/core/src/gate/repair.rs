//! What a repair must keep of the replies before it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::find_json::{CORRECTION, Found, find_json};
use super::{Gate, Source};

impl Gate {
    /// The replies that `earlier` was joined from. A marker's repair adds to one text.
    pub(crate) fn replies_in<'t>(&self, earlier: &'t str) -> Vec<&'t str> {
        match self.source {
            Source::Marker(_) => vec![earlier],
            _ => earlier.split(CORRECTION).collect(),
        }
    }

    /// Whether `repair` lacks a word of an answer in `earlier` that no veto can read: it is malformed, has a key twice, or
    /// is wrapped in another value.
    pub(crate) fn drops_words(&self, earlier: &str, repair: &str) -> bool {
        let Some(Value::Object(repaired)) = Self::json_in(Some(self), repair) else {
            return false;
        };
        let findings = find_json(earlier);
        let is_readable = |found: &Found| {
            !found.has_repeated_key(earlier) && repaired.keys().any(|key| found.value.get(key).is_some())
        };
        let unread = findings.values.iter().filter(|found| !is_readable(found));
        let spans = unread.map(|found| &found.span).chain(&findings.broken);
        let keys = BTreeSet::from_iter(repaired.keys().flat_map(|key| words(key)));
        let kept = words(repair);
        spans
            .map(|span| &earlier[span.clone()])
            .filter(|text| text.contains(':'))
            .map(words)
            .any(|own| !own.is_disjoint(&keys) && !own.is_subset(&kept))
    }
}

/// A repair may write a line break or a tab as an escape.
fn words(json: &str) -> BTreeSet<String> {
    let text = ["\\n", "\\r", "\\t"]
        .iter()
        .fold(json.to_lowercase(), |text, escape| text.replace(escape, " "));
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.map(str::to_owned).collect()
}
