//! Reading other programs' JSON, in which any field may be missing.

use serde_json::Value;

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .or(value.as_f64().map(|number| number as u64))
        .unwrap_or(0)
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The text of a result, which is a string or a list of blocks.
pub(crate) fn content_text(content: &Value) -> String {
    let blocks = items(content).filter_map(|block| block["text"].as_str());
    content
        .as_str()
        .into_iter()
        .chain(blocks)
        .collect::<Vec<_>>()
        .join("\n")
}
