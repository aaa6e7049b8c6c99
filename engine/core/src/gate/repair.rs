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

    /// Whether `repair` may have taken out of `earlier` what a veto would find. The veto itself cannot tell, since it may
    /// find nothing in JSON of the wrong form. `quoted` has the strings that the veto quotes.
    #[doc(hidden)]
    pub fn drops_findings(&self, earlier: &str, repair: &str, quoted: &[String]) -> bool {
        let Some(repaired @ Value::Object(keys)) = &Self::json_in(Some(self), repair) else {
            return false;
        };
        let (findings, written) = (find_json(earlier), repaired.to_string());
        let is_readable = |found: &Found| {
            let mut own = found.value.as_object().into_iter().flatten();
            own.any(|(key, _)| keys.contains_key(key)) && !found.has_repeated_key(earlier)
        };
        let values = findings
            .values
            .iter()
            .map(|found| (&found.span, is_readable(found)));
        let mut spans = values.chain(findings.broken.iter().map(|span| (span, false)));
        let kept = &words_of_values(repair) | &words_of_values(&written);
        let verdicts = BTreeSet::from_iter(self.values().flat_map(|value| words_of_values(value)));
        let has_no_field = verdicts.is_disjoint(&kept);
        let given = Vec::from_iter(quoted.iter().map(|value| (value, times_given(&written, value))));
        spans.any(|(span, is_readable)| {
            let json = &earlier[span.clone()];
            let own = words_of_values(json);
            let has_key = json.split(|c| !is_in_word(c)).any(|word| keys.contains_key(word));
            let is_answer = has_key && (has_no_field || !own.is_disjoint(&verdicts));
            given
                .iter()
                .any(|(value, times)| times_given(json, value) > *times)
                || (!is_readable && is_answer && !own.is_subset(&kept))
        })
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || "_-".contains(c)
}

/// Whether the text before `rest` is a key.
fn ends_key(rest: &str) -> bool {
    rest.trim_start_matches(['"', '\'', ' ']).starts_with(':')
}

/// How often the JSON, however broken, has this string as a value.
fn times_given(json: &str, value: &str) -> usize {
    let json = json.to_lowercase().replace('\'', "\"");
    let string = format!("\"{value}\"");
    let places = json.match_indices(&string);
    places
        .filter(|(start, _)| !ends_key(&json[start + string.len()..]))
        .count()
}

/// A repair may write a line break or a tab as an escape.
fn words_of_values(json: &str) -> BTreeSet<String> {
    let text = ["\\n", "\\r", "\\t"]
        .iter()
        .fold(json.to_lowercase(), |text, escape| text.replace(escape, " "));
    let mut end = 0;
    let words = text.split_inclusive(|c| !is_in_word(c)).filter_map(|piece| {
        let word = piece.trim_end_matches(|c| !is_in_word(c));
        let rest = &text[end + word.len()..];
        end += piece.len();
        (!word.is_empty() && !ends_key(rest)).then(|| word.to_owned())
    });
    words.collect()
}
