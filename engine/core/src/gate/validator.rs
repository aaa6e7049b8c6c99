//! Checking JSON against a schema. A build without the feature `schemas` refuses a mode that has one.

use serde_json::Value;

#[cfg(feature = "schemas")]
#[derive(Debug)]
pub(super) struct Validator(jsonschema::Validator);

#[cfg(feature = "schemas")]
impl Validator {
    pub(super) fn new(schema: &Value) -> Result<Self, String> {
        jsonschema::validator_for(schema)
            .map(Self)
            .map_err(|error| error.to_string())
    }

    /// The place and the message of each of the first faults.
    pub(super) fn faults(&self, json: &Value, most: usize) -> Vec<(String, String)> {
        let errors = self.0.iter_errors(json).take(most);
        errors
            .map(|error| (error.instance_path().to_string(), error.to_string()))
            .collect()
    }
}

#[cfg(not(feature = "schemas"))]
#[derive(Debug)]
pub(super) enum Validator {}

#[cfg(not(feature = "schemas"))]
impl Validator {
    pub(super) fn new(_: &Value) -> Result<Self, String> {
        Err("this program was built without the feature `modes`".into())
    }

    pub(super) fn faults(&self, _: &Value, _: usize) -> Vec<(String, String)> {
        match *self {}
    }
}
