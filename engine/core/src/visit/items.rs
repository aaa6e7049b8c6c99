//! The items of a `for_each`. Their values are one text with a line of JSON for each, so that ten thousand items are
//! stored and fetched once.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Address, Limit, Limits, Preparation, State, Texts, bare};

/// Keys are limited because they appear in addresses and environment variables.
const KEY_BYTES: usize = 256;

/// One element of a `for_each` list.
#[derive(Debug, Serialize, Deserialize)]
pub struct Item {
    /// The entry's key, if the item comes from an object.
    pub name: Option<String>,
    pub value: Value,
}

impl Item {
    /// The item at this place in a fan-out's values.
    pub fn read(values: &str, place: std::ops::Range<usize>) -> Option<Self> {
        serde_json::from_str(values.get(place.start..place.end.min(values.len()))?).ok()
    }

    /// The value as a person would write it: a string bare, and anything else as JSON.
    pub fn written(&self) -> String {
        bare(&self.value)
    }
}

/// The innermost item that the visit `at` is for. `texts` must hold [`texts_for`](crate::texts_for) the visit.
pub fn item_of(state: &State, at: &Address, texts: &Texts) -> Option<Item> {
    let (fan, part) = state.item(at)?;
    let (text, place) = fan.value_of(part)?;
    Item::read(texts.get(text)?.as_str(), place)
}

/// Turns a `for_each` value into parts. An item's key is its name or its scalar value, or else its position
/// counted from 1.
pub(crate) fn fan_out(list: Value, limits: &Limits, texts: &mut Texts) -> Result<Preparation, String> {
    let items: Vec<_> = match list {
        Value::Array(values) => values
            .into_iter()
            .map(|value| Item { name: None, value })
            .collect(),
        Value::Object(entries) => entries
            .into_iter()
            .map(|(name, value)| Item {
                name: Some(name),
                value,
            })
            .collect(),
        Value::Null => {
            return Err("`for_each` found nothing there; an agent's reply may lack its JSON".into());
        }
        _ => {
            return Err(
                "`for_each` needs a list or an object; `phases.NAME.json` or a `list` input gives one".into(),
            );
        }
    };
    limits
        .check(Limit::Items, items.len(), "the number of items")
        .map_err(|error| error.to_string())?;
    let mut values = String::new();
    let mut parts = Vec::new();
    let mut taken = BTreeSet::new();
    for (position, item) in (1usize..).zip(&items) {
        let plain = (!item.value.is_object() && !item.value.is_array()).then(|| item.written());
        let is_fit = |key: &String| (1..=KEY_BYTES).contains(&key.len()) && !key.contains(char::is_control);
        let mut key = item
            .name
            .clone()
            .or(plain)
            .filter(is_fit)
            .unwrap_or_else(|| position.to_string());
        while !taken.insert(key.clone()) {
            key += &format!("#{position}");
        }
        let line = serde_json::to_string(item).map_err(|error| error.to_string())? + "\n";
        parts.push((key, line.len() as u64));
        values += &line;
    }
    Ok(Preparation::Parts {
        values: Some(texts.add(values)),
        parts,
    })
}
