//! A mode's inputs, as a template sees them.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::Serde;

use crate::values::text::fetched;
use crate::{Hash, InputValue, Inputs, Texts};

/// The context for a template that reads only inputs.
pub(crate) fn inputs_context(inputs: &Inputs, texts: &Texts) -> Result<Value, String> {
    Ok(Value::from_pairs([("inputs", input_values(inputs, texts)?)]))
}

pub(crate) fn input_values<'a>(
    inputs: impl IntoIterator<Item = (&'a String, &'a InputValue)>,
    texts: &Texts,
) -> Result<Value, String> {
    let mut values = Vec::new();
    for (name, value) in inputs {
        let value = match *value {
            InputValue::Bool(value) => Value::from(value),
            InputValue::Integer(value) => Value::from(value),
            InputValue::Text(hash) => Value::from(text(texts, Some(hash))?),
            InputValue::Json(hash) => {
                let json = text(texts, Some(hash))?;
                let parse = || Some(Serde(serde_json::from_str::<serde_json::Value>(&json).ok()?).into());
                let parsed = texts.parsed(hash, String::new()).get_or_init(parse).clone();
                parsed.ok_or_else(|| format!("the input `{name}` is not JSON"))?
            }
        };
        values.push((name.as_str(), value));
    }
    Ok(Value::from_pairs(values))
}

pub(crate) fn text(texts: &Texts, hash: Option<Hash>) -> Result<Arc<str>, String> {
    hash.map_or(Ok(Arc::from("")), |hash| Ok(fetched(texts, hash)?.shared()))
}
